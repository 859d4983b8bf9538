#!/bin/sh
# Runs in the tree. Adds our files, and removes all that belongs to the head or to one machine.
# With the argument `new`, the tree's keys were made a moment ago by its packages, and go too.
set -eu

cd /run/provision
mkdir -p /usr/lib/provision /usr/lib/systemd/system/slurmd.service.d
install -m 0755 node/agent /usr/lib/provision/
install -m 0644 node/http.sh /usr/lib/provision/
install -m 0644 node/*.service /usr/lib/systemd/system/
install -m 0644 node/slurmd.conf /usr/lib/systemd/system/slurmd.service.d/provision.conf
systemctl --root=/ --quiet enable systemd-networkd.service provision-hello.service \
	provision-report.service provision-agent.service
# It would take the netboot's `ip=` argument for a second network configuration.
systemctl --root=/ --quiet mask systemd-network-generator.service
# A node changes when its admin says so, not in the middle of a job.
systemctl --root=/ --quiet mask apt-daily.timer apt-daily-upgrade.timer dnf-makecache.timer

if [ -f node-sources.list ]; then
	cp node-sources.list /etc/apt/sources.list
	sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/99mmdebstrap
fi
cd /
if [ "${1-}" = new ]; then
	rm -rf var/cache/dnf etc/apt/sources.list.d/0000* etc/ssh/ssh_host_* etc/munge/munge.key \
		etc/ssl/private/ssl-cert-snakeoil.key etc/ssl/certs/ssl-cert-snakeoil.pem
fi
rm -f .dockerenv etc/apt/apt.conf.d/99mmdebstrap etc/hostname etc/resolv.conf etc/machine-id \
	etc/nvme/hostid etc/nvme/hostnqn etc/hostid \
	var/lib/dbus/machine-id var/lib/systemd/random-seed var/lib/systemd/credential.secret
# Empty, not absent: systemd then makes one without starting its first-boot questions.
: >etc/machine-id
echo $(($(du -sk /run/tree | cut -f 1) * 1024)) >usr/lib/provision/unpacked-size
