# shellcheck shell=sh
# RAID sets and volume groups by Anaconda. AREAS has a line `ARRAY MIB|rest LEVEL|- VOLUMES-MIB` for each
# partition or array, and VOLUME_GROUPS the groups' names.
# shellcheck disable=SC2154 # sys, dev and chosen come from disk.sh.

# The most that blivet and mdadm take from each member for an array's own records.
RAID_OVERHEAD_MIB=132
ESP_MIB=600

# `ARRAY MIB|rest LEAST-MIB` for each partition of a disk.
member_sizes() {
	echo "$AREAS" | awk -v members="$(echo "${MEMBERS:-}" | wc -w)" -v overhead=$RAID_OVERHEAD_MIB 'NF {
		size = $2 == "rest" ? $4 : $2
		share = ($3 == "0" ? int((size + members - 1) / members) : size) + (members ? overhead : 0)
		printf "%s %s %d\n", $1, ($2 == "rest" ? $2 : sprintf("%d", share)), share
	}'
}

# DISK: Anaconda would find these faults only once the old arrays are gone.
check_member() {
	needed=$(member_sizes | awk -v "sum=${MEMBERS:+$ESP_MIB}" '{ sum += $3 } END { printf "%d", sum + 2 }')
	[ "$needed" -lt $(($(disk_bytes "$1") / 1048576)) ] ||
		fail "the partitions do not fit: they need $needed MiB, and $1 has $(($(disk_bytes "$1") / 1048576)) MiB. Nothing was erased"
}

# Anaconda stops at two groups of one name, even if one is on a disk that it must ignore.
# shellcheck disable=SC2086
check_groups() {
	for group in $VOLUME_GROUPS; do
		! groups_elsewhere $chosen | has_line "$group" ||
			fail "a disk that is not named has a volume group $group too; rename that with vgrename, or change \`lvm\`. Nothing was erased"
	done
}

# Adds the surveyed disk's old members and physical volumes to $WORK/leftovers.
note_leftovers() {
	awk '$2 == "linux_raid_member" || $2 == "LVM2_member" { print $1 }' "$WORK/survey" >>"$WORK/leftovers"
}

# Anaconda does not clear a disk that is a member as a whole, nor an array that reaches another disk.
clear_leftovers() {
	while read -r place; do
		stop_holders "$place"
		wipefs --all --force "$dev/$(device_name "$place")"
	done <"$WORK/leftovers"
}

# DISK...: each gets what the firmware boots from, which `reqpart` would give only to the first.
print_members() {
	number=0 esp_members=''
	for member_disk; do
		number=$((number + 1))
		if [ -d "$sys/firmware/efi" ]; then
			echo "part raid.esp.$number --ondisk=$member_disk --size=$ESP_MIB"
			esp_members="$esp_members raid.esp.$number"
		else
			# The name only tells them apart, since a kickstart may not repeat one.
			echo "part biosboot.$number --fstype=biosboot --ondisk=$member_disk --size=1"
		fi
		member_sizes | while read -r array size _; do
			[ "$size" != rest ] || size='1 --grow'
			echo "part raid.$array.$number --ondisk=$member_disk --size=$size"
		done
	done
	[ -z "$esp_members" ] ||
		echo "raid /boot/efi --level=1 --device=esp --fstype=efi --fsoptions=umask=0077,shortname=winnt$esp_members"
}
