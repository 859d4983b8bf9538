# shellcheck shell=sh
# A file is shown to the program that will read it, before it takes the old one's place.
# shellcheck disable=SC2154 # kind, path and beside come from files.sh, and state from common.sh.

validate() {
	case $kind:$path in
	link:* | original:*) return 0 ;;
	*:/etc/ssh/sshd_config | *:/etc/ssh/sshd_config.d/*.conf) reader=sshd ;;
	*:/etc/sudoers | *:/etc/sudoers.d/*) reader=visudo ;;
	*:/etc/sssd/sssd.conf) reader=sssctl ;;
	*:/etc/chrony.conf | *:/etc/chrony/chrony.conf | *:/etc/chrony/conf.d/*.conf) reader=chronyd ;;
	*:/etc/nftables.conf | *:/etc/sysconfig/nftables.conf) reader=nft ;;
	whole:/etc/fstab | copy:/etc/fstab | base64:/etc/fstab) reader=findmnt ;;
	*:/etc/profile | *:/etc/profile.d/*.sh) reader=bash ;;
	*) return 0 ;;
	esac
	command -v "$reader" >/dev/null || return 0
	complaint=$("ask_$reader" "$beside" 2>&1) && return
	passes_as_it_is || return 0
	if [ "$kind" = base64 ]; then
		echo "$reader refuses it, in words that may quote the secret"
	else
		printf '%s refuses it: %s\n' "$reader" "$(printf '%s\n' "$complaint" | tr -d '\r' |
			sed -e "s|$beside|$path|g" -e "s|$state/sshd/|/etc/ssh/|g" | awk 'NF && ++seen <= 2 { printf "%s%s", gap, $0; gap = " " }')"
	fi
	return 1
}

# A program that refuses the old file too may be too old to check one, or lack something else.
passes_as_it_is() {
	cp -p "$beside" "$beside.old" && { [ ! -f "$path" ] || cat "$path"; } >"$beside.old" &&
		"ask_$reader" "$beside.old" >/dev/null 2>&1
	set -- $?
	rm -f "$beside.old"
	return "$1"
}

# An addition is checked among the others, in a copy of their folder.
ask_sshd() {
	if [ "$path" != /etc/ssh/sshd_config ]; then
		rm -rf "$state/sshd" && mkdir "$state/sshd" && cp -RL /etc/ssh/sshd_config.d "$state/sshd" &&
			cp "$1" "$state/sshd/${path#/etc/ssh/}" &&
			sed "s|/etc/ssh/sshd_config\.d/|$state/sshd/sshd_config.d/|" /etc/ssh/sshd_config >"$state/sshd/sshd_config" || return
		set -- "$state/sshd/sshd_config"
	fi
	[ ! -d /run ] || mkdir -p /run/sshd
	said=$(limited "$(command -v sshd)" -t -f "$1" 2>&1) && return
	# An install brings the keys last.
	case $stage:$said in live:*) ;; *'no hostkeys available'*) return 0 ;; esac
	printf '%s\n' "$said"
	return 1
}

ask_visudo() {
	limited visudo -c -f "$1"
}

# It also refuses options that sssd would pass over, so it is asked only where a file is at stake.
ask_sssctl() {
	[ -f "$path" ] || return 0
	limited sssctl config-check -c "$1"
}

ask_chronyd() {
	limited chronyd -p -f "$1" >/dev/null
}

# An install lacks the node's interfaces, modules and users, and perhaps a file to include.
ask_nft() {
	said=$(LC_ALL=C limited nft -c -f "$1" 2>&1) && return
	case $stage:$said in live:*) ;; *'File not found'*) return 0 ;; *'syntax error'*) ;; *) return 0 ;; esac
	printf '%s\n' "$said"
	return 1
}

# Of its findings, those that stop a boot. systemd makes a mount point that is missing.
ask_findmnt() {
	awk '$4 ~ /nofail|noauto|_netdev/ { $0 = "" } 1' "$1" >"$state/fstab" || return
	findings='parse error at'
	# An install starts no RAID set or volume, and a diskless boot has not yet looked for disks.
	! is_live || findings="$findings|required source|unreachable source: /dev/"
	! LC_ALL=C limited findmnt --verify --tab-file "$state/fstab" 2>&1 | grep -E "$findings"
}

ask_bash() {
	bash -O extglob -n "$1"
}
