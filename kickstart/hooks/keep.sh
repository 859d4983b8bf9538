# shellcheck shell=sh
# Partitions that outlive a reinstall by Anaconda. PARTITIONS has a line
# `MOUNT MIB|rest FILESYSTEM keep|erase` for each. A later install knows one by its file system's label.
# shellcheck disable=SC2154 # sys comes from disk.sh.

# MOUNT
how_to_mark() {
	echo "give that file system the label $(keep_label "$1")"
}

# DISK: lists the partitions that stay as `NAME MOUNT` in $WORK/kept, and sets $doomed to the others.
sort_partitions() {
	: >"$WORK/kept"
	while read -r mount size filesystem keep; do
		[ "$keep" != keep ] || note_kept "$1" "$(marked_as "$mount")"
	done <<END
$PARTITIONS
END
	doomed=
	while read -r partition _; do
		if [ "$partition" = "$1" ] || grep -q "^$partition " "$WORK/kept"; then continue; fi
		# The box around logical partitions, which would take a kept one with it.
		[ "$(cat "$sys/block/$1/$partition/size")" -le 2 ] || doomed=${doomed:+$doomed,}$partition
	done <"$WORK/survey"
}

# DISK PARTITION
note_kept() {
	[ -n "$2" ] || return 0
	[ "$2" != "$1" ] || cannot_keep "$mount" "it takes the whole disk"
	found=$(awk -v place="$2" '$1 == place && $2 != "-" { print $2 }' "$WORK/survey")
	[ "$found" = "$filesystem" ] || cannot_keep "$mount" "it holds ${found:-no readable file system}, not $filesystem"
	found=$(($(cat "$sys/block/$1/$2/size") / 2048))
	# Anaconda rounds sizes to suit the disk.
	[ "$size" = rest ] || [ $(((found - size) / 16)) -eq 0 ] || cannot_keep "$mount" "it has $found MiB, not $size MiB"
	echo "$2 $mount" >>"$WORK/kept"
}

# MOUNT
kept_partition() {
	awk -v mount="$1" '$2 == mount { print $1 }' "$WORK/kept"
}

# DRIVES: the kickstart's commands for clearing them, and for the partitions with `keep`.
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
