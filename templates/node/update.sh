# shellcheck shell=sh
# A rollout's errand: upgrade the packages. The head sets $ATTEMPT and $HEAD, and for a rollback
# $BACK_TO_KERNEL. The work runs behind the agent's back, so that the node does not fall silent,
# and each further run of this script says how it is going.

PATH=$PATH:/usr/sbin:/sbin
umask 022
work=${ROOT:-}/run/provision
result=$work/update-$ATTEMPT
log=${ROOT:-}/var/log/provision-update.log

apt_get() {
	apt-get -q -y -o DPkg::Lock::Timeout=300 \
		-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

by_apt() {
	export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
	lists='' preferences=''
	eval "$(apt-config shell lists Dir::State::lists/d preferences Dir::Etc::preferences/f)"
	# apt ignores an index that is older than the one it has.
	rm -f "${lists:?}"*Release
	# An earlier try may have been cut short. If this does not mend it, apt says so.
	dpkg --force-confdef --force-confold --configure -a
	apt_get -o APT::Update::Error-Mode=any update || return
	[ -n "$BACK_TO_KERNEL" ] || {
		apt_get dist-upgrade
		return
	}
	{
		cat "$preferences" 2>/dev/null
		printf '\nPackage: *\nPin: origin "%s"\nPin-Priority: 1001\n' "$HEAD"
	} >"$work/preferences"
	apt_get -o "Dir::Etc::preferences=$work/preferences" --allow-downgrades dist-upgrade || return
	for kernel in $(newer_kernels); do
		owner=$(dpkg-query -S "$kernel") && apt_get remove "${owner%%:*}" || return
	done
}

# TOOL
by_rpm() {
	"$1" clean metadata || return
	[ -n "$BACK_TO_KERNEL" ] || {
		"$1" -y upgrade
		return
	}
	"$1" -y distro-sync || return
	# dnf would not remove the kernel that runs.
	for kernel in $(newer_kernels); do
		rpm -qa 'kernel*' | grep -F -e "-${kernel#/boot/vmlinuz-}" | xargs -r rpm -e || return
	done
}

# Each is a package of its own, which no downgrade removes, and the loader starts the newest.
newer_kernels() {
	[ -e "${ROOT:-}/boot/vmlinuz-$BACK_TO_KERNEL" ] || return 0
	for file in "${ROOT:-}"/boot/vmlinuz-[0-9]*; do echo "${file#"${ROOT:-}"}"; done | sort -V |
		awk -v old="/boot/vmlinuz-$BACK_TO_KERNEL" 'newer; $0 == old { newer = 1 }'
}

upgrade() {
	if command -v apt-get >/dev/null; then
		by_apt
	elif command -v dnf >/dev/null; then
		by_rpm dnf
	elif command -v yum >/dev/null; then
		by_rpm yum
	else
		echo "it has none of apt-get, dnf and yum"
		return 1
	fi
}

(
	flock -n 9 && [ ! -e "$result" ] || exit 0
	# A daemon that a package starts must not inherit the lock.
	if (upgrade) >"$log" 2>&1 9>&-; then
		echo "done"
	else
		echo "failed its update failed: $(tail -n 2 "$log" | tail -c 240 | LC_ALL=C tr -c ' -~' ' ')"
	fi >"$result.new"
	mv "$result.new" "$result"
) </dev/null >/dev/null 2>&1 9>"$work/update.lock" &

waited=0
while [ ! -e "$result" ] && [ "$waited" -lt "${UPDATE_SECONDS:-60}" ]; do
	sleep 1
	waited=$((waited + 1))
done
# The head has the next step at once, or this one again.
echo 0 >"$work/soon"
echo "errand $ATTEMPT $(cat "$result" 2>/dev/null || echo running)"
