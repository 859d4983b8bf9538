# shellcheck shell=sh
# Fetches the large files of a build.
# shellcheck disable=SC2154 # http_error comes from http.sh.

# PART FILE SHA-256: leaves the verified part in FILE, or fails with the cause in $http_error.
fetch_part() {
	download "${ROOT_URL%/*}/$1" "$2" || return
	found=$(sha256sum <"$2")
	http_error="its SHA-256 is ${found%% *}, not $3: it was damaged on the head or on the way, or the node's memory is faulty"
	[ "${found%% *}" = "$3" ]
}

# After this, nothing reads the files that fetch_part has left.
stop_sharing() {
	:
}
