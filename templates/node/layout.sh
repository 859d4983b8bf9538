# shellcheck shell=sh
# Partitions and file systems, alike on each disk. PARTITIONS has a line
# `MOUNT BYTES|rest FILESYSTEM keep|erase [RAID-LEVEL ARRAY]` for each. That of a volume group has its
# name for a mount, and `lvm` for a file system.
#
# The plan, $WORK/plan, has a line
# `NUMBER START SECTORS FILESYSTEM NAME MOUNT new|kept UUID [RAID-LEVEL ARRAY]` for each.

# {% include "node/raid.sh" %}
# {% include "node/lvm.sh" %}
# {% include "node/leftovers.sh" %}

mib=1048576

# DEVICE NUMBER
partition_device() {
	case $1 in
	*[0-9]) echo "$1p$2" ;;
	*) echo "$1$2" ;;
	esac
}

# Leaves `NAME START SECTORS UUID` in $WORK/existing for each partition that we made.
read_partitions() {
	: >"$WORK/existing"
	head -c "$mib" "$1" >/dev/null || fail "cannot read $1"
	[ "$(blkid -p -s PTTYPE -o value "$1")" = gpt ] || return 0
	partx --noheadings --raw --output NAME,START,SECTORS,UUID "$1" >"$WORK/table"
	grep -E '^(keep|erase):' "$WORK/table" >"$WORK/existing" || :
}

# DEVICE: for keep.sh.
survey_disk() {
	: >"$WORK/survey"
	survey "${1##*/}" - "$1"
	partx --noheadings --raw --output NR,START,SECTORS,NAME "$1" 2>/dev/null | while read -r number start sectors name; do
		survey "$(partition_device "${1##*/}" "$number")" "$name" -O $((start * 512)) -S $((sectors * 512)) "$1"
	done
}

# MOUNT
how_to_mark() {
	echo "give that partition the GPT name keep:$(partition_label "$1")"
}

# DEVICE...: sets $sector, $end and $members for the smallest, or fails.
survey_disks() {
	members=$# sector=$(blockdev --getss "$1") end=
	for surveyed; do
		read_partitions "$surveyed"
		survey_disk "$surveyed"
		guard_kept_data
		[ "$(blockdev --getss "$surveyed")" -eq "$sector" ] ||
			fail "$1 and $surveyed have sectors of different sizes, so they cannot be in one RAID set. Nothing was erased"
		# The last MiB holds the second copy of the partition table.
		own_end=$((($(blockdev --getsize64 "$surveyed") / mib - 1) * mib))
		[ "${end:-$own_end}" -lt "$own_end" ] || end=$own_end
	done
}

# DEVICES ROOT-BYTES: writes the plan, or fails. Touches nothing. Positions are in bytes until written.
plan_layout() {
	# shellcheck disable=SC2086
	survey_disks $1
	number=0 next=$mib system_bytes=0 largest_bytes=0
	: >"$WORK/plan"
	if [ -n "${LOCAL_MARK:-}" ]; then
		add_to_plan "$mib" none unformatted - new -
	else
		add_to_plan "$mib" none bios-boot - new -
		add_to_plan $((256 * mib)) vfat esp /boot/efi new "-${MEMBERS:+ 1 esp}"
	fi
	while read -r mount bytes filesystem keep level array; do
		[ -n "$mount" ] || continue
		label=$(partition_label "$mount")
		[ "$bytes" = rest ] || bytes=$(((bytes + mib - 1) / mib * mib))
		old=$(awk -v label="$label" '$1 == "keep:" label || $1 == "erase:" label' "$WORK/existing")
		if [ "$keep" = keep ] && [ "$mount" != swap ] && [ -n "$old" ]; then
			# shellcheck disable=SC2086
			plan_kept $1 $old
			continue
		fi
		if [ "$keep" = keep ] && [ -n "$(marked_as "$mount")" ]; then
			cannot_keep "$mount" "a kickstart made it, and only a kickstart can keep it"
		fi
		plan_new
	done <<END
$PARTITIONS
END
	[ "$number" -le 128 ] || fail "a disk has room for 128 partitions, and this layout needs $number. Nothing was erased"
	# A quarter more, for the file system's own tables and for logs.
	[ "$system_bytes" -ge $(($2 + $2 / 4)) ] ||
		fail "the image needs $((($2 + $2 / 4) / mib)) MiB, and / would have $((system_bytes / mib)) MiB. Nothing was erased"
}

plan_new() {
	if [ "$bytes" = rest ]; then
		taken=$((end - next)) bytes=$((end - next))
		[ -z "$level" ] || bytes=$(array_bytes "$level" "$taken" "$members")
	else
		taken=$bytes
		[ -z "$level" ] || taken=$(member_bytes "$level" "$bytes" "$members")
	fi
	[ $((next + taken)) -le "$end" ] ||
		fail "the partitions do not fit: $mount starts at $((next / mib)) MiB of $((end / mib)) MiB, and needs $((taken / mib)) MiB. Nothing was erased"
	if [ "$filesystem" = lvm ]; then
		plan_group "$mount" "$bytes"
		# No mark of keep.sh's, since a volume in it may be what a later install is to keep.
		keep=lvm
	else
		plan_filesystem "$mount" "$bytes" "$filesystem"
	fi
	add_to_plan "$taken" "$filesystem" "$keep:$label" "$mount" new "-${level:+ $level $array}"
}

# MOUNT BYTES FILESYSTEM
plan_filesystem() {
	smallest=$((16 * mib))
	[ "$3" != xfs ] || smallest=$((300 * mib))
	[ "$2" -ge "$smallest" ] ||
		fail "the partitions do not fit: $1 would have $(($2 / mib)) MiB, and needs at least $((smallest / mib)) MiB. Nothing was erased"
	case $1 in / | /usr) system_bytes=$((system_bytes + $2)) ;; esac
	# For staging.sh. What an interrupted install left on one to keep would stay there.
	# shellcheck disable=SC2034
	[ "$3" = swap ] || [ "${keep:-}" = keep ] || [ "$2" -le "$largest_bytes" ] || largest_bytes=$2 largest_mount=$1
}

