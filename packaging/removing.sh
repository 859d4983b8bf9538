# shellcheck shell=sh
# Before a removal. The user, the inventory and the state folder stay: they hold the cluster's keys.
if [ -d /run/systemd/system ]; then
	systemctl stop provision.service || :
fi
systemctl --quiet disable provision.service || :
