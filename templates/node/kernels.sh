# shellcheck shell=sh
# Runs inside an installed system. What a boot entry is made of.

# Newest first.
kernel_versions() {
	for folder in /lib/modules/*; do
		version=${folder##*/}
		[ ! -f "/boot/vmlinuz-$version" ] && [ ! -f "$folder/vmlinuz" ] || [ ! -d "$folder/kernel" ] || echo "$version"
	done | sort -rV
}

# /boot, as a loader finds it in its file system.
boot_folder() {
	grep -q '^[^ ]* /boot ' /etc/fstab || echo /boot
}

# The root's arguments and the site's, in GRUB's language.
boot_arguments() {
	GRUB_CMDLINE_LINUX=
	if [ -f /etc/default/grub.d/provision-args.cfg ]; then
		# shellcheck source=/dev/null
		. /etc/default/grub.d/provision-args.cfg
	elif [ -f /etc/provision/kernel-args ]; then
		GRUB_CMDLINE_LINUX=$(sed 's/[][;&|<>$}{*#?\\]/\\&/g' /etc/provision/kernel-args)
	fi
	printf '%s %s\n' "$(cat /etc/provision/root-args)" "$GRUB_CMDLINE_LINUX"
}
