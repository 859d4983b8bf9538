# shellcheck shell=sh
# Arrays and volume groups that earlier systems left, on the chosen disks and on others.

# DISK: it and its partitions, by their kernel names.
disk_places() {
	echo "$1"
	for place in "/sys/block/$1"/*/partition; do
		[ ! -e "$place" ] || basename "${place%/partition}"
	done
}

# PLACE...: stops every array and volume that is on them, the uppermost first.
stop_holders() (
	for place; do
		for holder in "/sys/class/block/$place/holders"/*; do
			[ -e "$holder" ] || continue
			holder=${holder##*/}
			# shellcheck disable=SC2046
			stop_holders $(disk_places "$holder") || exit
			case $holder in
			md*) MDADM_NO_UDEV=1 mdadm --quiet --stop "/dev/$holder" ;;
			*) dmsetup remove --noudevsync --retry "$(cat "/sys/block/$holder/dm/name")" ;;
			esac </dev/null || exit
		done
	done
)

# DEVICE: the name of the volume group on it, also inside an array that is not running. LVM keeps
# each version of its records as text, within the first MiB.
group_on() {
	case $(blkid -p -s TYPE -o value "$1" 2>/dev/null) in
	LVM2_member) data_sector=0 ;;
	linux_raid_member) data_sector=$(mdadm --examine "$1" | awk '/Data Offset/ { print $4 }') ;;
	*) return 0 ;;
	esac
	dd "if=$1" bs=512 "skip=${data_sector:-0}" count=2048 2>/dev/null | LC_ALL=C tr -c ' -~' '\n' |
		awk '$2 == "{" { name = $1 } $1 == "seqno" && $3 + 0 > newest { newest = $3 + 0; group = name }
			END { if (newest) print group }'
}

# DISK...: the groups on all other disks, one a line. It only reads.
groups_elsewhere() {
	for other in $(all_disks); do
		case " $* " in *" $other "*) continue ;; esac
		for place in $(disk_places "$other"); do group_on "/dev/$place"; done
	done
}
