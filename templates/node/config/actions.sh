# shellcheck shell=sh
# What a changed file needs, and services and mounts.
# shellcheck disable=SC2154 # state, absent and reboot_file come from common.sh.

# PREFIX...: runs the queued actions that start so, in that order. One that fails stays queued.
run_actions() {
	[ -s "$state/pending" ] || return 0
	queued=$(cat "$state/pending")
	for prefix; do
		for action in $queued; do
			case $action in "$prefix"*) ;; *) continue ;; esac
			"run_${action%%:*}" "${action#*:}" || continue
			grep -vxF "$action" "$state/pending" >"$state/pending.new"
			[ $? -gt 1 ] || mv -f "$state/pending.new" "$state/pending"
		done
	done
}

run_units() {
	attempt "reload systemd" limited systemctl daemon-reload
}

# Debian's packages enter themselves in NSS and PAM. Red Hat's leave that to a tool.
run_accounts() {
	for package in $NEEDED_PACKAGES; do ! is_among "$package" "$absent" || return 1; done
	# shellcheck disable=SC2086
	[ -z "$ACCOUNTS_COMMAND" ] || attempt "set up NSS and PAM" limited $ACCOUNTS_COMMAND || return
	allow_nfs_homes
}

# Without this, SELinux keeps sshd from the keys in a home on NFS. It takes seconds, so is done once.
allow_nfs_homes() {
	[ ! -f "$state/nfs-homes" ] && command -v setsebool >/dev/null || return 0
	if is_live; then
		selinuxenabled 2>/dev/null || return 0
	else
		grep -qsE '^SELINUX=(enforcing|permissive)' /etc/selinux/config || return 0
	fi
	! limited setsebool -P use_nfs_home_dirs 1 >/dev/null 2>&1 || : >"$state/nfs-homes"
}

run_modules() {
	before=$failures
	for module in $MODULES; do attempt "load $module" limited modprobe "$module"; done
	[ "$before" = "$failures" ]
}

run_sysctls() {
	before=$failures
	while read -r setting; do
		[ -z "$setting" ] || attempt "set ${setting%%=*}" set_sysctl "$setting"
	done <<END
$SYSCTLS
END
	[ "$before" = "$failures" ]
}

