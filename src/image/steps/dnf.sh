#!/bin/sh
# Installs the packages into ./tree, and lists them in ./packages. Arguments: the release, then each package.
set -eu

release=$1
shift
echo localhost >/proc/sys/kernel/hostname
# Debian's rpm would keep the database in root's home, where the image's rpm does not look.
export HOME="$PWD"
echo '%_dbpath /var/lib/rpm' >.rpmmacros
mkdir -p tree/dev tree/proc
mount -t proc proc tree/proc
mount -t tmpfs -o mode=755 dev tree/dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom tree/dev/

echo "I: installing packages"
dnf --assumeyes --noplugins --config="$PWD/share/dnf.conf" --installroot="$PWD/tree" --releasever="$release" \
	--setopt=install_weak_deps=0 --nodocs install "$@"
rpm --root "$PWD/tree" -qa --qf '%{NAME}.%{ARCH} %{EVR}\n' >packages
