# shellcheck shell=sh
# The last step of an install, after the secrets are written.

close_disk() {
	label_system
	sync
	umount -R "$ROOT"
}
