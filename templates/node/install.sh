# shellcheck shell=sh
# The steps of an install. Nothing is written until the head has answered `erase`.
# shellcheck disable=SC2154 # disk and http_error come from disk.sh and http.sh.

# From here on the image's own tools and modules are used, so the initramfs need not carry them.
use_image_tools() {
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

install_loader() {
	step "installing the boot loader"
	# Without udev's link, GRUB names the root by a kernel name such as sda3.
	root_partition=$(partition_device "$1" "$(awk '$6 == "/" { print $1 }' "$WORK/plan")")
	mkdir -p /dev/disk/by-uuid
	ln -sf "$root_partition" "/dev/disk/by-uuid/$(blkid -p -s UUID -o value "$root_partition")"
	in_system grub-install --target=i386-pc "$1"
	in_system update-grub
}

# The arguments pass through a shell script and then GRUB's own language.
configure_loader() {
	mkdir -p "$ROOT/etc/default/grub.d"
	arguments=$(printf %s "$KERNEL_ARGS" | sed 's/[][;&|<>$#{}*?\\]/\\&/g')
	printf "GRUB_CMDLINE_LINUX='%s'\n" "$arguments" >"$ROOT/etc/default/grub.d/provision.cfg"
	printf 'GRUB_%s\n' CMDLINE_LINUX_DEFAULT= TIMEOUT=1 TERMINAL=console DISABLE_RECOVERY=true \
		DISABLE_OS_PROBER=true >>"$ROOT/etc/default/grub.d/provision.cfg"
}

close_disk() {
	sync
	umount -R "$ROOT"
}

install_node() {
	[ ! -d /sys/firmware/efi ] ||
		fail "the node booted by UEFI, and this version installs disks only for BIOS. Nothing was erased. Set the firmware to legacy boot, or use \`boot: memory\`"
	watch_disks
	fetch_root
	check_image
	use_image_tools

	step "looking for the disk"
	start_udev
	choose_disk
	description=$(describe_disk "$disk")
	# It would read the partition table again behind our back.
	udevadm control --exit
	device=/dev/$disk
	plan_layout "$device" "$(cat /image/usr/lib/provision/unpacked-size)"

	tell erase disk "$description" || fail "the head did not allow erasing the disk: $http_error"
	step "partitioning $description"
	write_layout "$device"
	mount_layout "$device"
	step "writing the image"
	unsquashfs -force -quiet -no-progress -data-queue 32 -frag-queue 32 -dest "$ROOT" /download/root
	print_fstab "$device" >"$ROOT/etc/fstab"

	configure_system
	configure_loader
	enter_system
	run_post
	install_loader "$device"
	leave_system
	finish close_disk
}
