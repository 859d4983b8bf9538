#!/bin/sh
# Runs in the tree. Makes kernel, initrd and root in /run/provision. Arguments: the kernel's version and file.
set -eu

version=$1
modules=/lib/modules/$version
cd /run/provision
cp "$2" kernel
cp /usr/lib/provision/unpacked-size .
if [ -s /var/lib/dpkg/status ]; then
	# shellcheck disable=SC2016
	dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n' | sed -n 's/^installed //p'
elif command -v rpm >/dev/null; then
	rpm -qa --qf '%{NAME}.%{ARCH} %{EVR}\n'
fi >packages

echo "I: making the initramfs for netboots"
mkdir initramfs
(cd initramfs && mkdir -p busybox dev etc/modprobe.d proc run sys tmp usr/bin usr/sbin usr/lib usr/lib64)
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "initramfs/$folder"; done

# Copies the files named on standard input to the same paths in the initramfs.
take() {
	sort -u >wanted
	sed 's|^\(.*\)/.*|initramfs\1|' wanted | sort -u | xargs -r mkdir -p
	xargs -r cp -L --parents -t initramfs <wanted
}

busybox=$(command -v busybox)
for program in dash curl kmod; do cp "$(command -v $program)" initramfs/bin/; done
ldd initramfs/bin/* "$busybox" 2>/dev/null | grep -o '/[^ ]*\.so[^ ]*' | take
ln -s dash initramfs/bin/sh
ln -s ../bin/kmod initramfs/sbin/modprobe
cp "$busybox" initramfs/busybox/
for applet in $(busybox --list); do
	[ -e "initramfs/busybox/$applet" ] || ln -s busybox "initramfs/busybox/$applet"
done

# Whole families of drivers, so that next year's card is among them. mlxsw drives switches.
drivers=$(
	cd "$modules/kernel/drivers"
	find net/ethernet net/phy net/mdio net/hyperv net/vmxnet3 net/virtio_net.* net/xen-netfront.* \
		ata nvme/host scsi message/fusion block/virtio_blk.* block/xen-blkfront.* virtio pci/controller \
		usb/host usb/storage -name '*.ko*' ! -path '*/mlxsw/*' 2>/dev/null | sed -e 's|.*/||' -e 's|\.ko.*||'
)
modules_for() { modprobe --set-version "$version" --ignore-install --show-depends --all "$@"; }
# shellcheck disable=SC2086
modules_for $drivers loop squashfs overlay >depends
# Newer kernels have no such module.
modules_for --quiet crc32c_generic >>depends || :
awk '$1 == "insmod" { print $2 }' depends | sort -u >module-files
{
	cat module-files
	ls "$modules"/modules.order "$modules"/modules.builtin*
	xargs -r modinfo --field firmware <module-files | while read -r firmware; do
		for file in "/lib/firmware/$firmware" "/lib/firmware/$firmware.xz" "/lib/firmware/$firmware.zst"; do
			[ ! -e "$file" ] || echo "$file"
		done
	done
} | take
# Loading a controller's driver then lasts until its disks are known.
echo 'options scsi_mod scan=sync' >initramfs/etc/modprobe.d/provision.conf
install -m 0755 node/init initramfs/
install -m 0644 node/http.sh initramfs/
mknod -m 0600 initramfs/dev/console c 5 1
depmod -b initramfs "$version"
(cd initramfs && find . | busybox cpio -o -H newc) >initrd.cpio
zstd -q -10 -T0 <initrd.cpio >initrd

echo "I: compressing the root"
# The tree's own mksquashfs, so that the tree's kernel can read the result.
mksquashfs /run/tree root -noappend -quiet -no-progress -comp zstd -Xcompression-level 9
