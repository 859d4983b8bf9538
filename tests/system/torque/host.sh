#!/bin/sh
# Runs the real Torque and Maui on a host that a test has made of namespaces: host.sh ACTION.
# They are on PATH, and $LAB is the folder that the test shares with every host.
set -eu

spool=/var/spool/torque

# NAME: hides this machine's name, people and spools. 6.1's trqauthd has its socket in /tmp.
become() {
	hostname "$1"
	mount -t tmpfs -o mode=755 none /var/spool
	mkdir /var/spool/lab /var/spool/maui
	mount --bind "$LAB" /var/spool/lab
	mount --bind "$LAB/maui" /var/spool/maui
	mount --bind "$LAB/home" /home
	for file in "$LAB"/etc/*; do mount --bind "$file" "/etc/${file##*/}"; done
	mount -t tmpfs none /tmp
	mkdir -p $spool/aux $spool/job_logs $spool/mom_priv/jobs
	mkdir -m 1777 $spool/spool $spool/undelivered $spool/checkpoint
	echo PATH=/bin:/usr/bin >$spool/pbs_environment
	cp /var/spool/lab/server_name $spool
	ln -s "/var/spool/lab/logs/$1" $spool/mom_logs
	ln -s "/var/spool/lab/logs/$1" $spool/server_logs
	mkdir -p "/var/spool/lab/logs/$1"
}

# As the first process, this reaps the others. It ends, and they with it, when its input does.
stay() {
	echo ready
	cat >/dev/null
	exit
}

# NAME: the process ids are this host's alone.
outlast() {
	while pgrep -x "$1" >/dev/null; do sleep 0.1; done
}

start_server() {
	port=$(sed -n 's/.*://p' $spool/server_name)
	pbs_server ${port:+-p "$port"} "$@" </dev/null >&2
	until qmgr -a -c 'list server' >/dev/null 2>&1; do
		pgrep -x pbs_server >/dev/null
		sleep 0.1
	done
}

case $1 in
server)
	become "$2"
	for part in accounting acl_groups acl_hosts acl_svr acl_users arrays credentials \
		disallowed_types hostlist jobs queues; do
		mkdir -p $spool/server_priv/$part
	done
	: >$spool/server_priv/nodes
	! command -v trqauthd >/dev/null || trqauthd </dev/null >&2
	start_server -f -t create
	stay
	;;
mom)
	become "$2"
	cp /var/spool/lab/mom_config $spool/mom_priv/config
	pbs_mom </dev/null >&2
	stay
	;;
as)
	user=$2
	shift 2
	cd /home
	exec setpriv --reuid="$user" --regid="$(id -g "$user")" --init-groups "$@"
	;;
start-server) start_server ;;
stop-server)
	# 2.5 hangs up on it.
	qterm -t quick || :
	outlast pbs_server
	;;
restart-maui)
	pkill -x maui || :
	outlast maui
	mkdir -p /var/spool/maui/log /var/spool/maui/stats
	maui </dev/null
	;;
esac