# KEY=VALUE. Not every image has sysctl. A key that starts with slashes is a path already.
set_sysctl() {
	if command -v sysctl >/dev/null; then
		sysctl -q -w "$1"
		return
	fi
	key=${1%%=*}
	case ${key%%.*} in */*) ;; *) key=$(echo "$key" | tr ./ /.) ;; esac
	printf '%s\n' "${1#*=}" >"/proc/sys/$key"
}

# A reload would take along the changes that are meant to wait, and might cut the node off.
run_link() {
	! grep -qsx network "$reboot_file" || return 0
	case $NETWORK_TOOL in
	networkd) attempt "bring up $1" limited networkctl reload ;;
	manager) attempt "bring up $1" limited nmcli connection reload ;;
	ifcfg)
		if [ -f "/etc/sysconfig/network-scripts/ifcfg-$1" ]; then
			attempt "bring up $1" limited ifup "$1"
		else
			ip address flush dev "$1" >/dev/null 2>&1 || :
		fi
		;;
	esac
}

run_loader() {
	if [ -x /usr/lib/provision/update-boot-menu ]; then
		attempt "update the boot loader" limited /usr/lib/provision/update-boot-menu
	elif [ ! -f /etc/provision/kernel-args ]; then
		attempt "update the boot loader" write_grub_menu
	elif command -v grubby >/dev/null; then
		edit_boot_entries
	else
		attempt "update the boot loader" hand_arguments_to_grub
	fi
}

write_grub_menu() {
	if command -v update-grub >/dev/null; then
		limited update-grub
	elif ! command -v grub2-mkconfig >/dev/null; then
		limited grub-mkconfig -o /boot/grub/grub.cfg
	elif grub2-mkconfig --help | grep -q -e --update-bls-cmdline; then
		limited grub2-mkconfig --update-bls-cmdline -o /boot/grub2/grub.cfg
	else
		limited grub2-mkconfig -o /boot/grub2/grub.cfg
	fi
}

# For a GRUB that reads no file of ours: its own defaults get them, in place of the old ones.
hand_arguments_to_grub() {
	# shellcheck disable=SC1091 # It is the node's.
	now=$(set +u && { [ ! -f /etc/default/grub ] || . /etc/default/grub; } && printf %s "$GRUB_CMDLINE_LINUX") || return
	old=$(escape_for_grub <"$state/kernel-args") new=$(printf '%s\n' "$KERNEL_ARGS" | escape_for_grub) kept=''
	set -f
	for word in $now; do
		is_among "$word" "$old $new $(cat "$state/kernel-args")" || kept="$kept$word "
	done
	set +f
	{
		[ ! -f /etc/default/grub ] || sed '/^GRUB_CMDLINE_LINUX=/d' /etc/default/grub
		printf "GRUB_CMDLINE_LINUX='%s'\n" "$(printf %s "$kept$new" | sed "s/'/'\\\\''/g")"
	} >/etc/default/grub.new && mv -f /etc/default/grub.new /etc/default/grub || return
	write_grub_menu && printf '%s\n' "$KERNEL_ARGS" >"$state/kernel-args"
}

escape_for_grub() {
	sed 's/[][;&|<>$#{}*?\\]/\\&/g'
}

edit_boot_entries() {
	read -r old_arguments <"$state/kernel-args"
	# Apart, since grubby drops an argument that it is told both to remove and to add.
	[ -z "$old_arguments" ] || attempt "update the boot loader" grubby --update-kernel=ALL "--remove-args=$old_arguments" || return
	[ -z "$KERNEL_ARGS" ] || attempt "update the boot loader" grubby --update-kernel=ALL "--args=$KERNEL_ARGS" || return
	printf '%s\n' "$KERNEL_ARGS" >"$state/kernel-args"
}

# One that is stopped stays so, and reads the file when it starts.
run_restart() {
	if has_systemd; then
		systemctl --quiet is-active "$1" || systemctl --quiet is-failed "$1" || return 0
	else
		limited service "$1" status >/dev/null 2>&1 || grep -qs ' on$' "$state/services/$1" || return 0
	fi
	if ! has_last_good "restart:$1" || ! is_running "$1"; then
		control restart "$1"
	elif ! restart_for_good "$1"; then
		put_back "restart:$1" "$1 did not come back"
		! grep -qx units "$state/pending" || run_units
		# It may have failed too often for systemd to try again.
		! has_systemd || systemctl reset-failed "$1" >/dev/null 2>&1
		control restart "$1"
	fi
}

# A service can count as started before it has read its files.
restart_for_good() {
	control restart "$1" || return
	sleep 2
	is_running "$1" || failed "$1 stopped right after its restart"
}

# VERB SERVICE
control() {
	case $INIT-$1 in
	# At boot the job daemon waits for the report that this is part of.
	systemd-start)
		if [ "$2" = "${JOB_DAEMON:-}" ]; then waiting=--no-block; else waiting=''; fi
		attempt "$1 $2" limited systemctl ${waiting:+"$waiting"} "$1" "$2"
		;;
	systemd-enable | systemd-disable) attempt "$1 $2" systemctl --quiet "$1" "$2" ;;
	systemd-*) attempt "$1 $2" limited systemctl "$1" "$2" ;;
	*-enable) attempt "$1 $2" chkconfig "$2" on ;;
	*-disable) attempt "$1 $2" chkconfig "$2" off ;;
	*) attempt "$1 $2" limited service "$2" "$1" ;;
	esac
}

is_enabled() {
	if has_systemd; then systemctl --quiet is-enabled "$1"; else chkconfig "$1"; fi >/dev/null 2>&1
}

is_running() {
	if has_systemd; then systemctl --quiet is-active "$1"; else limited service "$1" status; fi >/dev/null 2>&1
}

# SERVICE on|off
switch_service() {
	if [ "$2" = on ]; then
		control enable "$1" && { ! is_live || is_running "$1" || control start "$1"; }
	else
		{ ! is_enabled "$1" || control disable "$1"; } && { ! is_live || ! is_running "$1" || control stop "$1"; }
	fi
}

has_unit() {
	for units in /etc /usr/lib /usr/local/lib /lib; do
		[ ! -f "$units/systemd/system/$1.service" ] || return 0
	done
	return 1
}

# SERVICE on|off [PACKAGE|+unit]: the last is what it cannot do without. $state/services/SERVICE says
# how we found it, and what we made it.
manage_service() {
	[ "${3:-}" != +unit ] || has_unit "$1" || return 0
	! is_among "${3:--}" "$absent" || return 0
	made=''
	if [ -s "$state/services/$1" ]; then
		read -r found made <"$state/services/$1"
	else
		if is_enabled "$1"; then found=on; else found=off; fi
		echo "$found" >"$state/services/$1"
	fi
	[ "$made" = "$2" ] || { switch_service "$1" "$2" && echo "$found $2" >"$state/services/$1"; }
}

restore_undeclared_services() {
	for record in "$state"/services/*; do
		if [ ! -f "$record" ] || is_among "${record##*/}" "$SERVICE_NAMES"; then continue; fi
		read -r found made <"$record"
		if [ "$found" = "$made" ] || switch_service "${record##*/}" "$found"; then rm -f "$record"; fi
	done
}

