# shellcheck shell=sh
# What is particular to the Anaconda of RHEL and current Fedora.

# A kernel argument has started its logging.
prepare_installer() { :; }

inspect_disk() {
	sort_partitions "$1"
	note_leftovers
	check_groups
	check_member "$1"
}

# DISK...
use_disk() {
	clear_leftovers
	drives=$(echo "$*" | sed 's/ /,/g')
	{
		echo "ignoredisk --only-use=$drives"
		print_clearing "$drives"
		print_bootloader --leavebootorder "--boot-drive=$1"
		[ $# -eq 1 ] || print_members "$@"
	} >"$WORK/disk.ks"
}
