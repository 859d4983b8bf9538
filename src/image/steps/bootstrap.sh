#!/bin/sh
# Makes ./tree a Debian system with no kernel yet. Arguments: the release, the processor, and the
# packages joined by commas.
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

# In the emulator's user namespace, mmdebstrap can mount only in namespaces that were made from there.
${EMULATED:+$EMULATED unshare --mount --pid --fork --kill-child --mount-proc} \
	mmdebstrap --verbose --mode=root --variant=minbase --format=directory --skip=check/qemu \
	--aptopt="$PWD/apt.conf" --dpkgopt="$PWD/dpkg.cfg" --architectures="$2" --include="$3" \
	"$1" tree - <repos/sources.list
