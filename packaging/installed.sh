# shellcheck shell=sh
# After an install or an upgrade. It starts nothing: a DHCP server must not appear unasked.
systemd-sysusers provision.conf
mkdir -p /var/lib/provision
# It is new, or from a daemon that ran as root. Any other owner is the admin's choice.
if [ "$(stat -L -c %u /var/lib/provision)" = 0 ]; then
	chown -hR provision:provision /var/lib/provision/
	chmod 750 /var/lib/provision
fi
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl try-restart provision.service || :
fi
