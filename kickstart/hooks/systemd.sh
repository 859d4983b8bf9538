# shellcheck shell=sh
# Starting things at boot, with systemd.

enable_service() {
	in_system systemctl --quiet enable "$1.service"
}

start_agent_at_boot() {
	units=$ROOT/etc/systemd/system
	mkdir -p "$units"
	write_units "$units"
	# SELinux confines a program below /usr/lib as init itself, unless a shell runs it. And Red Hat
	# has other names for what must wait.
	sed -i -e 's|/usr/lib/provision/agent|/bin/sh &|' \
		-e 's/^Before=ssh.service/& sshd.service crond.service/' "$units"/provision-*.service
	for unit in hello report agent; do enable_service "provision-$unit"; done
}
