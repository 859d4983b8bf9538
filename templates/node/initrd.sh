# shellcheck shell=sh
# Runs inside a system. What one of its kernels needs in /boot to start from a disk.

# VERSION
initrd_of() {
	if [ -d /var/lib/dpkg/info ]; then echo "/boot/initrd.img-$1"; else echo "/boot/initramfs-$1.img"; fi
}

# VERSION: what is there stays. The initrd suits any machine, since it may be made on another.
make_bootable() {
	mkdir -p /boot
	[ -f "/boot/vmlinuz-$1" ] || cp "/lib/modules/$1/vmlinuz" /boot/"vmlinuz-$1" || return
	[ ! -s "$(initrd_of "$1")" ] || return 0
	echo "I: making the initrd for disk boots"
	if command -v dracut >/dev/null; then
		DRACUT_NO_XATTR=1 dracut --quiet --force --no-hostonly --no-hostonly-cmdline "$(initrd_of "$1")" "$1"
	else
		update-initramfs -c -k "$1"
	fi
}
