# shellcheck shell=sh
# Runs in a rescue's image in place of `post`. Only the network, SSH and the console start.

units=/etc/systemd/system
network=systemd-networkd.service
for file in /etc/NetworkManager/system-connections/provision-*; do
	[ ! -e "$file" ] || network=NetworkManager.service
done
cat >"$units/provision-rescue.target" <<END
[Unit]
Description=Rescue system of provision
Requires=basic.target
After=basic.target
Wants=$network systemd-user-sessions.service ssh.service sshd.service getty.target
END
ln -sfn provision-rescue.target "$units/default.target"

# All of these would open a disk unasked: to mount it, assemble it, or trim it.
: >/etc/fstab
rm -rf /etc/crypttab "$units"/local-fs.target.* "$units"/swap.target.*
mkdir -p "$units-generators" /etc/udev/rules.d
for generator in systemd-gpt-auto-generator lvm2-activation-generator; do
	ln -sfn /dev/null "$units-generators/$generator"
done
for unit in timers.target lvm2-monitor.service dmraid-activation.service multipathd.service multipathd.socket; do
	ln -sfn /dev/null "$units/$unit"
done
# The rules that only name an array or a volume stay, for those that the admin starts.
for rule in /usr/lib/udev/rules.d/*; do
	case ${rule##*/} in
	*md-raid-assembly* | *md-incremental* | 69-*lvm* | *multipath* | *bcache*)
		ln -sfn /dev/null "/etc/udev/rules.d/${rule##*/}"
		;;
	esac
done

# The image may be another node's, with accounts and keys of its own. The admins' are written next.
rm -f /root/.ssh/authorized_keys
others=$(cat /etc/ssh/sshd_config 2>/dev/null) || :
printf '%s\n' 'AllowUsers root' 'PermitRootLogin prohibit-password' 'AuthenticationMethods publickey' \
	'AuthorizedKeysFile /root/.ssh/authorized_keys' 'AuthorizedKeysCommand none' 'TrustedUserCAKeys none' \
	"$others" >/etc/ssh/sshd_config

{
	echo "This is a rescue system in memory. No disk is mounted. Reboot to leave it."
	! command -v mdadm >/dev/null || echo "To assemble its RAID sets: mdadm --assemble --scan"
	! command -v vgchange >/dev/null || echo "To start its logical volumes: vgchange --activate y"
} >/etc/motd
