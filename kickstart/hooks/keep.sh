# shellcheck shell=sh
# Partitions that outlive a reinstall by Anaconda. PARTITIONS has a line
# `MOUNT MIB|rest FILESYSTEM keep|erase` for each. A later install knows one by its file system's label.
# shellcheck disable=SC2154 # sys and dev come from disk.sh.

# DISK: sets $doomed to the partitions that may go, and lists the others as `NAME MOUNT` in $WORK/kept.
sort_partitions() {
	doomed=
	: >"$WORK/kept"
	for entry in "$sys/block/$1"/*/partition; do
		[ -f "$entry" ] || continue
		partition=${entry%/partition}
		partition=${partition##*/}
		head -c 1048576 "$dev/$partition" >/dev/null || fail "cannot read $partition. Nothing was erased"
		if is_kept; then continue; fi
		# The box around logical partitions, which would take a kept one with it.
		[ "$(cat "$sys/block/$1/$partition/size")" -le 2 ] || doomed=${doomed:+$doomed,}$partition
	done
}

probe_partition() {
	blkid -p -s "$1" -o value "$dev/$partition" || :
}

# An image's install marks the partition's name instead.
is_kept() {
	label=$(probe_partition LABEL) name=$(probe_partition PART_ENTRY_NAME)
	case $label/$name in keep-???????/* | */keep:* | */erase:*) ;; *) return 1 ;; esac
	while read -r mount size filesystem keep; do
		[ -n "$mount" ] || continue
		[ "$label" = "$(keep_label "$mount")" ] || [ "${name#*:}" = "$mount" ] || continue
		[ "$keep" = keep ] || return 1
		found=$(probe_partition TYPE)
		[ "$found" = "$filesystem" ] || cannot_keep "$mount" "it holds ${found:-no readable file system}, not $filesystem"
		found=$(($(cat "${entry%/partition}/size") / 2048))
		# Anaconda rounds sizes to suit the disk.
		[ "$size" = rest ] || [ $(((found - size) / 16)) -eq 0 ] || cannot_keep "$mount" "it has $found MiB, not $size MiB"
		[ -z "$(kept_partition "$mount")" ] || cannot_keep "$mount" "two partitions are marked as that one"
		echo "$partition $mount" >>"$WORK/kept"
		return 0
	done <<END
$PARTITIONS
END
	case $label/$name in keep-???????/* | */keep:*) ;; *) return 1 ;; esac
	cannot_keep "$partition" "it is on the disk, and no longer among the \`partitions\`"
}

# MOUNT
kept_partition() {
	awk -v mount="$1" '$2 == mount { print $1 }' "$WORK/kept"
}

# DISK: the kickstart's commands for clearing it, and for the partitions with `keep`.
print_clearing() {
	if [ ! -s "$WORK/kept" ]; then
		echo "clearpart --all --initlabel --drives=$1"
	elif [ -n "$doomed" ]; then
		echo "clearpart --list=$doomed --drives=$1"
	else
		echo "clearpart --none"
	fi
	echo "$PARTITIONS" | while read -r mount size filesystem keep; do
		[ "$keep" = keep ] || continue
		partition=$(kept_partition "$mount")
		[ "$size" != rest ] || size='1 --grow'
		if [ -n "$partition" ]; then
			echo "part $mount --onpart=$partition --noformat"
		else
			echo "part $mount --fstype=$filesystem --size=$size --label=$(keep_label "$mount")"
		fi
	done
}
