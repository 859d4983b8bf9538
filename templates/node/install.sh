# shellcheck shell=sh
# The steps of an install. Nothing is written until the head has answered `erase`.
# shellcheck disable=SC2154 # chosen and http_error come from disk.sh and http.sh.

# {% include "node/staging.sh" %}
# {% include "node/close.sh" %}

check_packages() {
	lacking=$(PROVISION_STAGE=check sh "$WORK/config") || fail "$lacking. Nothing was erased"
	[ -z "$lacking" ] ||
		fail "the image is older than the inventory, and lacks ${lacking% }; run \`provision image build\`, or import one that has them. Nothing was erased"
}

# What the installed system starts and repairs its partitions with.
check_storage_tools() {
	[ -z "${MEMBERS:-}" ] || require_program mdadm mdadm
	! grep -q ' lvm ' "$WORK/plan" || require_program lvm lvm2
	! planned_mounts - | grep -q '^[^ ]* xfs ' || require_program xfs_repair xfsprogs
}

# PROGRAM PACKAGE
require_program() {
	for folder in usr/sbin usr/bin sbin; do
		[ ! -e "/image/$folder/$1" ] || return 0
	done
	fail "the image lacks $2, which its partitions need; run \`provision image build\`, or import one that has it. Nothing was erased"
}

# shellcheck disable=SC2086 # The lists are disks, split on purpose.
install_node() {
	load_disk_drivers
	watch_disks
	open_image
	check_image
	fetch_configuration
	check_packages
	check_loader
	load_disk_tools
	verify_staged_root

	with_image_tools run_pre
	step "looking for the disk"
	start_udev
	choose_disks
	description=$(describe_disks $chosen)
	devices=$(printf '/dev/%s ' $chosen)
	# It would read the partition table again behind our back.
	udevadm control --exit
	unpacked_bytes=$(cat /image/usr/lib/provision/unpacked-size)
	plan_layout "$devices" "$unpacked_bytes"
	check_staging_room "$unpacked_bytes"
	check_storage_tools
	load_modules
	! grep -q ' lvm ' "$WORK/plan" || groups_elsewhere $chosen >"$WORK/other-groups"

	tell erase disk "$description" || fail "the head did not allow erasing the disk: $http_error"
	step "partitioning $description"
	write_layout $devices
	mount_layout $devices
	write_image
	print_fstab $devices >"$ROOT/etc/fstab"
	[ -z "${MEMBERS:-}" ] || describe_arrays
	# It would limit LVM to the disks of the machine that the image was made on.
	rm -f "$ROOT/etc/lvm/devices/system.devices"

	configure_system
	configure_loader
	enter_system
	[ -z "$POST" ] || run_configuration early
	run_post
	run_configuration install
	install_loader $devices
	leave_system
	finish close_disk
}
