# shellcheck shell=sh
# What is particular to Ubuntu's installer.
# shellcheck disable=SC2154 # sys comes from disk.sh.

ROOT=/target

# It keeps nothing.
inspect_disk() { :; }

# It has no remote log of its own.
prepare_installer() {
	[ -n "$SYSLOG_PORT" ] || return 0
	systemd-run --quiet --unit=provision-log sh -c \
		"journalctl --follow --lines=200 | logger --udp --rfc3164 --server $SYSLOG_SERVER --port $SYSLOG_PORT" || :
}

# The installer reads the file again after its early commands.
use_disk() {
	if [ -d "$sys/firmware/efi" ]; then uefi=true bios=false; else uefi=false bios=true; fi
	sed -i -e "s|/dev/CHOSEN-DISK|/dev/$1|" -e "s/BOOTED-BY-UEFI/$uefi/" -e "s/BOOTED-BY-BIOS/$bios/" /autoinstall.yaml
}

# shellcheck disable=SC2086 # The list is package names, split on purpose.
adapt_system() {
	in_system systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer
	# apt refuses an archive that is listed twice with different options.
	[ ! -s "$ROOT/etc/apt/sources.list.d/provision.list" ] || rm -f "$ROOT/etc/apt/sources.list.d/ubuntu.sources"
	if [ -n "$PACKAGES" ]; then
		step "installing the profile's packages"
		in_system apt-get -q update
		in_system apt-get -qy install $PACKAGES
	fi
	[ -z "$KERNEL_ARGS" ] || in_system update-grub
}
