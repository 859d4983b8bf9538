#!/bin/sh
# Runs in the tree. Adds our files, and removes all that belongs to the head or to one machine.
# Arguments: `new` if its packages made its keys a moment ago, and otherwise nothing;
# `disk` if a node writes it to one; and its kernel's version.
set -eu

cd /run/provision
is_imported=
[ -e /usr/lib/provision/unpacked-size ] || is_imported=yes
mkdir -p /usr/lib/provision /usr/lib/systemd/system/slurmd.service.d
install -m 0755 node/agent /usr/lib/provision/
install -m 0644 node/http.sh /usr/lib/provision/
install -m 0644 node/*.service /usr/lib/systemd/system/
install -m 0644 node/slurmd.conf /usr/lib/systemd/system/slurmd.service.d/provision.conf
# shellcheck source=templates/node/initrd.sh
. ./node/initrd.sh

has_unit() {
	[ -f "/usr/lib/systemd/system/$1" ] || [ -f "/lib/systemd/system/$1" ]
}

# A container's tree has these masked, and a machine needs them.
systemctl --root=/ --quiet unmask systemd-remount-fs.service systemd-logind.service getty.target \
	dev-hugepages.mount sys-fs-fuse-connections.mount systemd-udevd.service systemd-udev-trigger.service
[ -e /sbin/init ] || ln -sf /lib/systemd/systemd /sbin/init
# Exactly one of them runs, and the node's configuration is written for that one.
if has_unit NetworkManager.service &&
	{ ! has_unit systemd-networkd.service || systemctl --root=/ --quiet is-enabled NetworkManager.service; }; then
	network=NetworkManager.service
	! has_unit systemd-networkd.service || systemctl --root=/ --quiet disable systemd-networkd.service
else
	network=systemd-networkd.service
fi
# Ubuntu's file of this name leaves every wired port to netplan.
unmanaged=NetworkManager/conf.d/10-globally-managed-devices.conf
[ ! -f "/usr/lib/$unmanaged" ] || [ -e "/etc/$unmanaged" ] || install -D -m 644 /dev/null "/etc/$unmanaged"
if has_unit ssh.service; then sshd=ssh.service; else sshd=sshd.service; fi
systemctl --root=/ --quiet enable "$network" "$sshd" provision-hello.service provision-report.service \
	provision-agent.service
# It would take the netboot's `ip=` argument for a second network configuration.
systemctl --root=/ --quiet mask systemd-network-generator.service
# A node changes when its admin says so, not in the middle of a job.
systemctl --root=/ --quiet mask apt-daily.timer apt-daily-upgrade.timer dnf-makecache.timer
if [ "$1" = new ] || [ -n "$is_imported" ]; then
	# As after a kickstart. It would keep the batch system out, and `services` can turn it on.
	! has_unit firewalld.service || systemctl --root=/ --quiet disable firewalld.service
fi
if [ -n "$is_imported" ] && [ -f /etc/fstab ]; then
	# A node would wait in vain for the disks of the machine that the tree came from.
	sed -i -E '/^[[:space:]]*((PART)?(UUID|LABEL)=|\/dev\/)/d' /etc/fstab
	rm -f /etc/crypttab
fi

if [ -f node-sources.list ]; then
	cp node-sources.list /etc/apt/sources.list
	sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/99mmdebstrap
fi
cd /
if [ "$1" = new ]; then
	rm -rf var/cache/dnf etc/apt/sources.list.d/0000* etc/ssh/ssh_host_* etc/munge/munge.key \
		etc/ssl/private/ssl-cert-snakeoil.key etc/ssl/certs/ssl-cert-snakeoil.pem
fi
rm -f .dockerenv etc/apt/apt.conf.d/99mmdebstrap etc/hostname etc/resolv.conf etc/machine-id \
	etc/nvme/hostid etc/nvme/hostnqn etc/hostid \
	var/lib/dbus/machine-id var/lib/systemd/random-seed var/lib/systemd/credential.secret
# Empty, not absent: systemd then makes one without starting its first-boot questions.
: >etc/machine-id

[ -f "/lib/modules/$3/modules.dep.bin" ] || depmod "$3"
if [ "$1" = new ] || [ -n "$is_imported" ]; then
	# It may be for one machine, or older than a driver. A diskless node would only hold it in memory.
	rm -f boot/initrd.img-* boot/initramfs-*.img boot/vmlinuz-0-rescue-*
	[ ! -d etc/initramfs-tools/conf.d ] || echo RESUME=none >etc/initramfs-tools/conf.d/resume
fi
[ "$2" != disk ] || make_bootable "$3"
echo $(($(du -sk /run/tree | cut -f 1) * 1024)) >usr/lib/provision/unpacked-size
