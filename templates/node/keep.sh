# shellcheck shell=sh
# What every installer knows of kept partitions. PARTITIONS has a line `MOUNT SIZE FILESYSTEM keep|erase`
# for each, if the installer can keep any. GIVEN_UP has the mounts with `keep: false`, and
# ERASES_FOREIGN those with `erase_foreign`.
#
# An image's install marks a partition by its GPT name, `keep:MOUNT` or `erase:MOUNT`, and Anaconda
# a kept one by its file system's label. $WORK/survey has a line `PLACE TYPE LABEL NAME` for the disk
# and for each partition, with `-` for a mark that is not ours.

# MOUNT: XFS allows 12 characters.
keep_label() {
	echo "keep-$(printf %s "$1" | sha256sum | cut -c 1-7)"
}

# MOUNT: a GPT name holds 36 characters.
partition_label() {
	if printf '%s\n' "$1" | LC_ALL=C grep -qE '^[A-Za-z0-9/._-]{1,30}$'; then
		printf %s "$1"
	else
		printf %s "$1" | sha256sum | cut -c 1-30
	fi
}

cannot_keep() {
	fail "cannot keep $1: $2. Nothing was erased. To give up its contents, list it once with \`keep: false\`"
}

# BLKID-ARGUMENT...: blkid tells nothing of a device with two signatures, so read where ext and XFS
# have their labels.
print_unclear_tags() {
	echo ID_FS_TYPE=unknown
	[ $# -eq 1 ] || return 0
	for offset in 1144 108; do
		echo "ID_FS_LABEL=$(dd "if=$1" bs=1 "skip=$offset" count=12)"
	done 2>/dev/null
}

# PLACE NAME BLKID-ARGUMENT...: adds a line to the survey.
survey() {
	place=$1 name=$2
	shift 2
	# Fedora 12's blkid ignores -s when it probes. Status 2 means that it is blank.
	tags=$(blkid -p -o udev "$@") || [ $? -eq 2 ] || tags=$(print_unclear_tags "$@")
	type=$(printf '%s\n' "$tags" | sed -n 's/^ID_FS_TYPE=//p')
	label=$(printf '%s\n' "$tags" | sed -n 's/^ID_FS_LABEL=//p' | grep -E '^keep-[0-9a-f]{7}$') || label=-
	case $name in keep:* | erase:* | bios-boot | esp | unformatted) ;; *) name=- ;; esac
	echo "$place ${type:--} $label $name" >>"$WORK/survey"
}

# MOUNT: the places of the partitions that are marked as that one.
marked_as() {
	awk -v label="$(keep_label "$1")" -v name="$(partition_label "$1")" \
		'$3 == label || $4 == "keep:" name || $4 == "erase:" name { print $1 }' "$WORK/survey"
}

# Fails if the install would erase data that was kept, or that may be what is to be kept.
# shellcheck disable=SC2086 # The lists are mounts and places, split on purpose.
guard_kept_data() {
	to_keep=$(echo "${PARTITIONS:-}" | awk '$4 == "keep" { print $1 }') accounted=
	for mount in $to_keep $GIVEN_UP; do accounted="$accounted $(marked_as "$mount" | awk '{ printf "%s ", $0 }')"; done
	while read -r place _ label name; do
		case $accounted in *" $place "*) continue ;; esac
		case $label/$name in
		*/keep:*) what=${name#keep:} ;;
		keep-*) what="$place, labelled $label" ;;
		*) continue ;;
		esac
		cannot_keep "$what" "an earlier install kept it, and it is no longer among the \`partitions\` with \`keep\`"
	done <"$WORK/survey"

	foreign=$(awk '$2 != "-" && $2 != "swap" && $3 $4 == "--" { printf "%s%s (%s)", gap, $1, $2; gap = ", " }' "$WORK/survey")
	for mount in $to_keep; do
		case $(marked_as "$mount" | awk 'END { print NR }') in
		0) ;;
		1) continue ;;
		*) cannot_keep "$mount" "two partitions are marked as that one" ;;
		esac
		case " $ERASES_FOREIGN " in *" $mount "*) continue ;; esac
		[ -z "$foreign" ] ||
			fail "cannot keep $mount: unmarked data may be it. Nothing was erased. If it is, $(how_to_mark "$mount"); if not, set \`erase_foreign: true\` on it. Found: $foreign"
	done
}
