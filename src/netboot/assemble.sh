#!/bin/sh
# Assembles the netboot's tools from Debian's packages. It needs no root, and runs nothing of theirs.
# Arguments: Debian's name for the processor, and an empty folder, which gets:
#   start      what every netboot has in its initrd, as a cpio archive
#   start.xz   the same, for kernels that read xz
#   disk       what a netboot fetches to work on disks, as a tar archive
#   swarm      the BitTorrent engine, as a tar archive
#   packages   each package's version and source
#   copyright  their licences
# After a change to what these hold, raise the number in `tools-3` wherever that stands.
set -eu
umask 022
export LC_ALL=C

arch=$1 output=$2
# Its mkfs programs make nothing that an older system cannot read.
suite=bookworm
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
start_packages="busybox-static dash curl kmod tpm2-tools"
disk_packages="coreutils findutils grep sed mawk udev util-linux mount fdisk e2fsprogs xfsprogs
	dosfstools mdadm lvm2 dmsetup squashfs-tools kexec-tools"
case $arch in
amd64) disk_packages="$disk_packages efibootmgr grub-common grub2-common grub-pc-bin grub-efi-amd64-bin" ;;
arm64) disk_packages="$disk_packages efibootmgr grub-common grub2-common grub-efi-arm64-bin" ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cd "$work"

# The head's own archives and its way to reach them, with lists and downloads of our own.
download() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(ORIGIN)|$(CODENAME)|$(REPO_URI)' 'Created-By: Packages' |
		sed -n -e "s/^Debian|[a-z]*-security|\(.*\)/\1 $suite-security/p" -e '/|experimental|/d' \
			-e "s/^Debian|[a-z]*|\(.*\)/\1 $suite/p" | sort -u -k 2 |
		sed "s|.*|deb [signed-by=$keyring] & main|" >sources.list
	[ -s sources.list ] || { echo "apt knows no Debian archive; run \`apt-get update\`" >&2 && exit 1; }
	mkdir -p lists/partial cache/archives/partial
	: >status
	cat >private.conf <<END
#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear DPkg;
APT::Architecture "$arch";
APT::Architectures { "$arch"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Etc::sourcelist "$work/sources.list";
Dir::Etc::sourceparts "/dev/null";
Dir::Etc::preferences "/dev/null";
Dir::Etc::preferencesparts "/dev/null";
Dir::State "$work";
Dir::State::lists "$work/lists";
Dir::State::status "$work/status";
Dir::Cache "$work/cache";
Dir::Cache::archives "$work/cache/archives";
END
	apt-get -c private.conf -qq --error-on=any update
	apt-get -c private.conf -qq --download-only install "$@"
}

# FOLDER PACKAGE...
unpack() {
	folder=$1
	shift
	mkdir -p "$folder/usr/bin" "$folder/usr/sbin" "$folder/usr/lib" "$folder/usr/lib64"
	for link in bin sbin lib lib64; do ln -s "usr/$link" "$folder/$link"; done
	for package; do
		dpkg-deb --fsys-tarfile cache/archives/"$package"_*.deb |
			tar -x --keep-directory-symlink --no-same-owner --no-same-permissions -C "$folder"
	done
}

# FOLDER: gives it each library that one of its files names, unless `start` has it.
add_libraries() {
	find "$1/usr/bin" "$1/usr/sbin" "$1/usr/lib" -type f ! -path '*/grub/*' >added
	while [ -s added ]; do
		xargs -d '\n' cat <added | tr -c 'a-zA-Z0-9_+.-' '\n' | grep -E '^(lib|ld).*\.so[.0-9]*$' | sort -u >named
		: >added
		while read -r name; do
			[ -f "all/$libraries/$name" ] || continue
			[ ! -e "start/$libraries/$name" ] || continue
			[ ! -e "$1/$libraries/$name" ] || continue
			install -D "all/$libraries/$name" "$1/$libraries/$name"
			echo "$1/$libraries/$name" >>added
		done <named
	done
}

# shellcheck disable=SC2086 # The lists are package names, split on purpose.
{
	download $start_packages $disk_packages aria2
	all=$(cd cache/archives && printf '%s\n' *.deb | sed 's/_.*//')
	unpack all $all
	unpack start
	unpack swarm
	unpack disk $disk_packages
}
libraries=$(cd all && dirname usr/lib/*/libc.so.6)

cp all/usr/bin/busybox all/usr/bin/dash all/usr/bin/curl all/usr/bin/kmod all/usr/bin/tpm2 start/usr/bin/
# tpm2 loads its way to /dev/tpm0 only as it runs.
install -D -t "start/$libraries" "all/$libraries/libtss2-tcti-device.so.0"
ln -s dash start/usr/bin/sh
ln -s ../bin/kmod start/usr/sbin/modprobe
mkdir start/busybox
mv start/usr/bin/busybox start/busybox/
# The links by which programs find the dynamic loader.
(cd all && find usr/lib usr/lib64 -maxdepth 1 -name 'ld*.so*' -exec cp -P --parents -t ../start {} +)
add_libraries start
mkdir -p start/dev start/etc/modprobe.d start/proc start/run start/sys start/tmp
# Loading a controller's driver then lasts until its disks are known.
echo 'options scsi_mod scan=sync' >start/etc/modprobe.d/provision.conf
(cd start && find . | sort | cpio --quiet -o -H newc -R 0:0 >../start.cpio)
gzip -n <start.cpio >"$output/start"
# The kernel knows no other checksum.
xz --check=crc32 --threads=1 <start.cpio >"$output/start.xz"

ln -s mawk disk/usr/bin/awk
# mkfs.vfat reads a label in this code page.
install -D -t "disk/$libraries/gconv" "all/$libraries/gconv/IBM850.so"
cp "all/$libraries/gconv/gconv-modules.d/gconv-modules-extra.conf" "disk/$libraries/gconv/gconv-modules"
mkdir disk/kept
mv disk/etc/mke2fs.conf disk/kept/
rm -rf disk/etc disk/usr/share disk/usr/lib/udev/hwdb.d disk/usr/lib/systemd/system disk/usr/lib/grub/*/monolithic
mv disk/kept disk/etc
# They serve a running system, and the first would bring 30 MB of Unicode's tables.
rm -rf disk/usr/sbin/xfs_scrub* disk/usr/sbin/lvmdbusd disk/usr/sbin/lvmpolld disk/usr/include \
	"disk/$libraries/device-mapper" "disk/$libraries"/libdevmapper-event-lvm2* "disk/$libraries"/liblvm2cmd*
find disk/usr/bin disk/usr/sbin -name 'grub-*' ! -name grub-install -delete
add_libraries disk
tar -c --sort=name --owner=0 --group=0 -f disk.tar -C disk etc usr
gzip -n <disk.tar >"$output/disk"

cp all/usr/bin/aria2c swarm/usr/bin/
add_libraries swarm
# aria2 links to 30 MB of Unicode's tables, for XML that it is never given. Zeros cost nothing to send.
for tables in swarm/"$libraries"/libicudata.so.*; do
	dd if=/dev/zero of="$tables" bs=64k seek=1 count=$(($(wc -c <"$tables") / 65536 - 2)) conv=notrunc status=none
done
tar -c --sort=name --owner=0 --group=0 -f swarm.tar -C swarm usr
xz --check=crc32 <swarm.tar >"$output/swarm"

for package in cache/archives/*.deb; do
	# shellcheck disable=SC2016
	dpkg-deb --show --showformat='${Package} ${Version} ${Source}\n' "$package"
done >"$output/packages"
(cd all/usr/share/doc && tail -n +1 -- */copyright) >"$output/copyright"