# DEVICE NAME START SECTORS UUID, where partx counts in 512 bytes whatever the disk's sectors.
plan_kept() {
	old_start=$(($3 * 512)) old_bytes=$(($4 * 512))
	[ "$next" -le "$old_start" ] ||
		cannot_keep "$mount" "it starts at $((old_start / mib)) MiB, and the partitions before it would end at $((next / mib)) MiB"
	[ "$bytes" = rest ] || [ "$bytes" -eq "$old_bytes" ] ||
		cannot_keep "$mount" "it has $((old_bytes / mib)) MiB, not $((bytes / mib)) MiB"
	found=$(blkid -p -O "$old_start" -S "$old_bytes" -s TYPE -o value "$1") || :
	[ "$found" = "$filesystem" ] ||
		cannot_keep "$mount" "it holds ${found:-no readable file system}, not $filesystem"
	next=$old_start
	add_to_plan "$old_bytes" "$filesystem" "keep:$label" "$mount" kept "$5"
}

# BYTES FILESYSTEM NAME MOUNT new|kept 'UUID [RAID-LEVEL ARRAY]'
add_to_plan() {
	number=$((number + 1))
	echo "$number $((next / sector)) $(($1 / sector)) $2 $3 $4 $5 $6" >>"$WORK/plan"
	next=$((next + $1))
}

# The kernel's modules that the plan needs.
load_modules() {
	for module in $({
		awk '$9 != "" { print "raid" $9 } $4 == "lvm" { print "dm_mod" } $4 == "xfs" { print $4 }' "$WORK/plan"
		echo "${VOLUMES:-}" | awk '$5 == "xfs" { print $5 }'
	} | sort -u); do
		modprobe "$module" || fail "the image's kernel has no module $module, which its partitions need. Nothing was erased"
	done
}

# NUMBER DEVICE...
member_partitions() {
	partition_number=$1
	shift
	for member_device; do partition_device "$member_device" "$partition_number"; done
}

# NUMBER RAID-LEVEL DEVICE...: the partition, or the array over that of each disk.
area_device() {
	if [ -n "$2" ]; then echo "/dev/md$1"; else partition_device "$3" "$1"; fi
}

# DEVICE NUMBER NAME
name_partition() {
	sfdisk --quiet --no-reread --no-tell-kernel --part-label "$1" "$2" "$3" </dev/null
}