is_mounted() {
	awk -v point="$(limited readlink -m "$1")" '$2 == point { found = 1 } END { exit !found }' /proc/mounts
}

# With `nofail`, mount says nothing of a device that is absent.
mount_now() {
	limited mount "$1" || return
	is_mounted "$1" || { echo "its device is absent" && return 1; }
}

# $MOUNTS has our lines of fstab, parents first. Nothing that is in use is taken away.
settle_mounts() {
	if is_live && [ -s "$state/mounts" ]; then
		LC_ALL=C sort -r -k 2,2 "$state/mounts" >"$state/old-mounts"
		while read -r source point rest <&4; do
			case $newline$MOUNTS in *"$newline$source $point $rest$newline"*) continue ;; esac
			! is_mounted "$point" || limited umount "$point" >/dev/null 2>&1 || wants_reboot "$point"
		done 4<"$state/old-mounts"
	fi
	printf %s "$MOUNTS" >"$state/mounts"
	! grep -qE '^[^ ]+ [^ ]+ nfs4? ' "$state/mounts" || allow_nfs_homes
	while read -r _ point _ options _ <&4; do
		if is_live && is_mounted "$point"; then continue; fi
		if is_live && grep -qF " $point/" /proc/mounts; then
			# It would hide what is mounted below it.
			wants_reboot "$point"
			continue
		fi
		[ -d "$point" ] || attempt "make $point" mkdir -p "$point" || continue
		case ,$options, in *,noauto,*) continue ;; esac
		! is_live || attempt "mount $point" mount_now "$point"
	done 4<"$state/mounts"
}

# The kernel keeps a value, and GRUB's tool an argument, after it has left the inventory.
note_kernel_settings() {
	if is_live && [ -f "$state/sysctls" ]; then
		while IFS='=' read -r key _; do
			case $newline$SYSCTLS in *"$newline$key="*) ;; *) wants_reboot sysctls ;; esac
		done <"$state/sysctls"
	fi
	printf %s "$SYSCTLS" >"$state/sysctls"
	if ! is_live || [ ! -f "$state/kernel-args" ]; then printf '%s\n' "$KERNEL_ARGS" >"$state/kernel-args"; fi
}
