# shellcheck shell=sh
# Finds the disks that may be erased, each from DISK_PATH, DISK_WWN, DISK_SERIAL and DISK_SIZE. For a
# RAID set, `name_member` sets those for each number in MEMBERS.

sys=/sys
dev=/dev
# Controllers announce their disks one by one, so the list must have been still for this long.
disk_quiet=10
# How long a disk that is absent may take to appear.
disk_patience=120

# Every disk that has a medium, by its kernel name.
all_disks() {
	for block in "$sys"/block/*; do
		case ${block##*/} in sr[0-9]* | fd[0-9]* | mmcblk*boot*) continue ;; esac
		[ -e "$block/device" ] || continue
		[ "$(cat "$block/size")" -gt 0 ] || continue
		# One path of a multipath NVMe disk.
		! grep -qs '^1$' "$block/hidden" || continue
		echo "${block##*/}"
	done
}

disk_bytes() {
	echo $(($(cat "$sys/block/$1/size") * 512))
}

# DISK KEY...: the values that udev has for these keys, one a line.
disk_properties() {
	properties=$(udevadm info --query=all --path="$sys/block/$1")
	shift
	for key; do
		printf '%s\n' "$properties" | sed -n "s/^E: $key=//p"
	done
}

# A BMC's virtual media is on USB.
disk_kind() {
	block=$sys/block/$1
	place=$(readlink -f "$block")
	case $place in
	*/usb[0-9]*/*) echo USB && return ;;
	*/session[0-9]*/* | */rport-*/* | */nvme-fabrics/* | */rbd[0-9]*) echo network && return ;;
	*/mmcblk[0-9]* | */pmem[0-9]*) echo removable && return ;;
	esac
	host=$(echo "$place" | sed -n 's|.*/\(host[0-9][0-9]*\)/.*|\1|p')
	if grep -qsE '^(tcp|rdma|fc|loop)$' "$block"/device/nvme*/transport ||
		grep -qs '^ib_srp$' "$sys/class/scsi_host/$host/proc_name"; then
		echo network
	elif grep -qs '^1$' "$block/removable"; then
		echo removable
	elif grep -qs '^1$' "$block/ro"; then
		echo read-only
	else
		echo local
	fi
}

# With the names by which the inventory can ask for it.
describe_disk() {
	link=$(disk_properties "$1" DEVLINKS | awk '{ for (i = 1; i <= NF; i++) print $i }' | grep /by-path/ | sort | head -n 1)
	wwn=$(disk_properties "$1" ID_WWN_WITH_EXTENSION ID_WWN | head -n 1)
	serial=$(disk_properties "$1" ID_SERIAL_SHORT ID_SERIAL | head -n 1)
	printf '%s (%s, %s MiB%s)' "$1" "$(disk_kind "$1")" $(($(disk_bytes "$1") / 1048576)) \
		"${link:+, $link}${wwn:+, wwn $wwn}${serial:+, serial $serial}"
}

