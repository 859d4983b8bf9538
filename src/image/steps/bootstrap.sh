#!/bin/sh
# Installs the packages into ./tree. Arguments: the release, and the packages joined by commas.
set -eu

# Servers have no use for these drivers, and every diskless node would hold them in memory.
for drivers in sound drivers/media drivers/net/wireless drivers/bluetooth drivers/staging \
	drivers/comedi drivers/iio; do
	echo "path-exclude=/lib/modules/*/kernel/$drivers/*"
	echo "path-exclude=/usr/lib/modules/*/kernel/$drivers/*"
done >dpkg.cfg
cat >>dpkg.cfg <<END
path-exclude=/usr/share/locale/*/LC_MESSAGES/*
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
force-unsafe-io
END

# The namespace's name, not the head's: some packages write it into their configuration.
echo localhost >/proc/sys/kernel/hostname

# INITRD=No holds back the initrd for disk boots until every package is in, so it is made once.
# shellcheck disable=SC2016
INITRD=No mmdebstrap --verbose --mode=root --variant=minbase --format=directory \
	--aptopt="$PWD/apt.conf" --dpkgopt="$PWD/dpkg.cfg" --include="$2" \
	--customize-hook='echo "I: making the initrd for disk boots"' \
	--customize-hook='echo RESUME=none >"$1/etc/initramfs-tools/conf.d/resume"' \
	--customize-hook='chroot "$1" update-initramfs -c -k "$(ls "$1/lib/modules")"' \
	"$1" tree - <share/sources.list
