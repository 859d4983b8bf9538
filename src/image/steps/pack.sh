#!/bin/sh
# Makes ./kernel, ./initrd and ./root from ./tree.
set -eu

version=$(ls tree/lib/modules)
modules=lib/modules/$version
cp "tree/boot/vmlinuz-$version" kernel

echo "I: making the initramfs for netboots"
mkdir initramfs
(cd initramfs && mkdir -p busybox dev etc/modprobe.d proc run sys tmp usr/bin usr/sbin usr/lib usr/lib64)
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "initramfs/$folder"; done

# Copies the files named on standard input from the tree, with links resolved as the tree sees them.
take() {
	sed 's|^/||' | sort -u | chroot tree tar -C / --dereference --hard-dereference -cf - -T - |
		tar -C initramfs --keep-directory-symlink -xf -
}

programs='/bin/dash /usr/bin/curl /bin/kmod'
# shellcheck disable=SC2086
{ printf '%s\n' $programs && chroot tree ldd $programs | grep -o '/[^ ]*\.so[^ ]*'; } | take
ln -s dash initramfs/bin/sh
ln -s ../bin/kmod initramfs/sbin/modprobe
cp tree/bin/busybox initramfs/busybox/
for applet in $(chroot tree busybox --list); do
	[ -e "initramfs/busybox/$applet" ] || ln -s busybox "initramfs/busybox/$applet"
done

# Whole families of drivers, so that next year's card is among them. mlxsw drives switches.
drivers=$(
	cd "tree/$modules/kernel/drivers"
	find net/ethernet net/phy net/mdio net/hyperv net/vmxnet3 net/virtio_net.* net/xen-netfront.* \
		ata nvme/host scsi message/fusion block/virtio_blk.* block/xen-blkfront.* virtio pci/controller \
		usb/host usb/storage -name '*.ko*' ! -path '*/mlxsw/*' 2>/dev/null | sed -e 's|.*/||' -e 's|\.ko.*||'
)
# shellcheck disable=SC2086
chroot tree modprobe --set-version "$version" --ignore-install --show-depends --all \
	$drivers loop squashfs overlay crc32c_generic >depends
awk '$1 == "insmod" { print $2 }' depends | sort -u >module-files
{
	cat module-files
	(cd tree && ls "$modules"/modules.order "$modules"/modules.builtin*)
	chroot tree xargs modinfo --field firmware <module-files | while read -r firmware; do
		[ ! -e "tree/lib/firmware/$firmware" ] || echo "lib/firmware/$firmware"
	done
} | take
# Loading a controller's driver then lasts until its disks are known.
echo 'options scsi_mod scan=sync' >initramfs/etc/modprobe.d/provision.conf
install -m 0755 node/init initramfs/
install -m 0644 node/http.sh initramfs/
mknod -m 0600 initramfs/dev/console c 5 1
ln -s kmod initramfs/bin/depmod
chroot initramfs /bin/depmod "$version"
chroot initramfs /busybox/sh -c '/busybox/find . | /busybox/cpio -o -H newc' >initrd.cpio
chroot tree zstd -q -10 -T0 <initrd.cpio >initrd

echo "I: compressing the root"
# The tree's own mksquashfs, so that the head needs none and the tree's kernel can read the result.
mkdir -p packer
mount --bind tree packer
mount --bind . packer/mnt
mount -t proc proc packer/proc
chroot packer mksquashfs /mnt/tree /mnt/root -noappend -quiet -no-progress -comp zstd -Xcompression-level 9
