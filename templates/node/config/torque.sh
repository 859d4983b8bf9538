# shellcheck shell=sh
# Torque's MOM, whose home differs from one packaging to the next.
# shellcheck disable=SC2154 # kind and block_start come from files.sh.

# ROOT
find_torque_home() {
	for torque_home in /var/torque /var/lib/torque /var/spool/torque; do
		[ ! -d "$1$torque_home/mom_priv" ] || return 0
	done
	return 1
}

# ROOT
lacks_mom() {
	[ -n "${NEEDS_MOM:-}" ] && ! find_torque_home "$1"
}

# Moves a $path below /var/spool/torque to this node's home. Fails while it has none.
place_in_torque_home() {
	case ${NEEDS_MOM:-}:$path in yes:/var/spool/torque/*) ;; *) return 0 ;; esac
	find_torque_home '' || return
	path=$torque_home${path#/var/spool/torque}
	# The package names a server of its own, and the MOM would obey both.
	if [ "$kind" = head ] && [ -f "$path" ] && ! grep -qxF "$block_start" "$path"; then
		sed -i '/^[$]pbsserver/d' "$path"
	fi
}
