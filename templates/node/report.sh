# shellcheck shell=sh
# The fields of a report.

# {% include "node/identity.sh" %}

check_seconds=${CHECK_SECONDS:-60}
output=$(mktemp) || exit
trap 'rm -f "$output"' EXIT

report_hardware() {
	echo "cpus $(grep -c '^cpu[0-9]' /proc/stat)"
	report_topology
	awk '$1 == "MemTotal:" { print "memory_kib", $2 }' /proc/meminfo
	echo "kernel $(uname -r)"
	# At most 256, to stay within the size of a request.
	for block in /sys/block/*; do
		case ${block##*/} in sr[0-9]* | fd[0-9]*) continue ;; esac
		[ -e "$block/device" ] || continue
		! grep -qsx 1 "$block/hidden" || continue
		sectors=$(cat "$block/size")
		[ "$sectors" -eq 0 ] || echo "disk ${block##*/} $((sectors * 512))"
	done | head -n 256
	print_identity
	report_parts
	report_gpus
}

# The sockets and cores of the online CPUs, as hwloc counts them for slurmd. The two cores of an
# Opteron's module are each other's thread siblings, and only `core_id` tells them apart.
report_topology() {
	printf '%s\n' "${SYS:-/sys}"/devices/system/cpu/cpu[0-9]* | awk '
		function value(name, file, line) {
			file = $0 "/" name
			getline line <file
			close(file)
			return line ""
		}
		value("online") != "0" {
			socket = value("topology/core_siblings")
			core = value("topology/thread_siblings")
			if (socket !~ /[1-9a-f]/ || core !~ /[1-9a-f]/) unknown = 1
			if (!seen["socket " socket]++) sockets++
			if (!seen["core " core " " value("topology/core_id")]++) cores++
		}
		END { if (cores && !unknown) printf "sockets %d\ncores %d\n", sockets, cores }'
}

# A sick GPU can block whoever reads its driver's files.
report_gpus() {
	run_limited gpu_files 2>/dev/null
	[ "$status" -ne 0 ] || sed -n 's|^/dev/|gpu &|p' "$output"
}

# NAME: the distinct lines of standard input as one value, since devices swap names between boots.
part() {
	LC_ALL=C tr -d '\000-\011\013-\037' | LC_ALL=C sort -u | awk -v name="$1" '
		NF { $1 = $1; all = all (all == "" ? "" : ", ") $0 }
		END { if (all != "") print "part", name, substr(all, 1, 200) }'
}

# NAME FILE...
part_from() {
	part_name=$1
	shift
	for file; do [ ! -r "$file" ] || { cat "$file" && echo; }; done | part "$part_name"
}

report_parts() {
	sys=${SYS:-/sys}
	sed -n 's/^\(model name\|cpu\)[[:space:]]*: *//p' /proc/cpuinfo | part cpu_model
	sed -n 's/^microcode[[:space:]]*: *//p' /proc/cpuinfo | part microcode
	# Before Linux 3.15 the device tree is only in /proc.
	tree=$sys/firmware/devicetree/base
	[ -d "$tree" ] || tree=/proc/device-tree
	part_from board "$sys/class/dmi/id/board_name" "$tree/model"
	part_from bios "$sys/class/dmi/id/bios_version" "$tree/openprom/model"
	part_from disk_model "$sys"/block/nvme*/device/model "$sys"/block/sd*/device/model
	part_from disk_firmware "$sys"/block/nvme*/device/firmware_rev "$sys"/block/sd*/device/rev
	part_from infiniband_card "$sys"/class/infiniband/*/board_id
	part_from infiniband_firmware "$sys"/class/infiniband/*/fw_ver
}

# Sets $status. The output goes to a file: a command stuck on a dead mount would hold a pipe open.
run_limited() {
	started=$(date +%s)
	# shellcheck disable=SC2016
	env "READY_PROBES=${READY_PROBES:-}" timeout -s KILL "$check_seconds" \
		sh -c 'eval "$READY_PROBES"; '"$1" </dev/null >"$output" 2>&1
	status=$?
	if [ "$status" -ge 124 ] && [ $(($(date +%s) - started)) -ge "$check_seconds" ]; then
		status=124
		printf '\nno result after %s seconds\n' "$check_seconds" >>"$output"
	fi
}

# FIELD NAME COMMAND
examine() {
	run_limited "$3" 2>/dev/null
	line=$(tail -c 4096 "$output" | LC_ALL=C tr '\r\t' '\n ' | LC_ALL=C tr -d '\000-\011\013-\037\177' |
		LC_ALL=C awk 'NF { line = $0 } END { print substr(line, 1, 200) }')
	printf '%s %s %s %s\n' "$1" "$2" "$status" "$line"
}

# NAME COMMAND
check() {
	examine check "$@"
}

# NAME COMMAND
probe() {
	examine probe "$@"
}
