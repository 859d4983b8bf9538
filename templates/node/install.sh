# shellcheck shell=sh
# The steps of an install. Nothing is written until the head has answered `erase`.
# shellcheck disable=SC2154 # disk and http_error come from disk.sh and http.sh.

check_packages() {
	lacking=$(PROVISION_STAGE=check sh "$WORK/config") || fail "$lacking. Nothing was erased"
	[ -z "$lacking" ] ||
		fail "the image is older than the inventory, and lacks ${lacking% }; run \`provision image build\`, or import one that has them. Nothing was erased"
}

close_disk() {
	label_system
	sync
	umount -R "$ROOT"
}

install_node() {
	watch_disks
	fetch_root
	check_image
	fetch_configuration
	check_packages
	check_loader
	load_disk_tools

	with_image_tools run_pre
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
	[ -z "$POST" ] || run_configuration early
	run_post
	run_configuration install
	install_loader "$device"
	leave_system
	finish close_disk
}