# DEVICE
write_table() {
	# `pre` may have started what was there.
	if [ -n "$(find "/sys/block/${1##*/}/" -maxdepth 3 -path '*/holders/*')" ]; then
		# shellcheck disable=SC2046
		stop_holders $(disk_places "${1##*/}")
	fi
	# Signatures of a RAID set or LVM volume over the whole disk. A disk of ours has none.
	awk '$7 == "kept" { found = 1 } END { exit !found }' "$WORK/plan" || wipefs --quiet --all --force "$1"
	# New partitions get their names only once they have a file system, or an install that is
	# interrupted here would leave the next one with rubbish to keep.
	awk '{
		type = $4 == "vfat" ? "U" : $9 != "" ? "R" : $4 == "swap" ? "S" : $4 == "lvm" ? "V" : "L"
		if ($4 == "none") type = $5 == "bios-boot" ? "21686148-6449-6E6F-744E-656564454649" : "8DA63339-0007-60C0-C436-083AC8230908"
		name = $7 == "kept" ? "\"" $5 "\", uuid=" $8 : "\"unformatted\""
		print "start=" $2 ", size=" $3 ", type=" type ", name=" name
	}' "$WORK/plan" |
		sfdisk --quiet --label gpt --no-reread --no-tell-kernel --wipe never --wipe-partitions never "$1"
	[ -z "$(find "/sys/block/${1##*/}/" -maxdepth 2 -name partition)" ] || partx --delete "$1"
	partx --add "$1"
	while read -r number _ _ _ _ _ state _; do
		[ "$state" = kept ] || wipefs --quiet --all "$(partition_device "$1" "$number")"
	done <"$WORK/plan"
}

# FILESYSTEM DEVICE: without the features that the kernel, fsck or GRUB of EL8 or Debian 11 refuses.
make_filesystem() {
	case $1 in
	ext4) mkfs.ext4 -q -F -O ^orphan_file,^metadata_csum_seed "$2" ;;
	xfs) mkfs.xfs -q -f -m bigtime=0,inobtcount=0 -i nrext64=0 "$2" ;;
	vfat) mkfs.vfat -I "$2" >/dev/null ;;
	swap) mkswap "$2" >/dev/null ;;
	esac </dev/null
}

# DEVICE...
write_layout() {
	for written; do write_table "$written"; done
	while read -r number _ _ filesystem name mount state _ level array; do
		[ "$state" = new ] || continue
		# shellcheck disable=SC2046
		[ -z "$level" ] || make_array "$number" "$level" "$array" $(member_partitions "$number" "$@")
		if [ "$filesystem" = lvm ]; then
			make_group "$mount" "$(area_device "$number" "$level" "$1")"
			continue
		fi
		make_filesystem "$filesystem" "$(area_device "$number" "$level" "$1")"
		for written; do name_partition "$written" "$number" "$name"; done
	done <"$WORK/plan"
	# Last, or after an interruption a group would pass for data that may have to be kept.
	while read -r number _ _ filesystem name _; do
		[ "$filesystem" = lvm ] || continue
		for written; do name_partition "$written" "$number" "$name"; done
	done <"$WORK/plan"
}

# DEVICE...: `SOURCE FILESYSTEM MOUNT STATE ARRAY|- GROUP/VOLUME|-` for each file system, parents first.
planned_mounts() {
	while read -r number _ _ filesystem _ mount state _ level _; do
		array=${level:+/dev/md$number}
		case $filesystem in
		none) ;;
		lvm)
			volumes_of "$mount" | while read -r volume volume_mount _ volume_filesystem; do
				echo "$(volume_device "$mount" "$volume") $volume_filesystem $volume_mount $state ${array:--} $(group_name "$mount")/$volume"
			done
			;;
		*) echo "$(area_device "$number" "$level" "$1") $filesystem $mount $state ${array:--} -" ;;
		esac
	done <"$WORK/plan" | LC_ALL=C sort -k 3,3
}

# DEVICE...: a kept partition stays unmounted, so that nothing in the install can write to it.
mount_layout() {
	planned_mounts "$@" | while read -r source filesystem mount state _; do
		[ "$filesystem" != swap ] || continue
		mkdir -p "$ROOT$mount"
		[ "$state" = kept ] || mount -t "$filesystem" "$source" "$ROOT$mount"
	done
}

# DEVICE...: a snapshot of a volume has its UUID too, so a volume goes by its name.
print_fstab() {
	planned_mounts "$@" | while read -r source filesystem mount _ _ volume; do
		[ "$volume" != - ] || source=UUID=$(blkid -p -s UUID -o value "$source")
		case $filesystem-$mount in
		swap-*) echo "$source none swap sw 0 0" ;;
		vfat-*) echo "$source $mount vfat umask=0077,nofail 0 0" ;;
		*-/) echo "$source / $filesystem defaults 0 1" ;;
		*) echo "$source $mount $filesystem defaults 0 2" ;;
		esac
	done
}

# What dracut must start for the root and /usr, as kernel arguments. initramfs-tools starts all it finds.
root_arguments() {
	planned_mounts - | while read -r _ _ mount _ array volume; do
		case $mount in / | /usr) ;; *) continue ;; esac
		[ "$array" = - ] || echo "rd.md.uuid=$(array_uuid "$array")"
		[ "$volume" = - ] || echo "rd.lvm.lv=$volume"
	done | sort -u | awk '{ printf "%s%s", gap, $0; gap = " " }'
}
