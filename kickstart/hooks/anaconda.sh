# shellcheck shell=sh
# What Anaconda's releases have in common.

ROOT=/mnt/sysimage

# OPTION...
print_bootloader() {
	printf 'bootloader %s%s\n' "$*" "${KERNEL_ARGS:+ --append=\"$KERNEL_ARGS\"}"
}

# The kdump add-on puts its own size in the place of the site's.
restore_crash_kernel() {
	sizes=$(printf '%s\n' "$KERNEL_ARGS" | awk '{ for (i = 1; i <= NF; i++) if ($i ~ /^crashkernel=/) printf "%s ", $i }')
	[ -z "$sizes" ] || in_system grubby --update-kernel=ALL "--args=${sizes% }"
}

adapt_system() {
	restore_crash_kernel
	# The distribution's own repos are out of reach, or not the snapshot that the node is on.
	for repos in "$ROOT"/etc/yum.repos.d/*.repo; do
		case ${repos##*/} in provision.repo | '*.repo') continue ;; esac
		sed -i -e '/^enabled *=/d' -e '/^\[.*\]/a enabled=0' "$repos"
	done
}
