# shellcheck shell=sh
# The head takes a port below 1024 for root's, so whatever gives users such ports is undone.

# An adopted system is left as it is, unless it was our `sysctls` that did it.
close_low_ports() {
	grep -qs '^platform=' /var/lib/provision/installed ||
		grep -qsE 'ip_(unprivileged_port_start|local_port_range)' /var/lib/provision/sysctls || return 0
	# Before Linux 4.11, this range alone can do it.
	raise_lowest_port /proc/sys/net/ipv4/ip_local_port_range '32768 60999'
	raise_lowest_port /proc/sys/net/ipv4/ip_unprivileged_port_start 1024
}

# FILE USUAL-VALUE
raise_lowest_port() {
	[ -f "$1" ] && [ "$(cut -f 1 "$1")" -lt 1024 ] || return 0
	echo "$2" >"$1"
	# A user may still hold such a port.
	ports_note="low ports (${1##*/} was below 1024)"
	ports_notes=/var/lib/provision/reboot-$(cat /proc/sys/kernel/random/boot_id)
	grep -qsxF "$ports_note" "$ports_notes" || echo "$ports_note" >>"$ports_notes"
}
