# shellcheck shell=sh
# How an install gets the root onto the disk. If memory cannot hold it, the root is staged: the build's
# excerpt stands in for it on /image, and it is fetched once to verify it, and again onto the new disk.
# shellcheck disable=SC2034,SC2154 # It shares variables with http.sh, window.sh, tools.sh and layout.sh.

is_staged=
slice_bytes=$((32 * 1024 * 1024))

# Leaves the root or its excerpt on /image.
open_image() {
	if ! memory_holds "$ROOT_SIZE" "$(tools_mib)" && extra excerpt && memory_holds "$extra_size" "$(tools_mib)"; then
		echo "provision: the image does not fit in memory, so it will be staged on the disk"
		is_staged=yes
		mount_part excerpt "$extra_sha256" "$extra_size"
	elif memory_holds "$ROOT_SIZE"; then
		# If need be, the disk tools take their share of the memory for work.
		mount_part root "$ROOT_SHA256" "$ROOT_SIZE"
	elif extra excerpt; then
		memory_holds "$extra_size" "$(tools_mib)" || :
		fail "even staged on the disk, the image $shortage; add memory, or make the image smaller. Nothing was erased"
	else
		fail "the image $shortage. Its build has no excerpt, so it cannot be staged on the disk. If an older provision made it, run \`provision image build\` or import it again; if not, add memory. Nothing was erased"
	fi
}

# URL FILE: one try at the bytes from $slice_start, for http_retry.
slice_try() {
	: >"$WORK/headers"
	curl -q -sS --noproxy '*' --connect-timeout 10 --speed-limit 1 --speed-time 30 --max-filesize "$slice_bytes" \
		--range "$slice_start-$((slice_start + slice_bytes - 1))" -D "$WORK/headers" -o "$2" "$1" 2>"$WORK/errors"
}

# In slices, so that a broken connection costs only one.
print_root() (
	http_way=slice_try slice_start=0
	while [ "$slice_start" -lt "$ROOT_SIZE" ]; do
		fetch "$ROOT_URL" "$WORK/slice" || { printf '%s\n' "$http_error" >"$WORK/slice-error" && break; }
		cat "$WORK/slice"
		slice_start=$((slice_start + slice_bytes))
	done
	rm -f "$WORK/slice"
)

# A root in memory was verified as it came.
verify_staged_root() {
	[ -n "$is_staged" ] || return 0
	step "verifying the image"
	found=$(print_root | sha256sum)
	[ ! -e "$WORK/slice-error" ] || fail "cannot fetch $ROOT_URL: $(cat "$WORK/slice-error"). Nothing was erased"
	[ "${found%% *}" = "$ROOT_SHA256" ] ||
		fail "the SHA-256 of $ROOT_URL is ${found%% *}, not $ROOT_SHA256: it was damaged on the head or on the way, or the node's memory is faulty. Nothing was erased"
}

# UNPACKED-BYTES, after plan_layout. The root is staged on the largest file system without `keep`, and
# any share of the image may belong there too.
check_staging_room() {
	[ -n "$is_staged" ] || return 0
	lacking_bytes=$(($1 + $1 / 4 + ROOT_SIZE - largest_bytes))
	[ "$lacking_bytes" -le 0 ] ||
		fail "the image does not fit in memory, and no file system has room to stage it; make $largest_mount larger by $(((lacking_bytes + mib - 1) / mib)) MiB, or add memory. Nothing was erased"
}

# FILE: FAT takes no owners or modes, so the loader's step fills the ESP.
unpack_root() {
	step "writing the image"
	unsquashfs -force -quiet -no-progress -data-queue 32 -frag-queue 32 -dest "$ROOT" -excludes "$1" boot/efi
}

write_image() {
	if [ -z "$is_staged" ]; then
		unpack_root /download/root
		return
	fi
	step "staging the image on the disk"
	stage=$ROOT${largest_mount%/}/.provision-stage
	mkdir -m 0700 "$stage"
	fetch_part root "$stage/root" "$ROOT_SHA256" || fail "cannot fetch $ROOT_URL: $http_error"
	unpack_root "$stage/root"
	stop_sharing
	rm -r "$stage"
}
