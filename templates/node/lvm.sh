# shellcheck shell=sh
# Volume groups, each on one partition or array. VOLUMES has a line
# `GROUP NAME MOUNT BYTES|rest FILESYSTEM` for each logical volume.
# shellcheck disable=SC2154 # mib comes from layout.sh.

# What a group's size has beyond its volumes.
group_overhead_mib=32

# DEVICE COMMAND ARGUMENT...: LVM sees no other device, asks nothing, and does not wait for udev.
run_lvm() {
	lvm_device=$1 lvm_command=$2
	shift 2
	DM_DISABLE_UDEV=1 LVM_SUPPRESS_FD_WARNINGS=1 lvm "$lvm_command" --devices "$lvm_device" --yes --quiet --config '
		activation { udev_sync = 0 udev_rules = 0 monitoring = 0 }
		devices { obtain_device_list_from_udev = 0 hints = "none" }
		backup { backup = 0 archive = 0 }' "$@" </dev/null
}

# GROUP: `NAME MOUNT BYTES|rest FILESYSTEM` for each of its volumes.
volumes_of() {
	echo "$VOLUMES" | awk -v group="$1" '$1 == group { print $2, $3, $4, $5 }'
}

# GROUP BYTES: fails unless its volumes fit.
plan_group() {
	free=$(($2 - group_overhead_mib * mib))
	volumes_of "$1" >"$WORK/volumes"
	while read -r _ volume_mount volume_bytes volume_filesystem; do
		[ "$volume_bytes" != rest ] || volume_bytes=$free
		[ "$volume_bytes" -le "$free" ] ||
			fail "the partitions do not fit: $volume_mount needs $((volume_bytes / mib)) MiB, and the group $1 has $((free / mib)) MiB left. Nothing was erased"
		plan_filesystem "$volume_mount" "$volume_bytes" "$volume_filesystem"
		free=$((free - volume_bytes))
	done <"$WORK/volumes"
}

# GROUP: the name that it gets. No initrd starts a group whose name another disk has too.
group_name() {
	free_name=$1 suffix=1
	while grep -qsxF "$free_name" "$WORK/other-groups" ||
		{ [ "$free_name" != "$1" ] && [ -n "$(volumes_of "$free_name")" ]; }; do
		free_name=$1_$suffix suffix=$((suffix + 1))
	done
	echo "$free_name"
}

# GROUP NAME
volume_device() {
	echo "/dev/mapper/$(group_name "$1" | sed 's/-/--/g')-$(echo "$2" | sed 's/-/--/g')"
}

# GROUP DEVICE
make_group() {
	group=$(group_name "$1")
	[ "$group" = "$1" ] || echo "another disk has a volume group $1, so this one is called $group"
	# LVM refuses the name while the links of a stopped group are there.
	[ ! -d "/dev/$group" ] || find "/dev/$group" -maxdepth 1 '(' -xtype l -o -type d -empty ')' -delete
	run_lvm "$2" pvcreate --force --force "$2"
	run_lvm "$2" vgcreate --physicalextentsize 4m "$group" "$2"
	volumes_of "$1" | while read -r volume _ volume_bytes volume_filesystem; do
		extents=100%FREE
		[ "$volume_bytes" = rest ] || extents=$((volume_bytes / 4 / mib))
		run_lvm "$2" lvcreate --wipesignatures y --name "$volume" --extents "$extents" "$group"
		make_filesystem "$volume_filesystem" "$(volume_device "$1" "$volume")"
	done
}

# GROUP DEVICE
start_group() {
	run_lvm "$2" vgchange --activate y "$1" || fail "the volume group $1 on $2 does not start"
}
