# shellcheck shell=sh
# RAID arrays. The one over partition N of each member is /dev/mdN until the next boot.
# shellcheck disable=SC2154 # mib comes from layout.sh.

# What each member gives to its array's own records.
raid_overhead_mib=4

# No udev rule of mdadm's runs here, so it must make its own device files.
run_mdadm() {
	MDADM_NO_UDEV=1 mdadm "$@" </dev/null
}

# LEVEL BYTES MEMBERS: the size of each member's partition.
member_bytes() {
	[ "$1" = 0 ] || set -- "$1" "$2" 1
	echo $((((($2 / mib + $3 - 1) / $3) + raid_overhead_mib) * mib))
}

# LEVEL BYTES MEMBERS: the size of an array over such partitions.
array_bytes() {
	[ "$1" = 0 ] || set -- "$1" "$2" 1
	echo $((($2 - raid_overhead_mib * mib) * $3))
}

# NUMBER LEVEL NAME PARTITION...: with the home host `any`, it is assembled under every host name.
make_array() {
	array=md$1 array_options="--level=$2 --name=$3"
	case $2-$3 in
	# With its records at the end, firmware takes each half for a plain partition.
	1-esp) array_options="$array_options --metadata=1.0" ;;
	1-*) array_options="$array_options --metadata=1.2 --data-offset=${raid_overhead_mib}M --bitmap=internal" ;;
	*) array_options="$array_options --metadata=1.2 --data-offset=${raid_overhead_mib}M" ;;
	esac
	shift 3
	# shellcheck disable=SC2086
	run_mdadm --create "/dev/$array" --quiet --run --homehost=any $array_options --raid-devices=$# "$@"
	limit_resync "$array" 1000
	# An old array in the same place shows through.
	wipefs --quiet --all --force "/dev/$array"
}

# ARRAY KIB-A-SECOND|system: what is written goes to every member anyway, so the first resync can wait.
limit_resync() {
	[ ! -e "/sys/block/$1/md/sync_speed_max" ] || echo "$2" >"/sys/block/$1/md/sync_speed_max"
}

# NUMBER PARTITION...: also if it is degraded.
start_array() {
	array=md$1
	shift
	# mdadm gives up on all if one has no records, as a new or dying disk.
	readable=$(for partition; do ! run_mdadm --examine "$partition" >/dev/null 2>&1 || echo "$partition"; done)
	# shellcheck disable=SC2086
	run_mdadm --assemble "/dev/$array" --run $readable ||
		fail "the array of $* does not start; if one of its disks came from another node, clear that with wipefs"
}

# DEVICE
array_uuid() {
	run_mdadm --detail --export "$1" | sed -n 's/^MD_UUID=//p'
}

# Tells the system below $ROOT of its arrays. The image's list is of the machine that built it.
describe_arrays() {
	file=$ROOT/etc/mdadm.conf
	[ ! -d "$ROOT/etc/mdadm" ] || file=$ROOT/etc/mdadm/mdadm.conf
	: >>"$file"
	sed -i '/^ARRAY/d' "$file"
	grep -q '^MAILADDR' "$file" || echo 'MAILADDR root' >>"$file"
	while read -r number _ _ _ _ _ _ _ level name; do
		[ -z "$level" ] || echo "ARRAY /dev/md/$name UUID=$(array_uuid "/dev/md$number")"
	done <"$WORK/plan" >>"$file"
}
