# shellcheck shell=sh
# The drivers and programs for disks. The programs are the netboot's own, so an image need have none.
# shellcheck disable=SC2154 # http_error comes from http.sh.

# The head lists there what the build has beside its root, unless that is in the initrd.
extras=/extras

# PART: sets $extra_sha256 and $extra_size, or fails if there is no such part to fetch.
# shellcheck disable=SC2034 # Only an install reads the size.
extra() {
	[ -f "$extras" ] || return
	while read -r extra_name extra_sha256 extra_size; do
		[ "$extra_name" != "$1" ] || return 0
	done <"$extras"
	return 1
}

# An older build has them in its initrd, and so has every build for a site's own script.
load_disk_drivers() {
	extra disk-drivers || return 0
	fetch_part disk-drivers /disk-drivers "$extra_sha256" || fail "cannot fetch the disk drivers: $http_error"
	{ xzcat /disk-drivers 2>/dev/null || zcat /disk-drivers; } | (cd / && cpio -idu 2>"$WORK/errors") ||
		fail "cannot unpack the disk drivers: $(cat "$WORK/errors")"
	modprobe -q sd_mod || :
	# A controller's driver reveals further devices.
	devices_before=
	while
		devices_now=$(find /sys/devices -name modalias -exec cat {} + 2>/dev/null | sort -u)
		[ "$devices_now" != "$devices_before" ]
	do
		printf '%s\n' "$devices_now" | xargs modprobe -q -a -b || :
		devices_before=$devices_now
	done
}

# Also makes all of the image's modules known, so the initrd need carry only drivers.
load_disk_tools() {
	[ ! -e /usr/sbin/sfdisk ] || return 0
	fetch_part disk-tools /disk-tools "$(cat /disk-tools.sha256)" ||
		fail "cannot fetch the disk tools, which an upgrade of the head during this boot would explain: $http_error"
	tar -xzf /disk-tools -C /
	hash -r
	for folder in modules firmware; do
		mkdir -p "/lib/$folder"
		[ ! -d "/image/lib/$folder" ] || mount -o bind "/image/lib/$folder" "/lib/$folder"
	done
	# A kernel has some of these built in, and may lack those that nobody asks for.
	modprobe -q -a ext4 vfat nls_cp437 nls_ascii nls_iso8859-1 efivarfs || :
}

# COMMAND...: the site's own scripts get the image's programs, such as a RAID card's.
with_image_tools() {
	mount -o bind /image/etc /etc
	mount -o bind /image/usr /usr
	hash -r
	"$@"
	/busybox/umount -l /usr /etc
	hash -r
}

# Only for its names of disks: other rules would start old RAID sets and rename the NIC in use.
start_udev() {
	mkdir -p /run/udev/rules.d
	for rules in /usr/lib/udev/rules.d/*; do
		case ${rules##*/} in
		50-udev-default.rules | 60-persistent-storage.rules) ;;
		*) ln -s /dev/null "/run/udev/rules.d/${rules##*/}" ;;
		esac
	done
	/usr/lib/systemd/systemd-udevd --daemon --resolve-names=never 2>/dev/null
	udevadm trigger --action=add --subsystem-match=block
}
