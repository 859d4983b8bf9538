# shellcheck shell=sh
# What is particular to Debian's installer.

# shellcheck disable=SC2034 # The other files read it.
ROOT=/target

# It keeps nothing.
inspect_disk() { :; }

# A kernel argument has started its logging. The new system's apt needs the priorities from the start.
prepare_installer() {
	[ -n "${APT_PRIORITIES:-}" ] || return 0
	write_apt_priorities /tmp/provision/apt
	mkdir -p /usr/lib/post-base-installer.d
	printf '#!/bin/sh\ncp -R /tmp/provision/apt /target/etc/\n' >/usr/lib/post-base-installer.d/05provision
	chmod 755 /usr/lib/post-base-installer.d/05provision
}

use_disk() {
	# It would format the swap partitions of every other disk too.
	rm -f /lib/partman/init.d/*autouse_swap
	# It would also take over another disk's EFI partition, so it is shown no other.
	if list=$(command -v parted_devices); then
		[ -e "$list.all" ] || mv "$list" "$list.all"
		printf '#!/bin/sh\n%s.all | grep "^/dev/%s[[:space:]]"\n' "$list" "$1" >"$list"
		chmod 755 "$list"
	fi
	debconf-set partman-auto/disk "/dev/$1"
	debconf-set grub-installer/bootdev "/dev/$1"
}

# The installer goes on to write a DHCP setup for ifupdown, and a node must outlive a dead head.
adapt_system() {
	in_system systemctl --quiet mask networking.service apt-daily.timer apt-daily-upgrade.timer
	enable_service systemd-networkd
}
