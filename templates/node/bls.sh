# shellcheck shell=sh
# Runs inside a new system whose GRUB is Red Hat's. Leaves its settings and BLS entries as Anaconda
# would, so that grubby and each later kernel's package carry on from them.

write_bls_entries() {
	arguments=$(boot_arguments)
	# The entries that came with the image name the machine, and the disk, that it was made on.
	rm -rf /boot/loader/entries /boot/grub2/grubenv
	mkdir -p /boot/loader/entries /boot/grub2 /etc/kernel /etc/sysconfig
	[ -s /etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
	for version in $(kernel_versions); do
		make_bootable "$version"
		initrd=$(initrd_of "$version")
		cat >"/boot/loader/entries/$(cat /etc/machine-id)-$version.conf" <<END
title Linux $version
version $version
linux $(boot_folder)/vmlinuz-$version
initrd $(boot_folder)/${initrd##*/}
options $arguments
grub_users \$grub_users
grub_arg --unrestricted
grub_class kernel
END
	done
	printf '%s\n' "$arguments" >/etc/kernel/cmdline
	printf 'GRUB_%s\n' TIMEOUT=1 DEFAULT=saved TERMINAL_OUTPUT=console DISABLE_SUBMENU=true DISABLE_RECOVERY=true \
		DISABLE_OS_PROBER=true ENABLE_BLSCFG=true "CMDLINE_LINUX=\"$(printf %s "${arguments#root=* ro }" | sed 's/[\\$`]/\\&/g')\"" \
		>/etc/default/grub
	printf '%s\n' UPDATEDEFAULT=yes DEFAULTKERNEL=kernel-core >/etc/sysconfig/kernel
	grub2-mkconfig -o /boot/grub2/grub.cfg
}
