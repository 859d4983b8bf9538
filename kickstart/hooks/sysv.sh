# shellcheck shell=sh
# Starting things at boot, on Fedora 12.

enable_service() {
	in_system chkconfig --add "$1"
	in_system chkconfig "$1" on
}

start_agent_at_boot() {
	mkdir -p "$ROOT/etc/rc.d/init.d"
	cat >"$ROOT/etc/rc.d/init.d/provision" <<'END_OF_FILE'
#!/bin/sh
# chkconfig: 2345 54 46
# description: Keeps the provision head informed about this node
# Signing in closes any boot window, so it comes just before sshd.
agent=/usr/lib/provision/agent
lock=/var/lock/subsys/provision
case $1 in
start)
	[ ! -e "$lock" ] || exit 0
	"$agent" hello
	("$agent" report; exec "$agent" watch) </dev/null >/dev/null 2>&1 &
	echo $! >"$lock"
	;;
stop)
	[ ! -e "$lock" ] || kill "$(cat "$lock")"
	rm -f "$lock"
	;;
restart) "$0" stop && "$0" start ;;
*) echo "usage: $0 start|stop|restart" >&2 && exit 2 ;;
esac
END_OF_FILE
	chmod 755 "$ROOT/etc/rc.d/init.d/provision"
	enable_service provision
}
