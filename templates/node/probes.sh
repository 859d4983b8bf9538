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

# Prints the device file of each GPU that its driver knows, whether or not the file is there. They
# are of the maker that has more, and AMD's are in the order in which ROCm numbers them.
gpu_files() (
	nvidia=$(cat "${ROOT:-}"/proc/driver/nvidia/gpus/*/information 2>/dev/null |
		awk '/^Device Minor:/ { print $3 }' | sort -n | sed 's|^|/dev/nvidia|')
	amd=$(cd "${ROOT:-}/sys/class/kfd/kfd/topology/nodes" 2>/dev/null &&
		grep -sH '^drm_render_minor [1-9]' [0-9]*/properties | sort -n | sed 's|.* |/dev/dri/renderD|')
	if [ "$(echo "$amd" | grep -c .)" -gt "$(echo "$nvidia" | grep -c .)" ]; then
		echo "$amd"
	else
		echo "$nvidia"
	fi
)

# [COUNT]: at least that many GPUs have the device files that slurmd and jobs open. NVIDIA's driver
# leaves it to its tools to make them.
has_gpu_devices() (
	wanted=${1:-1} listed='' complaint=''
	if command -v nvidia-smi >/dev/null; then
		listed=$(nvidia-smi -L 2>&1)
		complaint=$(echo "$listed" | grep -v '^GPU [0-9]\|^ *MIG \|^ *$' | head -n 1)
	fi
	files=$(gpu_files | head -n "$wanted")
	found=$(echo "$files" | grep -c .)
	case $files in
	/dev/dri/*) files="/dev/kfd $files" complaint='' ;;
	/dev/nvidia*)
		files="$files /dev/nvidiactl /dev/nvidia-uvm"
		[ -z "$listed" ] || answering=$(echo "$listed" | grep -c '^GPU [0-9]')
		[ "${answering:-$found}" -ge "$found" ] || found=$answering
		;;
	*)
		[ -d "${ROOT:-}/proc/driver/nvidia" ] || [ -d "${ROOT:-}/sys/class/kfd" ] ||
			complaint=${complaint:-"neither NVIDIA's driver nor AMD's is loaded"}
		;;
	esac
	[ "$found" -ge "$wanted" ] || {
		echo "found $found of $wanted GPUs${complaint:+: $complaint}"
		exit 1
	}
	for file in $files; do
		[ ! -e "${ROOT:-}$file" ] || continue
		case $file in
		/dev/nvidia-uvm) said=$(nvidia-modprobe -u -c 0 2>&1) ;;
		/dev/nvidiactl) said=$(nvidia-modprobe -c 255 2>&1) ;;
		/dev/nvidia*) said=$(nvidia-modprobe -c "${file#/dev/nvidia}" 2>&1) ;;
		*) said='' ;;
		esac
		[ ! -e "${ROOT:-}$file" ] || continue
		echo "$file is missing${said:+: $said}" | head -n 1
		exit 1
	done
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

# The boot found or made the node's local partitions, and they can still be written.
has_local_partitions() (
	notes=${ROOT:-}/etc/provision
	! grep -s . "$notes/local-fault" || exit 1
	[ -f "$notes/local-mounts" ] || exit 0
	while read -r folder; do has_mount "$folder" rw || exit; done <"$notes/local-mounts"
)

# FOLDER-IN-SYSFS: the arrays that a block device is, or is on.
arrays_below() (
	[ ! -d "$1/md" ] || basename "$(readlink -f "$1")"
	for below in "$1"/slaves/*; do [ ! -e "$below" ] || arrays_below "$below"; done
)

# MOUNT|swap: the arrays that it is on.
arrays_of() (
	if [ "$1" = swap ]; then
		awk '$2 == "partition" { sub(/.*\//, "", $1); print "class/block/" $1 }' "${ROOT:-}/proc/swaps"
		# The kernel shows a device file that LVM made itself by that name.
		for name in "${ROOT:-}"/sys/block/dm-*/dm/name; do
			! grep -qs "^/dev/mapper/$(cat "$name" 2>/dev/null) " "${ROOT:-}/proc/swaps" || echo "block/$(basename "${name%/dm/name}")"
		done
	else
		awk -v folder="$1" '$5 == folder { print "dev/block/" $3 }' "${ROOT:-}/proc/self/mountinfo"
	fi | while read -r block; do arrays_below "${ROOT:-}/sys/$block"; done
)

# 'MOUNT...' MEMBER...: the arrays that those are on have each member, which are named in their order.
has_whole_arrays() (
	arrays=$(for folder in $1; do arrays_of "$folder" | sed "s|\$| $folder|"; done | awk '!seen[$1]++')
	slot=0 faults=''
	shift
	for member; do
		lacking='' how="is missing from"
		while read -r array folder; do
			[ -n "$array" ] || continue
			place=${ROOT:-}/sys/block/$array/md/rd$slot
			[ "$slot" -lt "$(sed 's/ .*//' "${place%/*}/raid_disks")" ] || continue
			state=missing
			[ ! -e "$place/block/size" ] || read -r state <"$place/state"
			case $state in
			*faulty*) how="has failed in" ;;
			*in_sync*) continue ;;
			*spare*) how="is being rebuilt in" ;;
			esac
			lacking="${lacking:+$lacking, }$array ($folder)"
		done <<END
$arrays
END
		slot=$((slot + 1))
		[ -z "$lacking" ] || faults="${faults:+$faults, and }member $slot ($member) $how $lacking"
	done
	echo "${faults:-no array is degraded}"
	[ -z "$faults" ]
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
