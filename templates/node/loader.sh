# shellcheck shell=sh
# The disk's boot loader. It is the image's own GRUB, which its packages keep up to date, or else the
# netboot's. One disk boots by BIOS and by UEFI, whichever installed it, as far as that GRUB can.

case $(uname -m) in
x86_64) efi_target=x86_64-efi efi_suffix=x64 ;;
aarch64) efi_target=arm64-efi efi_suffix=aa64 ;;
*) efi_target=none efi_suffix=none ;;
esac

booted_by_uefi() {
	[ -d /sys/firmware/efi ]
}

# ROOT: the folder on the ESP in which Red Hat's packages have put a whole GRUB.
vendor_folder() {
	for loader in "$1"/boot/efi/EFI/*/"grub$efi_suffix.efi"; do
		loader=${loader%/*}
		[ "${loader##*/}" = BOOT ] || [ ! -d "$loader" ] || { echo "${loader##*/}" && return; }
	done
}

# PLATFORM: whether the image's GRUB can be installed for it.
image_has_platform() {
	image_has "$grub-install" || return 1
	[ -f "/image/usr/lib/grub/$1/modinfo.sh" ] || [ -f "/image/usr/share/grub2/$1/modinfo.sh" ]
}

image_has_uefi_loader() {
	[ -n "$(vendor_folder /image)" ] || image_has_platform "$efi_target"
}

# Sets $grub to the prefix of the image's GRUB programs, or to nothing if they cannot boot this machine.
choose_loader() {
	for grub in grub2 grub; do
		image_has "$grub-mkconfig" || continue
		if booted_by_uefi; then image_has_uefi_loader; else image_has_platform i386-pc; fi && return
	done
	grub=
}

enforces_secure_boot() {
	modprobe -q efivarfs || :
	mkdir -p /efivars
	mount -t efivarfs -o ro efivarfs /efivars 2>/dev/null || return 1
	state=$(od -An -j4 -tu1 /efivars/SecureBoot-* 2>/dev/null) || state=0
	umount /efivars
	[ "${state:-0}" -eq 1 ]
}

