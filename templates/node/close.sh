# shellcheck shell=sh
# The last step of an install, after the secrets are written.
# shellcheck disable=SC2154 # kexec_error comes from kexec.sh.

# {% if node.kexec %}{% include "node/kexec.sh" %}{% endif %}

# Leaves the file `kexec` if the initramfs is to start the new system without the firmware.
prepare_kexec() {
	if load_own_kernel; then
		echo >"$WORK/body"
	else
		printf 'failed %s\n' "$(printf '%.280s' "$kexec_error" | one_line)" >"$WORK/body"
	fi
	post "$WINDOW/kexec" "$WORK/body" || return 0
	[ ! -s "$WORK/answer" ] || : >"$WORK/kexec"
}

close_disk() {
	label_system
	[ -z "${KEXEC:-}" ] || prepare_kexec
	sync
	umount -R "$ROOT"
}
