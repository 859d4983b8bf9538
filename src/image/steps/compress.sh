#!/bin/sh
# Makes ./initrd of what pack.sh has left in ./share, and ./root of ./tree. These are the head's programs,
# and none of them follows a link.
set -eu

if [ -L share/drivers ]; then
	echo "its programs left a link in place of the drivers" >&2
	exit 1
fi
(cd share/drivers && find . | sort | cpio --quiet -o -H newc -R 0:0) >drivers.cpio
if [ -f share/has-RD_ZSTD ]; then zstd -q -10 -T0; else gzip -n; fi <drivers.cpio >initrd

echo "I: compressing the root"
if [ -f share/has-SQUASHFS_ZSTD ]; then set -- zstd -Xcompression-level 9; else set -- gzip -Xcompression-level 6; fi
mksquashfs tree root -noappend -quiet -no-progress -comp "$@"
