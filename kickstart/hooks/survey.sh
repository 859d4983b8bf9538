# shellcheck shell=sh
# Surveys a disk for node/keep.sh, by the partitions that the installer's kernel knows.
# shellcheck disable=SC2154 # sys and dev come from disk.sh.

# DISK
survey_disk() {
	command -v blkid >/dev/null || fail "the installer has no blkid to look for kept partitions with. Nothing was erased"
	: >"$WORK/survey"
	survey "$1" - "$dev/$(device_name "$1")"
	for entry in "$sys/block/$1"/*/partition; do
		[ -f "$entry" ] || continue
		partition=${entry%/partition}
		partition=${partition##*/}
		partition_node=$dev/$(device_name "$partition")
		head -c 1048576 "$partition_node" >/dev/null || fail "cannot read $partition. Nothing was erased"
		survey "$partition" "$(gpt_name "$1" "$partition")" "$partition_node"
	done
}

# DISK PARTITION: not every installer's blkid reads a partition table.
gpt_name() {
	sector=$(cat "$sys/block/$1/queue/logical_block_size" 2>/dev/null) || sector=512
	[ "$(read_text "$1" "$sector" 8)" = 'EFI PART' ] || return 0
	read_text "$1" $((2 * sector + ($(cat "$sys/block/$1/$2/partition") - 1) * 128 + 56)) 72
}

# DISK OFFSET BYTES: the shell drops the zero bytes, which makes ASCII of a name's UTF-16.
read_text() {
	printf %s "$(dd "if=$dev/$(device_name "$1")" bs=1 "skip=$2" "count=$3")"
} 2>/dev/null
