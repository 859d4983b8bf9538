# shellcheck shell=sh
# A diskless node's local partitions. Partition 1 of each disk is empty, and gets the name LOCAL_MARK
# once all the others are made. A node that cannot have them still starts, and fails a check.
# shellcheck disable=SC2034,SC2154 # It shares variables with disk.sh, layout.sh and http.sh.

# COMMAND...: sets $fault to why it failed, or to nothing. The boot goes on.
try() {
	rm -f "$WORK/reason"
	set +e
	(
		set -e
		"$@"
	)
	tried=$?
	set -e
	fault=
	[ "$tried" -eq 0 ] ||
		fault=$(cat "$WORK/reason" 2>/dev/null || echo "$(cat "$WORK/step") ended with status $tried; see its installer log")
	rm -f "$WORK/reason"
}

note_disk() {
	choose_disk
	echo "$disk" >"$WORK/found-disk"
}

# Sets $chosen to the disks that are there, and $marked to the devices that have the mark. $absent
# says why a disk is not among the first, and $why_not why one is not among the second.
find_marked_disks() {
	chosen='' marked='' absent='' why_not=''
	for member in ${MEMBERS:-only}; do
		[ "$member" = only ] || name_member "$member"
		try note_disk
		if [ -n "$fault" ]; then
			# All disks have now had their time.
			absent=$fault why_not=$fault disk_patience=0
			continue
		fi
		read -r disk <"$WORK/found-disk"
		chosen="$chosen $disk"
		case $(partx --noheadings --raw --nr 1 --output NAME "/dev/$disk" 2>/dev/null) in
		"$LOCAL_MARK") marked="$marked /dev/$disk" ;;
		local:*) why_not="$disk has other local partitions than those declared" ;;
		*) why_not="$disk has no local partitions" ;;
		esac
	done
}

# Whether an earlier boot made them, and no stripe has lost a member since.
is_made() {
	[ -n "$marked" ] && { [ -z "$why_not" ] || ! echo "$PARTITIONS" | awk '$5 == "0"' | grep -q .; }
}

# Starts and checks what an earlier boot made. A mirror may lack members.
# shellcheck disable=SC2086 # The lists are devices, split on purpose.
open_local() {
	echo '1 - - none - - found -' >"$WORK/plan"
	echo "$PARTITIONS" | awk 'NF { print ++count + 1, "-", "-", $3, "-", $1, "found", "-", $5, $6 }' >>"$WORK/plan"
	load_modules
	while read -r number _ _ filesystem _ mount _ _ level _; do
		# shellcheck disable=SC2046
		[ -z "$level" ] || start_array "$number" $(member_partitions "$number" $marked)
		[ "$filesystem" != lvm ] || start_group "$mount" "$(area_device "$number" "$level" $marked)"
	done <"$WORK/plan"
	planned_mounts $marked >"$WORK/mounts"
	while read -r source filesystem mount _; do check_filesystem </dev/null; done <"$WORK/mounts"
}

# XFS is checked, and its log replayed, as it is mounted.
check_filesystem() {
	[ "$(blkid -p -s TYPE -o value "$source")" = "$filesystem" ] || fail "$source, for $mount, holds no $filesystem; repair it or make one by hand"
	[ "$filesystem" != swap ] || return 0
	[ "$filesystem" != ext4 ] || e2fsck -p "$source" || [ $? -lt 4 ] ||
		fail "$mount on $source is damaged, and needs e2fsck or mkfs by hand"
	mount -t "$filesystem" "$source" "$WORK/local" || fail "$mount on $source cannot be mounted"
	umount "$WORK/local"
}

# Nothing is written until the head has answered `erase`.
# shellcheck disable=SC2086 # The lists are devices, split on purpose.
make_local() {
	[ -z "$absent" ] || fail "$absent"
	devices=$(printf '/dev/%s ' $chosen)
	refuse_same_disks $chosen
	plan_layout "$devices" 0
	load_modules
	description=$(describe_disks $chosen)
	if ! tell erase disk "$description"; then
		echo "the head did not allow erasing $description: $http_error"
		fail "$why_not. To ERASE and make them, run \`provision install\`"
	fi
	step "partitioning $description"
	write_layout $devices
	planned_mounts $devices >"$WORK/mounts"
	while read -r source filesystem mount state _; do
		[ "$filesystem" = swap ] || [ "$state" = kept ] || copy_folder
	done <"$WORK/mounts"
	for device in $devices; do name_partition "$device" 1 "$LOCAL_MARK"; done
	while read -r number _ _ _ _ _ _ _ level _; do
		[ -z "$level" ] || limit_resync "md$number" system
	done <"$WORK/plan"
	while read -r source filesystem mount state _; do
		[ "$state" != kept ] || check_filesystem </dev/null
	done <"$WORK/mounts"
}

# A new file system starts as the image's folder is, so /tmp is open to all.
copy_folder() {
	[ -d "$ROOT$mount" ] || return 0
	mount -t "$filesystem" "$source" "$WORK/local"
	cp -a "$ROOT$mount/." "$WORK/local"
	chown "$(stat -c %u:%g "$ROOT$mount/.")" "$WORK/local"
	chmod "$(stat -c %a "$ROOT$mount/.")" "$WORK/local"
	umount "$WORK/local"
}

# They stay mounted as the system starts, so it needs no tool or rule of its own for them.
mount_local() {
	while read -r source filesystem mount _; do
		if [ "$filesystem" = swap ]; then
			swapon "$source"
			continue
		fi
		mkdir -p "$ROOT$mount"
		mount -t "$filesystem" "$source" "$ROOT$mount"
		echo "$mount" >>"$ROOT/etc/provision/local-mounts"
	done <"$WORK/mounts"
}

start_local_partitions() {
	load_disk_tools
	step "looking for its local partitions"
	mkdir -p "$WORK/local" "$ROOT/etc/provision"
	start_udev
	find_marked_disks
	# It would read a new partition table again behind our back. Its names of disks stay.
	udevadm control --exit
	# Damage to one file system is no reason to erase the others.
	if is_made; then try open_local; else try make_local; fi
	[ -n "$fault" ] || try mount_local
	[ -z "$fault" ] || printf '%s\n' "$fault" | tee "$ROOT/etc/provision/local-fault"
}
