# shellcheck shell=sh
# A rollout's errand: a restart without the firmware. The head sets the variables in capitals, and
# puts http.sh and kexec.sh before this.
# shellcheck disable=SC2034,SC2154 # The other variables are those of these two.

PATH=$PATH:/usr/sbin:/sbin
umask 077
agents=${ROOT:-}/run/provision
WORK=$agents/kexec http_ca=${ROOT:-}/etc/provision/head-ca.pem http_patience=120

# RESULT [TEXT]: the head has the next step at once.
conclude() {
	echo "errand $ATTEMPT $(printf '%.280s' "$*" | LC_ALL=C tr -c ' -~' ' ')"
	echo 0 >"$agents/soon"
	exit 0
}

give_up() {
	rm -rf "$WORK"
	conclude no-kexec "$1"
}

# By TLS, which is what proves them to be the head's.
fetch_netboot() {
	has_kexec || give_up "$kexec_error"
	for part in kernel initrd; do
		download "$IMAGE_URL/$part" "$WORK/$part" || give_up "it cannot fetch the $part: $http_error"
	done
	conclude fetched
}

# The window's token goes into the initrd, since users could read it among kexec's arguments.
load_netboot() {
	kexec_error="it cannot add to the initrd that it fetched"
	[ -s "$WORK/initrd" ] && printf %b "$SECRET_ARCHIVE" | add_to_initrd "$WORK/initrd" || return
	mac=$(cut -d ' ' -f 1 "${ROOT:-}/var/lib/provision/boot-port" 2>/dev/null | tr : -)
	load_kernel "$WORK/kernel" "$WORK/initrd" "${mac:+BOOTIF=01-$mac }$ARGUMENTS"
}

# Newer systemds would start a loaded kernel in place of the reboot that follows.
unload() {
	kexec --kexec-syscall-auto --unload >/dev/null 2>&1
}

start_kernel() {
	rm -rf "$WORK"
	# A shutdown that works may well end this command, and that is no failure.
	said=$(systemctl kexec 2>&1)
	status=$?
	if [ "$status" -ne 0 ] && [ "$status" -le 128 ]; then
		unload
		give_up "systemctl kexec: $said"
	fi
	# The agent must say nothing until the shutdown ends it, or the head would close the boot window.
	rm -f "$agents/fields"
	sleep 600
	unload
}

[ "$TASK" = netboot ] || rm -rf "$WORK"
mkdir -p "$WORK"
case $TASK in
fetch) fetch_netboot ;;
netboot) load_netboot ;;
own-kernel) load_own_kernel ;;
esac || give_up "$kexec_error"
start_kernel
