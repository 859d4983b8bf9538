#!/bin/sh
# The dpkg that the head's apt runs: the tree's own, confined, with the packages where it can read them.
set -eu

cd "${0%/*}"
rm -rf share/debs
mkdir share/debs
for word; do
	shift
	case $word in
	/*.deb)
		ln -L "$word" share/debs/ 2>/dev/null || cp "$word" share/debs/
		word=/run/provision/debs/${word##*/}
		;;
	esac
	set -- "$@" "$word"
done
# apt has closed the emulator's namespace, which apt.sh, the first process here, still has open.
[ -z "${EMULATED-}" ] || exec 9</proc/1/fd/9
unset APT_CONFIG http_proxy https_proxy no_proxy
# INITRD=No holds back the initrd, which is made once every driver is in.
DEBIAN_FRONTEND=noninteractive INITRD=No exec setsid --wait unshare --mount --net --pid --fork --kill-child \
	sh enter.sh dpkg --force-unsafe-io --force-confdef --force-confold "$@"
