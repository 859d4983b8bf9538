# shellcheck shell=sh
# What is particular to the Anaconda of RHEL and current Fedora.

# A kernel argument has started its logging.
prepare_installer() { :; }

inspect_disk() {
	sort_partitions "$1"
}

use_disk() {
	{
		echo "ignoredisk --only-use=$1"
		print_clearing "$1"
		print_bootloader --leavebootorder "--boot-drive=$1"
	} >"$WORK/disk.ks"
}
