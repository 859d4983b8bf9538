# shellcheck shell=sh
# The disk's boot loader. One disk boots by BIOS, UEFI and Secure Boot, whichever installed it.

booted_by_uefi() {
	[ -d /sys/firmware/efi ]
}

has_uefi_loader() {
	[ -f /image/usr/lib/shim/shimx64.efi.signed ]
}

# Before anything is erased.
check_loader() {
	! booted_by_uefi || has_uefi_loader ||
		fail "the node booted by UEFI, and the image has no loader for that; run \`provision image build\`"
}

install_loader() {
	step "installing the boot loader"
	# Without udev's link, GRUB names the root by a kernel name such as sda3.
	root_partition=$(partition_device "$1" "$(awk '$6 == "/" { print $1 }' "$WORK/plan")")
	mkdir -p /dev/disk/by-uuid
	ln -sf "$root_partition" "/dev/disk/by-uuid/$(blkid -p -s UUID -o value "$root_partition")"
	in_system grub-install --target=i386-pc "$1"
	! has_uefi_loader || install_uefi_loader
	in_system update-grub
	booted_by_uefi || return 0
	esp=$(awk '$6 == "/boot/efi" { print $1 }' "$WORK/plan")
	add_boot_entry "$1" "$esp" '\EFI\debian\shimx64.efi' ||
		echo "the firmware took no boot entry, so it must find the disk by itself"
}

configure_loader() {
	mkdir -p "$ROOT/etc/default/grub.d"
	printf 'GRUB_%s\n' CMDLINE_LINUX_DEFAULT= TIMEOUT=1 TERMINAL=console DISABLE_RECOVERY=true \
		DISABLE_OS_PROBER=true DISTRIBUTOR=Debian >"$ROOT/etc/default/grub.d/provision.cfg"
}

# Also at the path that firmware tries when it has no entry. Neither this nor a later upgrade of
# shim may write an entry, which would go before the network's; shim's fbx64.efi would too.
install_uefi_loader() {
	printf 'shim-signed grub2/%s\n' 'update_nvram boolean false' \
		'force_efi_extra_removable boolean true' >"$ROOT/run/loader-answers"
	in_system debconf-set-selections /run/loader-answers
	in_system grub-install --target=x86_64-efi --bootloader-id=debian --uefi-secure-boot \
		--no-nvram --force-extra-removable
	rm -f "$ROOT/boot/efi/EFI/BOOT/fbx64.efi"
}