describe_disks() {
	[ $# -gt 0 ] || printf none
	while [ $# -gt 0 ]; do
		describe_disk "$1"
		shift
		[ $# -eq 0 ] || printf '; '
	done
}

# TEXT: in any letter case. The grep of Debian's installer has no -x.
has_line() {
	line=$1 awk 'tolower($0) "" == tolower(ENVIRON["line"]) "" { found = 1 } END { exit !found }'
}

# A path, WWN or serial number names a disk of any kind. Anything vaguer finds only local disks.
disk_is_wanted() {
	if [ -n "$DISK_PATH" ]; then
		[ "$(readlink -f "$dev/${DISK_PATH#/dev/}")" = "$dev/$1" ] || return 1
	fi
	if [ -n "$DISK_WWN" ]; then
		disk_properties "$1" ID_WWN_WITH_EXTENSION ID_WWN | sed -e 's/^0x//' -e 's/^[a-z]*\.//' |
			has_line "$DISK_WWN" || return 1
	fi
	if [ -n "$DISK_SERIAL" ]; then
		disk_properties "$1" ID_SERIAL_SHORT ID_SCSI_SERIAL ID_SERIAL |
			has_line "$DISK_SERIAL" || return 1
	fi
	if [ -n "$DISK_SIZE" ]; then
		difference=$(($(disk_bytes "$1") - DISK_SIZE))
		[ "${difference#-}" -le $((DISK_SIZE / 50)) ] || return 1
	fi
	[ -n "$DISK_WWN$DISK_SERIAL" ] || path_is_stable || [ "$(disk_kind "$1")" = local ]
}

path_is_stable() {
	case $DISK_PATH in
	/dev/disk/by-diskseq/*) return 1 ;;
	/dev/disk/by-*) return 0 ;;
	*) return 1 ;;
	esac
}

# Sets $disks, and notes when that list last changed.
watch_disks() {
	disks=$(all_disks)
	if [ "$disks" != "${disks_before-unknown}" ]; then
		disks_before=$disks
		disks_since=$(seconds_up)
	fi
}

# Sets $disk to a kernel name such as sda, or fails.
# shellcheck disable=SC2086 # The lists are kernel names, split on purpose.
choose_disk() {
	search_since=$(seconds_up)
	while :; do
		watch_disks
		udevadm settle --timeout=60 || :
		wanted=
		for disk in $disks; do
			if disk_is_wanted "$disk"; then wanted="$wanted $disk"; fi
		done
		[ -z "$wanted" ] || [ $(($(seconds_up) - disks_since)) -lt "$disk_quiet" ] || break
		[ $(($(seconds_up) - search_since)) -lt "$disk_patience" ] || break
		sleep 1
	done

	named="$DISK_PATH${DISK_WWN:+ wwn $DISK_WWN}${DISK_SERIAL:+ serial $DISK_SERIAL}"
	named="$named${DISK_SIZE:+ size $((DISK_SIZE / 1048576)) MiB}"
	named=${named# }
	advice="set \`disk\` to a /dev/disk/by-path name, a wwn or a serial"
	set -- $disks
	if [ -n "$DISK_PATH" ] && ! path_is_stable && [ $# -gt 1 ]; then
		fail "$DISK_PATH can be another disk at each boot; $advice. Disks: $(describe_disks $disks)"
	fi
	set -- $wanted
	case $#-$named in
	1-*) disk=$1 ;;
	0-) fail "there is no local disk; attach one, or $advice. Other disks: $(describe_disks $disks)" ;;
	0-*) fail "the disk \`$named\` is absent, or is not a whole local disk. Disks: $(describe_disks $disks)" ;;
	*-) fail "there are $# local disks and none is named; $advice. Disks: $(describe_disks $wanted)" ;;
	*) fail "$# disks match \`$named\`; $advice. Disks: $(describe_disks $wanted)" ;;
	esac
}

# Sets $chosen to the kernel name of the disk, or to those of a RAID set's members.
# shellcheck disable=SC2086
choose_disks() {
	chosen=
	for member in ${MEMBERS:-only}; do
		[ "$member" = only ] || name_member "$member"
		choose_disk
		chosen=${chosen:+$chosen }$disk
	done
	refuse_same_disks $chosen
}

# DISK...: a disk with two cables has two kernel names, and one WWN and serial number.
refuse_same_disks() {
	while [ $# -gt 1 ]; do
		one=$1
		shift
		marks=$(disk_marks "$one")
		for other; do
			[ "$one" = "$other" ] || { [ -n "$marks" ] && [ "$marks" = "$(disk_marks "$other")" ]; } || continue
			fail "two \`members\` are the same disk: $(describe_disks "$one" "$other"). Nothing was erased"
		done
	done
}

disk_marks() {
	disk_properties "$1" ID_WWN_WITH_EXTENSION ID_WWN ID_SERIAL_SHORT ID_SERIAL
}
