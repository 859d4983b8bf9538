# shellcheck shell=sh
# What is particular to Fedora 12's Anaconda. It scans the disks before it reads what the pre section
# wrote, and waits for ever at a question about any that it does not understand. So it is shown one
# disk, with an empty table.
# shellcheck disable=SC2154 # sys and dev come from disk.sh.

ESP_MIB=200

# Its PATH ends in the new system, whose curl would be run with the installer's libraries.
PATH=$(echo "$PATH" | sed "s|:$ROOT/[^:]*||g")

prepare_installer() {
	# The disks were found by a first stage whose udev has no rules for paths and serial numbers.
	probe_disks
	report_messages
}

# Anaconda prefers the modules in /tmp/updates, and loads this one only after the pre section.
report_messages() {
	module=/tmp/updates/exception.py
	mkdir -p /tmp/updates
	[ -f "$module" ] || cp /usr/lib/anaconda/exception.py "$module" || return 0
	print_reporter >>"$module"
}

# With the rules as they are now. Who needs the result checks it.
probe_disks() {
	# Keeps udev from assembling RAID sets.
	: >"$dev/.in_sysinit"
	udevadm control --reload-rules || :
	udevadm trigger --action=change --subsystem-match=block || :
	udevadm settle --timeout=60 || :
}

# It has no such program.
sha256sum() {
	python -c 'import hashlib, os; print(hashlib.sha256(os.fdopen(0, "rb").read()).hexdigest())'
}

# A site's own kickstart that does not take our commands gets the disks as they are.
takes_our_disk() {
	[ ! -f /tmp/ks.cfg ] || grep -q "^[[:space:]]*%include.*$WORK/disk\.ks" /tmp/ks.cfg
}

inspect_disk() {
	name_port
	takes_our_disk || return 0
	sectors=$(cat "$sys/block/$1/size") table=msdos
	if [ -d "$sys/firmware/efi" ] || [ "$sectors" -gt 4294967295 ]; then table=gpt; fi
	[ "$table-$LOADER_PLACE" != gpt-partition ] ||
		fail "Fedora 12 cannot boot a PowerPC from $1, which has 2 TiB or more; set \`disk\` to a smaller one. Nothing was erased"
	needed=$LAYOUT_MIB
	[ ! -d "$sys/firmware/efi" ] || needed=$((needed + ESP_MIB))
	[ "$needed" -lt $((sectors / 2048)) ] ||
		fail "the partitions do not fit: they need $needed MiB, and $1 has $((sectors / 2048)) MiB. Nothing was erased"
	head -c 1048576 "$dev/$(device_name "$1")" >/dev/null || fail "cannot read $1. Nothing was erased"
	hide_other_disks "$1"
}

# DISK: Anaconda passes over a device whose DM_NAME starts with `loop`, and takes disks with one
# serial number for a multipath set. Only udev's records change, and they end with the installer.
hide_other_disks() {
	mkdir -p /etc/udev/rules.d
	{
		printf 'SUBSYSTEM=="block"'
		printf ', DEVPATH!="%s"' '/devices/virtual/*' "*/block/$1" "*/block/$1/*"
		echo ', ENV{DM_NAME}="loop-hidden-%k", ENV{ID_SERIAL_SHORT}="hidden-%k"'
	} >/etc/udev/rules.d/99-provision.rules
	probe_disks
	for other in $(all_disks); do
		case $other:$(disk_properties "$other" DM_NAME) in "$1:" | *:loop-hidden-*) continue ;; esac
		fail "udev did not hide $other from the installer, which might write to it; take it out. Nothing was erased"
	done
}

use_disk() {
	! takes_our_disk || write_empty_table "$dev/$1" 2>"$WORK/errors" ||
		fail "cannot write a partition table to $1: $(grep -v -e records -e copied "$WORK/errors" | one_line)"
	{
		echo "ignoredisk --only-use=$1"
		echo "clearpart --all --initlabel --drives=$1"
		print_bootloader "--location=$LOADER_PLACE" "--driveorder=$1"
		[ ! -d "$sys/firmware/efi" ] || echo "part /boot/efi --size=$ESP_MIB"
	} >"$WORK/disk.ks"
}

# DEVICE: labels, and the marks of RAID, LVM and LUKS, lie within 4 MiB of its ends. Anaconda wipes
# each partition that it makes.
write_empty_table() {
	for start in 0 $((sectors - 8192)); do
		dd if=/dev/zero "of=$1" bs=512 "seek=$start" count=8192 conv=notrunc,fsync || return
	done
	case $table in
	gpt) parted -s "$1" mklabel gpt ;;
	# An empty one is its signature alone.
	msdos) printf '\125\252' | dd "of=$1" bs=1 seek=510 conv=notrunc,fsync ;;
	esac
}

name_port() {
	for port in "$sys"/class/net/*; do
		grep -qsi "^$BOOT_MAC\$" "$port/address" || continue
		echo "network --device=${port##*/} $ADDRESS_OPTIONS" >"$WORK/network.ks"
		return
	done
	fail "no port has the MAC $BOOT_MAC"
}
