# shellcheck shell=sh
# Prints slurmd's version and, if that is due, whether slurmd can launch a task. The head sets the
# variables in capitals. `srun --no-allocate` goes straight to slurmd, so it needs no queue, account
# or free CPU, and works on a drained node.

PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
# A Slurm that was built from source may have a prefix of its own, which only its unit names.
program=$(timeout 10 systemctl show -p ExecStart slurmd 2>/dev/null | sed -n 's|.*{ path=\(/[^ ]*/slurmd\) .*|\1|p')
[ -z "$program" ] || PATH=${program%/*}:${program%/*}/../bin:$PATH
work=${ROOT:-}/run/provision
said=$work/launch-output

# RESULT [WHY]
conclude() {
	printf 'launch %s\n' "$(printf '%.280s' "$*" | LC_ALL=C tr -c ' -~' ' ')"
	exit 0
}

# It fetches its configuration before anything else.
slurmd_is_up() {
	grep -qsx slurmd /proc/[0-9]*/comm && { [ -e /run/slurm/conf/slurm.conf ] || [ -e /etc/slurm/slurm.conf ]; }
}

# What slurmd or slurmstepd last complained of, after a colon. They always miss PMIx, if it is absent.
logged_error() {
	timeout 10 journalctl -q -b -u slurmd -n 40 -o cat 2>/dev/null | awk '
		/pmix|initialization failed/ { next }
		sub(/.*(fatal|error): /, "") { last = $0 }
		END { if (last != "") print ": " last }'
}

wait_for_slurmd() {
	echo >>"$work/launch-tries"
	tries=$(wc -l <"$work/launch-tries")
	# At boot slurmd starts only after the first report.
	if [ "$tries" -gt 1 ]; then patience=$((${PATIENCE:-30} * 4)); else patience=0; fi
	until slurmd_is_up; do
		if [ "$patience" -le 0 ]; then
			[ "$tries" -gt 3 ] || echo 0 >"$work/soon"
			conclude waiting "slurmd has not started$(logged_error)"
		fi
		sleep 0.25
		patience=$((patience - 1))
	done
}

# Slurm 22.05's srun exits 0 after some failures. A site's task prolog may not like a made-up job,
# but it runs only in a task that was launched.
launch() {
	(cd / && exec timeout -s KILL 60 env -i "PATH=$PATH" srun --no-allocate "--nodelist=$NODE_NAME" \
		--mpi=none --prolog=none --epilog=none echo launched) </dev/null >"$said" 2>&1
	grep -qE '^launched$|TaskProlog failed' "$said" && ! grep -q 'can not be executed' "$said"
}

# What can be told without a launch.
inspect() {
	if program=$(command -v slurmd) && program=$(readlink -f "$program"); then
		[ -x "${program%/*}/slurmstepd" ] || conclude failed "it has no slurmstepd"
	fi
	case $PLUGINS in
	*cgroup*) grep -qE '^[^ ]+ [^ ]+ cgroup2? ' /proc/mounts || conclude failed "it has no cgroups" ;;
	esac
	conclude passed
}

version=$(timeout 10 slurmd -V </dev/null 2>/dev/null | awk '{ print $NF; exit }')
[ -z "$version" ] || echo "daemon_version $version"
[ -n "$LAUNCH_IS_DUE" ] || exit 0
[ -z "$LAUNCH_IS_WAIVED" ] || conclude passed

[ -n "$BATCH_UID" ] || conclude waiting "the controller has not said which user it runs as"
# With another uid slurmd registers, and launches for root, but refuses the controller's orders.
uid=$(id -u "$BATCH_USER" 2>/dev/null) || conclude failed "it has no user $BATCH_USER"
[ "$uid" = "$BATCH_UID" ] || conclude failed "its user $BATCH_USER has the uid $uid, and the controller's has $BATCH_UID"
for prolog in $PROLOGS; do
	# Slurm does not mind a pattern that matches nothing.
	case $prolog in *[*?]*) continue ;; esac
	[ -x "$prolog" ] || conclude failed "its prolog $prolog cannot be run"
done
wait_for_slurmd
if [ -n "$NEEDS_REAL_JOB" ] || ! command -v srun >/dev/null; then inspect; fi

# slurmd may have only just started.
for pause in 0 0.5 1.5 5; do
	sleep $pause
	! launch || conclude passed
done
slurmd_is_up || conclude waiting "slurmd has stopped$(logged_error)"
why=$(sed -n 's/^srun: \(error\|fatal\): \(Task launch for [^:]*: \)\?//p' "$said" | head -n 1)
conclude failed "${why:-srun gave no answer}$(logged_error)"
