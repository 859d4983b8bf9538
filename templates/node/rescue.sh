# shellcheck shell=sh
# Runs in a rescue's image in place of `post`. Only the network, SSH and the console start.

units=/etc/systemd/system
cat >"$units/provision-rescue.target" <<'END'
[Unit]
Description=Rescue system of provision
Requires=basic.target
After=basic.target
Wants=systemd-networkd.service systemd-user-sessions.service ssh.service sshd.service getty.target
END
ln -sfn provision-rescue.target "$units/default.target"

# All of these would open a disk unasked: to mount it, assemble it, or trim it.
: >/etc/fstab
rm -f /etc/crypttab
mkdir -p "$units-generators" /etc/udev/rules.d
ln -sfn /dev/null "$units-generators/systemd-gpt-auto-generator"
for unit in timers.target lvm2-monitor.service multipathd.service multipathd.socket; do
	ln -sfn /dev/null "$units/$unit"
done
for rule in /usr/lib/udev/rules.d/*; do
	case ${rule##*/} in
	*md-raid* | *lvm* | *multipath* | *bcache*) ln -sfn /dev/null "/etc/udev/rules.d/${rule##*/}" ;;
	esac
done

echo "This is a rescue system in memory. No disk is mounted. Reboot to leave it." >/etc/motd
