# shellcheck shell=sh
# Fetches the large files of a build: by BitTorrent if other nodes boot it too, and else from the head.
# shellcheck disable=SC2154 # http_error comes from http.sh.

# The engines that seed.
seeding=''
# Seconds without another percent after which a node leaves its swarm.
swarm_patience=60

# PART FILE SHA-256: leaves the verified part in FILE, or fails with the cause in $http_error.
fetch_part() {
	engine='' swarm_error=''
	if fetch_from_swarm "$1" "$2"; then
		verify_part "$2" "$3" && seeding="$seeding $engine" && return
		swarm_error=$http_error
	fi
	[ -z "$swarm_error" ] || printf 'provision: fetching %s from the head alone, since %s\n' "$1" "$swarm_error"
	[ -z "$engine" ] || stop_engines "$engine"
	rm -f "$2"
	download "${ROOT_URL%/*}/$1" "$2" && verify_part "$2" "$3"
}

# FILE SHA-256
verify_part() {
	found=$(sha256sum <"$1")
	http_error="its SHA-256 is ${found%% *}, not $2: it was damaged on the head or on the way, or the node's memory is faulty"
	[ "${found%% *}" = "$2" ]
}

# PART FILE: sets $engine, which goes on to seed. It fails without a $swarm_error if the node is alone.
fetch_from_swarm() {
	swarm_build=${ROOT_URL%/*} swarm_work=$WORK/swarm/$1 swarm_percent=0
	swarm_path=swarm/${swarm_build##*/}/$1
	rm -rf "$swarm_work" "$2"
	mkdir -p "$swarm_work"
	# The engine's own files stay out of FILE's folder.
	ln -s "$2" "$swarm_work/part"
	# Each round keeps the pieces of the last, and first waits for a head that is away.
	for _ in 1 2 3 4 5; do
		# The torrent says what to write, so it comes by the window's channel.
		fetch "${WINDOW%/node/v1/*}/$swarm_path/torrent" "$swarm_work/torrent" ||
			{ swarm_error="it has no torrent: $http_error" && return 1; }
		[ -s "$swarm_work/torrent" ] || return 1
		swarm_pause=$(awk 'tolower($1) == "swarm-pause:" { print $2 + 0 }' "$WORK/headers")
		[ "$swarm_percent" -gt 0 ] || "${swarm_room:-true}" ||
			{ swarm_error="its memory has no room for the engine" && return 1; }
		load_engine || { swarm_error="it has no engine: $http_error" && return 1; }
		rm -f "$swarm_work/output"
		mkfifo "$swarm_work/output"
		start_engine "${swarm_build%/images/*}/$swarm_path" >"$swarm_work/output" &
		engine=$! swarm_again=''
		follow_engine <"$swarm_work/output" && return
		# On this signal it notes which pieces it has.
		[ -z "$swarm_error" ] || kill "$engine" 2>/dev/null || :
		wait "$engine" && swarm_status=0 || swarm_status=$?
		swarm_error=${swarm_error:-aria2 ended with status $swarm_status}
		engine=''
		[ -n "$swarm_again" ] || break
	done
	return 1
}

# Reads the engine's output until it has all. Only verified pieces count as progress, whatever arrives.
follow_engine() {
	swarm_error='' swarm_idle=0
	while read -r swarm_line; do
		case $swarm_line in
		*" 1 $swarm_work/part" | '[#'*' SEED('*) return 0 ;;
		*'Download aborted'*/pieces)
			swarm_error="the head does not seed" swarm_again=yes
			return 1
			;;
		'[#'*'%)'*)
			swarm_line=${swarm_line%%\%)*} swarm_idle=$((swarm_idle + 2))
			if [ "${swarm_line##*\(}" -gt "$swarm_percent" ]; then
				swarm_percent=${swarm_line##*\(} swarm_idle=0 swarm_again=yes
			fi
			[ "$swarm_idle" -lt "$swarm_patience" ] && continue
			swarm_error="the swarm gave it nothing for $swarm_patience seconds"
			return 1
			;;
		esac
	done
	swarm_again=''
	return 1
}

load_engine() {
	! command -v aria2c >/dev/null || return 0
	download "${ROOT_URL%/*}/swarm-tools" "$WORK/swarm/tools" &&
		verify_part "$WORK/swarm/tools" "$(cat /swarm-tools.sha256)" || return
	http_error="it cannot be unpacked"
	tar -xJf "$WORK/swarm/tools" -C / && rm "$WORK/swarm/tools"
}

# URL: it speaks only to the head and the peers that the head names. From the head it asks for single
# pieces at random, so that the few nodes whose turn it is bring different ones into the swarm. It
# repeats a refused connection with no pause, so its tries are limited.
start_engine() {
	exec aria2c --no-conf --no-netrc --all-proxy= --check-certificate=false --async-dns=false --disable-ipv6 \
		--enable-dht=false --enable-dht6=false --enable-peer-exchange=false --bt-enable-lpd=false \
		--dir="$swarm_work" --file-allocation=none --disk-cache=0 --auto-save-interval=0 \
		--listen-port=6881-6889 --bt-tracker="$1/announce" --bt-tracker-interval="$swarm_pause" \
		--bt-tracker-connect-timeout=10 --bt-tracker-timeout=10 \
		--enable-http-pipelining --stream-piece-selector=random --min-split-size=1M \
		--max-tries=300 --retry-wait="$swarm_pause" --connect-timeout=10 --timeout=30 \
		--console-log-level=error --show-console-readout=false --summary-interval=2 --enable-color=false \
		--seed-ratio=0 --stop-with-process=$$ \
		--on-bt-download-complete=echo --torrent-file="$swarm_work/torrent" "$1/pieces"
}

# ID...
stop_engines() {
	for engine; do
		kill -KILL "$engine" 2>/dev/null || :
		wait "$engine" 2>/dev/null || :
	done
}

# After this nothing listens, and nothing reads the files that fetch_part has left.
stop_sharing() {
	# shellcheck disable=SC2086 # A list of ids.
	stop_engines $seeding
	seeding=''
}
