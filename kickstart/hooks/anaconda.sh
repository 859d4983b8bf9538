# shellcheck shell=sh
# What is particular to Anaconda.
# shellcheck disable=SC2154 # sys comes from disk.sh.

ROOT=/mnt/sysimage

# A kernel argument has done it.
start_logging() { :; }

# Fedora 12's clears all of a disk or none.
can_keep() {
	[ -n "${PARTITIONS:-}" ]
}

inspect_disk() {
	if can_keep; then sort_partitions "$1"; fi
}

use_disk() {
	[ -z "${ADDRESS_OPTIONS:-}" ] || name_port
	# Fedora 12 has only the older of the two options.
	case $LOADER_OPTIONS in
	--location=*) drive=--driveorder=$1 ;;
	*) drive=--boot-drive=$1 ;;
	esac
	{
		echo "ignoredisk --only-use=$1"
		if can_keep; then print_clearing "$1"; else echo "clearpart --all --initlabel --drives=$1"; fi
		printf 'bootloader %s %s%s\n' "$LOADER_OPTIONS" "$drive" "${KERNEL_ARGS:+ --append=\"$KERNEL_ARGS\"}"
	} >"$WORK/disk.ks"
}

name_port() {
	for port in "$sys"/class/net/*; do
		grep -qsi "^$BOOT_MAC\$" "$port/address" || continue
		echo "network --device=${port##*/} $ADDRESS_OPTIONS" >"$WORK/network.ks"
		return
	done
	fail "no port has the MAC $BOOT_MAC"
}

adapt_system() {
	# The distribution's own repos are out of reach, or not the snapshot that the node is on.
	for repos in "$ROOT"/etc/yum.repos.d/*.repo; do
		case ${repos##*/} in provision.repo | '*.repo') continue ;; esac
		sed -i -e '/^enabled *=/d' -e '/^\[.*\]/a enabled=0' "$repos"
	done
}
