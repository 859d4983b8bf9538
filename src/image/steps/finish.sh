#!/bin/sh
# Adds our files to ./tree, and removes all that belongs to the head or to one machine.
set -eu

install -D -m 0755 node/agent tree/usr/lib/provision/agent
install -m 0644 node/http.sh tree/usr/lib/provision/
install -m 0644 node/*.service tree/usr/lib/systemd/system/
install -D -m 0644 node/slurmd.conf tree/usr/lib/systemd/system/slurmd.service.d/provision.conf
chroot tree systemctl --quiet enable systemd-networkd.service provision-hello.service \
	provision-report.service provision-agent.service provision-host-keys.service
# It would take the netboot's `ip=` argument for a second network configuration.
chroot tree systemctl --quiet mask systemd-network-generator.service
# A node changes when its admin says so, not in the middle of a job.
chroot tree systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer

cp node-sources.list tree/etc/apt/sources.list
sed -i /force-unsafe-io/d tree/etc/dpkg/dpkg.cfg.d/99mmdebstrap
cd tree
rm -f etc/apt/apt.conf.d/99mmdebstrap etc/apt/sources.list.d/0000* etc/hostname etc/resolv.conf \
	etc/ssh/ssh_host_* etc/munge/munge.key etc/ssl/private/ssl-cert-snakeoil.key \
	etc/ssl/certs/ssl-cert-snakeoil.pem etc/nvme/hostid etc/nvme/hostnqn etc/hostid \
	var/lib/dbus/machine-id var/lib/systemd/random-seed var/lib/systemd/credential.secret
# Empty, not absent: systemd then makes one without starting its first-boot questions.
: >etc/machine-id
du -s --block-size=1 . | cut -f 1 >usr/lib/provision/unpacked-size
