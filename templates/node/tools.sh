# shellcheck shell=sh
# The programs that work on disks. They are the netboot's own, so an image need have none of them.
# shellcheck disable=SC2154 # http_error comes from http.sh.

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
