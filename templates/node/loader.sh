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
	add_boot_entry "$1" || echo "the firmware took no boot entry, so it must find the disk by itself"
}

# The arguments pass through a shell script and then GRUB's own language.
configure_loader() {
	mkdir -p "$ROOT/etc/default/grub.d"
	arguments=$(printf %s "$KERNEL_ARGS" | sed 's/[][;&|<>$#{}*?\\]/\\&/g')
	printf "GRUB_CMDLINE_LINUX='%s'\n" "$arguments" >"$ROOT/etc/default/grub.d/provision.cfg"
	printf 'GRUB_%s\n' CMDLINE_LINUX_DEFAULT= TIMEOUT=1 TERMINAL=console DISABLE_RECOVERY=true \
		DISABLE_OS_PROBER=true DISTRIBUTOR=Debian >>"$ROOT/etc/default/grub.d/provision.cfg"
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

# LISTING: the numbers of our entries.
own_entries() {
	printf '%s\n' "$1" | sed -n 's/^Boot\([0-9A-F]\{4\}\)[* ] provision\([[:space:]].*\)\{0,1\}$/\1/p'
}

# LISTING: the network that we came from, then the disk, then the rest as they were. A one-time
# entry is not in the order and will be gone, so then the disk goes last.
boot_order() {
	current=$(printf '%s\n' "$1" | sed -n 's/^BootCurrent: //p')
	order=$(printf '%s\n' "$1" | sed -n 's/^BootOrder: //p' | tr , ' ')
	case " $order " in
	*" $current "*) order="$current $(own_entries "$1") $order" ;;
	*) order="$order $(own_entries "$1")" ;;
	esac
	# shellcheck disable=SC2086
	printf '%s\n' $order | awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? "," : ""), $0 }'
}

# DEVICE. An earlier install's entry names a partition that is gone.
add_boot_entry() {
	modprobe efivarfs && mount -t efivarfs efivarfs "$ROOT/sys/firmware/efi/efivars" || return
	for entry in $(own_entries "$(in_system efibootmgr)"); do
		in_system efibootmgr --quiet --bootnum "$entry" --delete-bootnum
	done
	esp=$(awk '$6 == "/boot/efi" { print $1 }' "$WORK/plan")
	in_system efibootmgr --quiet --create-only --label provision --disk "$1" --part "$esp" \
		--loader '\EFI\debian\shimx64.efi' &&
		in_system efibootmgr --quiet --bootorder "$(boot_order "$(in_system efibootmgr)")"
}
