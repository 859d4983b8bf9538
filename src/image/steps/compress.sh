#!/bin/sh
# Makes ./initrd and ./disk-drivers of what pack.sh has left in ./share, and ./root and perhaps ./excerpt of
# ./tree. These are the head's programs, and none of them follows a link.
set -eu

# FOLDER ENDING PROGRAM: modules get smaller together than one by one. They keep their signatures, and
# the names that the index has, since modprobe goes by a file's contents.
expand() {
	# shellcheck disable=SC2016
	find "share/$1" -type f -name "*.ko.$2" -exec sh -ec \
		'plain=$1; shift; for file; do "$0" -dcf <"$file" >"$plain"; mv "$plain" "$file"; done' "$3" "$1.ko" {} +
}

# FOLDER LEVEL FILE: makes an archive that the kernel can unpack, which knows no other checksum of xz's.
archive() {
	if [ -L "share/$1" ]; then
		echo "its programs left a link in place of the drivers" >&2
		exit 1
	fi
	expand "$1" xz xz
	expand "$1" zst zstd
	(cd "share/$1" && find . | sort | cpio --quiet -o -H newc -R 0:0) >"$1.cpio"
	if [ -f share/has-RD_XZ ]; then xz --check=crc32 --threads=1 "$2"; else gzip -n; fi <"$1.cpio" >"$3"
}

# FOLDER FILE
squash() {
	if [ -f share/has-SQUASHFS_ZSTD ]; then method=zstd level=9; else method=gzip level=6; fi
	mksquashfs "$1" "$2" -noappend -quiet -no-progress -comp "$method" -Xcompression-level "$level"
}

# FOLDER ACTION...: acts on the files that neither an install's checks nor a site's `pre` are likely to read.
bulk() (
	cd "$1"
	shift
	find . -regextype posix-extended -type f \
		! -regex '\./(etc|boot/efi|(usr/)?lib/modules|var/lib/(dpkg|rpm)|usr/lib/sysimage|usr/share/rpm)/.*' \
		'(' -size +32M -o -name '*.a' -o -regex '\./(boot|home|opt|srv|var/(cache|log)|(usr/)?lib/firmware)/.*' \
		-o -regex '\./usr/(include|src|local/cuda[^/]*|share/(doc|info|locale|man))/.*' ')' "$@"
)

# Every node takes the first from the head, so it is worth the time.
archive drivers -6 initrd &
drivers=$!
archive disk-drivers -2 disk-drivers

echo "I: compressing the root"
squash tree root

# For nodes whose memory cannot hold the root. It would gain too little of a smaller image.
if bulk tree -printf '%s\n' | awk '{ sum += $1 } END { exit sum < 256 * 1024 * 1024 }'; then
	echo "I: compressing an excerpt of the root, for nodes with little memory"
	cp -al tree linked
	bulk linked -delete
	# The netboot then keeps the firmware that came with its drivers.
	(cd linked && find . -maxdepth 3 -type d '(' -path ./usr/lib/firmware -o -path ./lib/firmware ')' -prune -exec rm -r {} +)
	squash linked excerpt
	rm -r linked
fi
wait "$drivers"
