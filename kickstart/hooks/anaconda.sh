# shellcheck shell=sh
# What Anaconda's releases have in common.

ROOT=/mnt/sysimage

# OPTION...
print_bootloader() {
	printf 'bootloader %s%s\n' "$*" "${KERNEL_ARGS:+ --append=\"$KERNEL_ARGS\"}"
}

adapt_system() {
	# The distribution's own repos are out of reach, or not the snapshot that the node is on.
	for repos in "$ROOT"/etc/yum.repos.d/*.repo; do
		case ${repos##*/} in provision.repo | '*.repo') continue ;; esac
		sed -i -e '/^enabled *=/d' -e '/^\[.*\]/a enabled=0' "$repos"
	done
}