# Before anything is erased.
check_loader() {
	[ "$efi_target" != none ] || fail "no image can be booted from this processor's disks; use \`boot: memory\`. Nothing was erased"
	image_has dracut || image_has update-initramfs ||
		fail "the image has neither dracut nor initramfs-tools, so it cannot start from a disk. Nothing was erased"
	choose_loader
	enforces_secure_boot || return 0
	for shim in /image/usr/lib/shim/"shim$efi_suffix.efi.signed"* /image/boot/efi/EFI/*/"shim$efi_suffix.efi"; do
		[ -z "$grub" ] || [ ! -f "$shim" ] || return 0
	done
	fail "the node enforces Secure Boot, and the image lacks its distribution's shim or GRUB; add their packages. Nothing was erased"
}

# MOUNT: the device on which it is.
device_below() {
	findmnt --noheadings --output SOURCE --target "$ROOT$1"
}

uuid_of() {
	blkid -p -s UUID -o value "$1"
}

# What an initrd needs to find the root. It knows a logical volume by its name.
print_root_arguments() {
	case $root_device in
	/dev/mapper/*) printf 'root=%s' "$root_device" ;;
	*) printf 'root=UUID=%s' "$(uuid_of "$root_device")" ;;
	esac
	echo " ro $(further_arguments)"
}

further_arguments() {
	# shellcheck disable=SC2005,SC2046 # One line, whatever the parts have.
	echo $(root_arguments) $(selinux_argument)
}

# The boot entries are made inside the system, by these.
write_helpers() {
	mkdir -p "$ROOT/usr/lib/provision"
	cat >"$ROOT/usr/lib/provision/initrd.sh" <<'END_OF_FILE'
{% include "node/initrd.sh" -%}
END_OF_FILE
	cat >"$ROOT/usr/lib/provision/kernels.sh" <<'END_OF_FILE'
{% include "node/kernels.sh" -%}
END_OF_FILE
}

# Runs its standard input inside the system, with those helpers.
run_with_helpers() {
	cat "$ROOT/usr/lib/provision/initrd.sh" "$ROOT/usr/lib/provision/kernels.sh" - >"$ROOT/run/loader"
	in_system sh -e /run/loader
}

# Before `post`, whose packages may write the menu.
configure_loader() {
	choose_loader
	[ "$grub" = grub ] || return 0
	distributor=Debian
	! grep -qs '^ID.*ubuntu' "$ROOT/usr/lib/os-release" || distributor=Ubuntu
	mkdir -p "$ROOT/etc/default/grub.d"
	printf 'GRUB_%s\n' "CMDLINE_LINUX_DEFAULT='$(further_arguments)'" TIMEOUT=1 TERMINAL=console DISABLE_RECOVERY=true \
		DISABLE_OS_PROBER=true "DISTRIBUTOR=$distributor" >"$ROOT/etc/default/grub.d/provision.cfg"
}

# DISK...: each one that must be able to boot. Its second partition is the ESP, or a mirror of it.
install_loader() {
	step "installing the boot loader"
	root_device=$(device_below /)
	# Without udev's link, GRUB names the root by a kernel name such as sda3.
	mkdir -p /dev/disk/by-uuid
	ln -sf "$root_device" "/dev/disk/by-uuid/$(uuid_of "$root_device")"
	print_root_arguments >"$ROOT/etc/provision/root-args"
	write_helpers
	[ ! -d /image/boot/efi/EFI ] || cp -r /image/boot/efi/EFI "$ROOT/boot/efi/"
	vendor=
	if [ -n "$grub" ]; then install_own_grub "$@"; else install_netboot_grub "$@"; fi
	[ -n "$vendor" ] || return 0

	loader=shim$efi_suffix.efi
	[ -f "$ROOT/boot/efi/EFI/$vendor/$loader" ] || loader=grub$efi_suffix.efi
	add_removable_path
	booted_by_uefi || return 0
	first_disk=$1
	shift
	EFI_ROOT='' add_boot_entry "$first_disk" 2 "\\EFI\\$vendor\\$loader" "$@" ||
		echo "the firmware took no boot entry, so it must find the disk by itself"
}

# DISK...: sets $vendor if it has installed a loader for UEFI.
install_own_grub() {
	if image_has_platform i386-pc; then
		for loader_disk; do in_system "$grub-install" --target=i386-pc "$loader_disk"; done
	fi
	vendor=$(vendor_folder /image)
	if [ -n "$vendor" ]; then
		point_at_menu
	elif image_has_platform "$efi_target"; then
		# A signed GRUB looks for its configuration under its distribution's name.
		vendor=$(echo "${distributor:-provision}" | tr '[:upper:]' '[:lower:]')
		# No later upgrade may write a boot entry either, which would go before the network's.
		printf 'shim-signed grub2/%s\n' 'update_nvram boolean false' \
			'force_efi_extra_removable boolean true' >"$ROOT/run/loader-answers"
		! image_has debconf-set-selections || in_system debconf-set-selections /run/loader-answers
		in_system "$grub-install" "--target=$efi_target" "--bootloader-id=$vendor" --no-nvram
	fi
	if [ "$grub" = grub2 ]; then
		run_with_helpers <<'END_OF_FILE'
{% include "node/bls.sh" -%}
write_bls_entries
END_OF_FILE
	else
		run_with_helpers <<'END_OF_FILE'
for version in $(kernel_versions); do make_bootable "$version"; done
grub-mkconfig -o /boot/grub/grub.cfg
END_OF_FILE
	fi
}

# Red Hat's GRUB for UEFI is never installed, only told where its menu is.
point_at_menu() {
	boot_device=$(device_below /boot) folder=/$grub
	[ "$boot_device" != "$root_device" ] || folder=/boot$folder
	cat >"$ROOT/boot/efi/EFI/$vendor/grub.cfg" <<END
search --no-floppy --fs-uuid --set=root $(uuid_of "$boot_device")
set prefix=(\$root)$folder
export prefix
configfile \$prefix/grub.cfg
END
}

# DISK...
install_netboot_grub() {
	if [ -d /usr/lib/grub/i386-pc ]; then
		for loader_disk; do grub-install --target=i386-pc --boot-directory="$ROOT/boot" "$loader_disk"; done
	fi
	vendor=provision
	grub-install "--target=$efi_target" --boot-directory="$ROOT/boot" --efi-directory="$ROOT/boot/efi" \
		"--bootloader-id=$vendor" --no-nvram --no-uefi-secure-boot
	menu=/usr/lib/provision/update-boot-menu
	cat >"$ROOT$menu" <<'END_OF_FILE'
{% include "node/update-boot-menu" -%}
END_OF_FILE
	chmod 755 "$ROOT$menu"
	for hook in postinst.d/zz-provision postrm.d/zz-provision install.d/99-provision.install; do
		mkdir -p "$ROOT/etc/kernel/${hook%/*}"
		ln -sf "$menu" "$ROOT/etc/kernel/$hook"
	done
	in_system "$menu"
}

# The path that firmware tries when it has no entry. Shim's fallback would write one, before the network's.
add_removable_path() {
	removable=$ROOT/boot/efi/EFI/BOOT
	rm -rf "$removable"
	cp -r "$ROOT/boot/efi/EFI/$vendor" "$removable"
	rm -f "$removable"/fb*.efi "$removable"/*.CSV
	mv "$removable/$loader" "$removable/BOOT$(echo "$efi_suffix" | tr '[:lower:]' '[:upper:]').EFI"
}
