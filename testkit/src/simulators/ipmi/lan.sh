#!/bin/sh
# The port of ipmi_sim, which calls this as `get NAME...`, `set NAME VALUE...` or `check NAME VALUE`.
set -eu

verb=$1
shift
while [ $# -gt 0 ]; do
	case $verb in
	get)
		case $1 in *_src) unset=dhcp ;; *mac*) unset=02:00:00:00:00:00 ;; *) unset=0.0.0.0 ;; esac
		echo "$1:$(cat "$1" 2>/dev/null || echo "$unset")"
		;;
	set)
		if [ "$1" = ip_addr ]; then
			[ ! -f ip_addr ] || ip address del "$(cat ip_addr)/32" dev lo
			ip address add "$2/32" dev lo
		fi
		echo "$2" >"$1"
		shift
		;;
	esac
	shift
done
