#!/bin/sh
# Runs in the tree. Leaves its kernel in /run/provision, with the drivers that a netboot needs to reach
# the head in `drivers`, and those that it needs for disks in `disk-drivers`.
# Arguments: the kernel's version and file.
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

# Every kernel reads gzip, and newer ones may read what is smaller.
for option in SQUASHFS_ZSTD RD_XZ; do
	! grep -qsx "CONFIG_$option=y" "/boot/config-$version" "$modules/config" || : >"has-$option"
done

# PATH...: whole families of drivers, so that next year's card is among them. mlxsw drives switches.
families() {
	(cd "$modules/kernel/drivers" && find "$@" -name '*.ko*' ! -path '*/mlxsw/*' 2>/dev/null) || :
}

# PATTERN: vendors' own drivers that call such a function of the kernel.
vendors() {
	find "$modules/updates" "$modules/extra" "$modules/weak-updates" -name '*.ko*' 2>/dev/null | while read -r file; do
		! modprobe --dump-modversions "$file" 2>/dev/null | grep -qE "[[:space:]]($1)" || echo "$file"
	done
}

modules_for() { modprobe --set-version "$version" --ignore-install --show-depends --all "$@"; }

# Prints the files that the drivers on its input need, with their firmware.
files_for() {
	names=$(sed -e 's|.*/||' -e 's|\.ko.*||')
	modules_for loop squashfs overlay >depends
	# Newer kernels have no such module, and depmod may have been told to leave a driver out.
	# shellcheck disable=SC2086
	modules_for --quiet crc32c_generic $names >>depends || :
	awk '$1 == "insmod" { print $2 }' depends | sort -u >module-files
	{
		cat module-files
		ls "$modules"/modules.order "$modules"/modules.builtin*
		xargs -r modinfo --field firmware <module-files | while read -r firmware; do
			for folder in /lib/firmware /lib/firmware/updates; do
				# shellcheck disable=SC2086 # Some drivers name their firmware by a pattern.
				for file in "$folder"/$firmware "$folder"/$firmware.xz "$folder"/$firmware.zst; do
					[ ! -f "$file" ] || echo "$file"
				done
			done
		done
	} | sort -u
}

# FOLDER LIST
collect() {
	mkdir -p "$1/usr/lib"
	ln -s usr/lib "$1/lib"
	sed "s|^\(.*\)/.*|$1\1|" "$2" | sort -u | xargs -r -d '\n' mkdir -p
	xargs -r -d '\n' cp -L --parents -t "$1" <"$2"
	depmod -b "$1" "$version"
}

echo "I: making the list of drivers for netboots"
{
	families net/ethernet net/phy net/mdio net/usb net/hyperv net/vmxnet3
	families infiniband/hw/mlx4 infiniband/hw/mlx5 infiniband/hw/mthca infiniband/hw/hfi1 infiniband/hw/qib \
		infiniband/ulp/ipoib virtio pci/controller usb/host char/tpm
	printf '%s\n' virtio_net xen-netfront
	vendors register_netdev
} >for-network
{
	families ata nvme/host scsi message/fusion usb/storage
	printf '%s\n' virtio_blk xen-blkfront
	vendors 'scsi_add_host|ata_host_|ata_pci_'
} >for-disks
files_for <for-network >network-files
cat for-network for-disks | files_for >all-files
collect drivers network-files
collect disk-drivers all-files
# They are unpacked over the others, and keep the index of both.
(cd drivers && find . ! -type d ! -name 'modules.*') | (cd disk-drivers && xargs -r -d '\n' rm)
