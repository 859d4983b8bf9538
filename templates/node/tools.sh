# shellcheck shell=sh
# The programs that work on disks.

# From here on the image's own tools and modules are used, so the initramfs need not carry them.
load_disk_tools() {
	mount -o bind /image/usr /usr
	mount -o bind /image/etc /etc
	hash -r
	modprobe -a ext4 vfat nls_cp437 nls_ascii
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

with_image_tools() {
	"$@"
}
