# shellcheck shell=sh
# What the install and diskless scripts share. docs/reference/templates.md lists what they are given.
# shellcheck disable=SC2034,SC2154 # http_error and http_patience are those of http.sh.

# {% include "node/identity.sh" %}
# {% include "node/swarm.sh" %}
# {% include "node/tools.sh" %}

# The initramfs sends the reason to the head.
fail() {
	printf '%s\n' "$*" >"$WORK/reason"
	exit 1
}

# The initramfs keeps what this script prints. Of what is new, as much as fits a request.
print_log() {
	[ -f "$WORK/log" ] || return 0
	logged=$(wc -l <"$WORK/log")
	head -n "$logged" "$WORK/log" | tail -n "+$((${logged_before:-0} + 1))" | tail -n 200 | cut -b 1-250 | sed 's/^/log /'
	logged_before=$logged
}

send_last_words() {
	# The script may have failed, or be a site's that never calls `finish`.
	stop_sharing 2>/dev/null || :
	http_patience=10
	[ "$1" -eq 0 ] || [ ! -f "$WORK/log" ] || tell log log "provision: stopped with status $1" || :
}
trap 'send_last_words $?' EXIT

# ROUTE FIELD TEXT
tell() {
	print_log >"$WORK/body"
	printf '%s %s\n' "$2" "$3" >>"$WORK/body"
	[ "$1" != erase ] || print_identity >>"$WORK/body"
	post "$WINDOW/$1" "$WORK/body"
}

# A refusal means that the window has closed, so there is no point in going on.
step() {
	printf 'provision: %s\n' "$1"
	printf '%s\n' "$1" >"$WORK/step"
	tell progress step "$1" || fail "cannot tell the head about $1: $http_error"
}

free_kib() {
	awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo
}

# BYTES [MIB]: whether memory can hold such a file, 128 MiB of work, and MIB more. If not, $shortage says so.
memory_holds() {
	needed_kib=$(($1 / 1024 + (128 + ${2:-0}) * 1024)) free_kib=$(free_kib)
	shortage="needs $((needed_kib / 1024)) MiB of free memory, and the node has $((free_kib / 1024)) MiB"
	[ "$free_kib" -ge "$needed_kib" ]
}

# What the disk tools have yet to take.
tools_mib() {
	if [ -z "${PARTITIONS:-}" ] || [ -e /usr/sbin/sfdisk ]; then echo 0; else echo 64; fi
}

# The engine may have only memory that the boot can do without: 45 MiB for its files, and 15 to run.
engine_fits() {
	engine_mib=15
	command -v aria2c >/dev/null || engine_mib=60
	memory_holds "${image_to_come-${ROOT_SIZE:-0}}" $(($(tools_mib) + engine_mib))
}
swarm_room=engine_fits

# PART SHA-256 BYTES: fetches a squashfs into memory, as /download/PART, and mounts it on /image.
mount_part() {
	mkdir -p /download /image
	mount -t tmpfs -o "size=$(($3 / 1024 + 128 * 1024))k,mode=0700" download /download
	step "fetching the image"
	image_to_come=$3
	fetch_part "$1" "/download/$1" "$2" || fail "cannot fetch ${ROOT_URL%/*}/$1: $http_error"
	image_to_come=0
	mount -t squashfs -o ro,loop "/download/$1" /image
}

# Leaves the verified image mounted, read-only, on /image.
fetch_root() {
	memory_holds "$ROOT_SIZE" || fail "the image $shortage"
	mount_part root "$ROOT_SHA256" "$ROOT_SIZE"
}

fetch_configuration() {
	fetch "$WINDOW/config" "$WORK/config" || fail "cannot fetch the configuration: $http_error"
}

# Comes last, so that nothing else runs while the secrets are within reach.
finish() {
	stop_sharing
	step "fetching the secrets"
	fetch "$WINDOW/secrets" "$WORK/secrets" || fail "cannot fetch the secrets: $http_error"
	ROOT=$ROOT sh "$WORK/secrets"
	rm "$WORK/secrets"
	"$@"
	echo >"$WORK/body"
	post "$WINDOW/done" "$WORK/body" || fail "cannot tell the head that all is done: $http_error"
}
