# shellcheck shell=sh

# The `nic` and `serial` fields, by which the head knows the machine.
print_identity() {
	identity_sys=${SYS:-/sys}
	for port in "$identity_sys"/class/net/*; do
		[ -e "$port/device" ] || continue
		# A bond gives all its ports one MAC.
		address=$port/bonding_slave/perm_hwaddr
		[ -f "$address" ] || address=$port/address
		echo "nic ${port##*/} $(cat "$address")"
	done | head -n 256
	for serial in "$identity_sys"/class/dmi/id/product_serial "$identity_sys"/class/dmi/id/board_serial; do
		print_serial "$serial"
	done
	# The partitions of a POWER server share its number.
	print_serial /proc/device-tree/system-id /proc/device-tree/ibm,partition-name
}

# FILE...: their texts as one, if the first is there.
print_serial() {
	[ ! -r "$1" ] || echo "serial $(cat "$@" 2>/dev/null | LC_ALL=C tr -d '\000-\037')"
}
