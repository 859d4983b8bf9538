# shellcheck shell=sh
# Partitions and file systems. PARTITIONS has a line `MOUNT BYTES|rest FILESYSTEM keep|erase` for each.
#
# The plan, $WORK/plan, has a line `NUMBER START SECTORS FILESYSTEM NAME MOUNT new|kept UUID` for each.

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

# DEVICE ROOT-BYTES: writes the plan, or fails. Touches nothing. Positions are in bytes until written.
plan_layout() {
	read_partitions "$1"
	survey_disk "$1"
	guard_kept_data
	sector=$(blockdev --getss "$1")
	# The last MiB holds the second copy of the partition table.
	end=$((($(blockdev --getsize64 "$1") / mib - 1) * mib))
	number=0 next=$mib
	: >"$WORK/plan"
	add_to_plan "$mib" none bios-boot - new -
	add_to_plan $((256 * mib)) vfat esp /boot/efi new -
	system_bytes=0
	while read -r mount bytes filesystem keep; do
		[ -n "$mount" ] || continue
		label=$(partition_label "$mount")
		[ "$filesystem" = swap ] || command -v "mkfs.$filesystem" >/dev/null ||
			fail "the image has no mkfs.$filesystem for $mount; run \`provision image build\`"
		[ "$bytes" = rest ] || bytes=$(((bytes + mib - 1) / mib * mib))
		old=$(awk -v label="$label" '$1 == "keep:" label || $1 == "erase:" label' "$WORK/existing")
		if [ "$keep" = keep ] && [ "$mount" != swap ] && [ -n "$old" ]; then
			# shellcheck disable=SC2086
			plan_kept "$1" $old
			continue
		fi
		if [ "$keep" = keep ] && [ -n "$(marked_as "$mount")" ]; then
			cannot_keep "$mount" "a kickstart made it, and only a kickstart can keep it"
		fi
		[ "$bytes" != rest ] || bytes=$((end - next))
		smallest=$((16 * mib))
		[ "$filesystem" != xfs ] || smallest=$((300 * mib))
		if [ $((next + bytes)) -gt "$end" ] || [ "$bytes" -lt "$smallest" ]; then
			fail "the partitions do not fit: $mount starts at $((next / mib)) MiB of $((end / mib)) MiB, would have $((bytes / mib)) MiB and needs at least $((smallest / mib)) MiB. Nothing was erased"
		fi
		case $mount in / | /usr) system_bytes=$((system_bytes + bytes)) ;; esac
		add_to_plan "$bytes" "$filesystem" "$keep:$label" "$mount" new -
	done <<END
$PARTITIONS
END
	# A quarter more, for the file system's own tables and for logs.
	[ "$system_bytes" -ge $(($2 + $2 / 4)) ] ||
		fail "the image needs $((($2 + $2 / 4) / mib)) MiB, and / would have $((system_bytes / mib)) MiB. Nothing was erased"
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

# BYTES FILESYSTEM NAME MOUNT new|kept UUID
add_to_plan() {
	number=$((number + 1))
	echo "$number $((next / sector)) $(($1 / sector)) $2 $3 $4 $5 $6" >>"$WORK/plan"
	next=$((next + $1))
}

# DEVICE
write_layout() {
	# Signatures of a RAID set or LVM volume over the whole disk. A disk of ours has none.
	grep -q ' kept ' "$WORK/plan" || wipefs --quiet --all --force "$1"
	# New partitions get their names only once they have a file system, or an install that is
	# interrupted here would leave the next one with rubbish to keep.
	awk '{
		type = $4 == "none" ? "21686148-6449-6E6F-744E-656564454649" : $4 == "vfat" ? "U" : $4 == "swap" ? "S" : "L"
		name = $7 == "kept" ? "\"" $5 "\", uuid=" $8 : "\"unformatted\""
		print "start=" $2 ", size=" $3 ", type=" type ", name=" name
	}' "$WORK/plan" |
		sfdisk --quiet --label gpt --no-reread --no-tell-kernel --wipe never --wipe-partitions never "$1"
	[ -z "$(find "/sys/block/${1##*/}/" -maxdepth 2 -name partition)" ] || partx --delete "$1"
	partx --add "$1"
	while read -r number _ _ filesystem name _ state _; do
		[ "$state" = new ] || continue
		partition=$(partition_device "$1" "$number")
		wipefs --quiet --all "$partition"
		case $filesystem in
		ext4) mkfs.ext4 -q -F "$partition" ;;
		xfs) mkfs.xfs -q -f "$partition" ;;
		vfat) mkfs.vfat "$partition" >/dev/null ;;
		swap) mkswap "$partition" >/dev/null ;;
		esac </dev/null
		sfdisk --quiet --no-reread --no-tell-kernel --part-label "$1" "$number" "$name" </dev/null
	done <"$WORK/plan"
}

# `NUMBER FILESYSTEM MOUNT STATE` for each file system, parents first.
planned_mounts() {
	awk '$4 != "none" { print $1, $4, $6, $7 }' "$WORK/plan" | LC_ALL=C sort -k 3,3
}

# DEVICE: a kept partition stays unmounted, so that nothing in the install can write to it.
mount_layout() {
	planned_mounts | while read -r number filesystem mount state; do
		[ "$filesystem" != swap ] || continue
		mkdir -p "$ROOT$mount"
		[ "$state" = kept ] || mount -t "$filesystem" "$(partition_device "$1" "$number")" "$ROOT$mount"
	done
}

# DEVICE
print_fstab() {
	planned_mounts | while read -r number filesystem mount _; do
		uuid=$(blkid -p -s UUID -o value "$(partition_device "$1" "$number")")
		case $filesystem-$mount in
		swap-*) echo "UUID=$uuid none swap sw 0 0" ;;
		vfat-*) echo "UUID=$uuid $mount vfat umask=0077,nofail 0 0" ;;
		*-/) echo "UUID=$uuid / $filesystem defaults 0 1" ;;
		*) echo "UUID=$uuid $mount $filesystem defaults 0 2" ;;
		esac
	done
}
