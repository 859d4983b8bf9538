# shellcheck shell=sh
# Ready commands for checks and probes. Each says on its last line why it fails.

PATH=$PATH:/usr/sbin:/sbin:/opt/mx/bin:/opt/gm/bin

# [GBIT]: a port is active, and at least that fast.
has_infiniband() (
	why="there is no InfiniBand port"
	for port in "${ROOT:-}"/sys/class/infiniband/*/ports/*; do
		[ -e "$port/state" ] || continue
		! grep -qsx Ethernet "$port/link_layer" || continue
		read -r _ state <"$port/state"
		read -r rate _ <"$port/rate" || rate=0
		name=${port##*/infiniband/}
		if [ "$state" = ACTIVE ]; then
			[ "${rate%.*}" -lt "${1:-0}" ] || exit 0
			slow="$name runs at $rate Gb/s, not $1"
		fi
		why=${slow:-"$name is $state"}
	done
	echo "$why"
	exit 1
)

# [COUNT]: at least that many NVIDIA or AMD GPUs answer their driver.
has_gpus() (
	found=$(cat "${ROOT:-}"/sys/class/kfd/kfd/topology/nodes/*/gpu_id 2>/dev/null | grep -cv '^0$')
	if [ "$found" -eq 0 ] && command -v nvidia-smi >/dev/null; then
		listed=$(nvidia-smi -L 2>&1) || {
			echo "$listed"
			exit 1
		}
		found=$(echo "$listed" | grep -c '^GPU [0-9]')
	fi
	echo "found $found of ${1:-1} GPUs"
	[ "$found" -ge "${1:-1}" ]
)

# FOLDER [WORD...]: it is a mount point that answers, with each word as its type or an option.
has_mount() (
	# This also wakes an automounter.
	stat -f "${1:?has_mount needs a folder}/." >/dev/null || exit
	folder=$(readlink -f "$1")
	shift
	words=$(FOLDER=$folder awk '{ gsub(/\\040/, " ", $2) }
		$2 == ENVIRON["FOLDER"] && $3 != "autofs" { words = $3 "," $4 } END { print words }' /proc/mounts)
	[ -n "$words" ] || {
		echo "$folder is not mounted"
		exit 1
	}
	for word; do
		case ,$words, in *,"$word",*) continue ;; esac
		echo "$folder is not $word, but $words"
		exit 1
	done
)

# [COUNT]: the fabric's map has at least that many other hosts. A bad driver or cable can leave a
# card that is up and sees only itself.
sees_peers() (
	if command -v mx_info >/dev/null; then
		map=$(mx_info) || exit
		peers=$(echo "$map" | awk '/Mapped hosts:/ && $3 > n + 1 { n = $3 - 1 } END { print n + 0 }')
	elif command -v gm_board_info >/dev/null; then
		map=$(gm_board_info) || exit
		peers=$(echo "$map" | grep -E '^ *[0-9]+ +([0-9a-f]{2}:){5}' | grep -cv '(this node)')
	elif command -v ibhosts >/dev/null; then
		map=$(ibhosts) || exit
		own=$(cat "${ROOT:-}"/sys/class/infiniband/*/node_guid | tr -d :)
		peers=$(echo "$map" | grep '^Ca' | grep -cvF "${own:-none}")
	else
		echo "it has none of mx_info, gm_board_info and ibhosts"
		exit 1
	fi
	case $peers in
	0) echo "it sees only itself" ;;
	*) echo "it sees $peers of ${1:-1} peers" ;;
	esac
	[ "$peers" -ge "${1:-1}" ]
)
