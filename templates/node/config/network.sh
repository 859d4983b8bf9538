# shellcheck shell=sh
# What only the node knows of its network.
# shellcheck disable=SC2154 # state comes from common.sh.

# NAME. An InfiniBand address has 12 bytes before the GUID.
is_boot_port() {
	grep -qsixE "((..:){12})?$BOOT_MAC" "/sys/class/net/$1/address"
}

# The installer knows which port the node booted from, and the head does not.
find_boot_port() {
	if [ -n "${BOOT_MAC:-}" ]; then
		for port in /sys/class/net/*; do
			! is_boot_port "${port##*/}" || BOOT_PORT=${port##*/}
		done
		echo "$BOOT_MAC ${BOOT_PORT:-eth0}" >"$state/boot-port"
	fi
	[ -f "$state/boot-port" ] || failed "$state/boot-port is gone; reinstall the node" || return
	read -r BOOT_MAC BOOT_PORT <"$state/boot-port"
	for port in $OTHER_PORTS; do
		if has_systemd; then
			# An installer may have other names for the ports.
			[ "$port" = "$BOOT_MAC" ] || { is_live && is_boot_port "$port"; } || continue
		else
			is_among "$port" "$BOOT_MAC $BOOT_PORT" || continue
		fi
		failed "$port under \`interfaces\` is the port that it boots from; call that one \`boot\`"
		return
	done
}

# Sets $TRAITS, by which the files that suit this node are chosen. An image runs whichever tool it has enabled.
find_traits() {
	if [ "${NETWORK_TOOL:-}" = either ]; then
		NETWORK_TOOL=networkd
		wants=/etc/systemd/system/multi-user.target.wants
		[ -L "$wants/systemd-networkd.service" ] || [ ! -L "$wants/NetworkManager.service" ] || NETWORK_TOOL=manager
	fi
	case $BOOT_MAC in
	*:*:*:*:*:*:*:*) TRAITS="${NETWORK_TOOL:-} infiniband" ;;
	*) TRAITS="${NETWORK_TOOL:-} ethernet" ;;
	esac
}

lacks_trait() {
	! is_among "$1" "$TRAITS"
}
