# shellcheck shell=sh
# Makes the image below $ROOT into this node.
# shellcheck disable=SC2154 # http_error comes from http.sh.

# Before anything is erased: the image may be older than the inventory.
check_image() {
	[ -z "$SLURM_SERVER" ] || [ -f /image/usr/lib/systemd/system/slurmd.service ] ||
		fail "the image has no slurmd; run \`provision image build\`"
}

configure_system() {
	step "configuring the system"
	echo "$NODE_NAME" >"$ROOT/etc/hostname"
	printf %s "$HOSTS" >"$ROOT/etc/hosts"
	rm -f "$ROOT/etc/resolv.conf"
	printf %s "$RESOLVER" >"$ROOT/etc/resolv.conf"
	mkdir -p "$ROOT/etc/systemd/network" "$ROOT/etc/provision"
	# Bonds and VLANs take over a port's MAC, but have no permanent one.
	printf '[Match]\nPermanentMACAddress=%s\n\n%s' "$BOOT_MAC" "$NETWORK" \
		>"$ROOT/etc/systemd/network/50-provision.network"
	echo "$HEAD_URL" >"$ROOT/etc/provision/url"
	if [ -n "$ADMIN_KEYS" ]; then
		(umask 077 && mkdir -p "$ROOT/root/.ssh" && printf %s "$ADMIN_KEYS" >"$ROOT/root/.ssh/authorized_keys")
	fi
	if [ -n "$SLURM_SERVER" ]; then
		printf 'SLURMD_OPTIONS="--conf-server %s -N %s"\n' "$SLURM_SERVER" "$NODE_NAME" >"$ROOT/etc/default/slurmd"
	else
		# The image may be shared with nodes that do run jobs.
		rm -f "$ROOT"/etc/systemd/system/multi-user.target.wants/slurmd.service \
			"$ROOT"/etc/systemd/system/multi-user.target.wants/munge.service
	fi
	configure_repos
}

configure_repos() {
	if [ -n "$APT_SOURCES" ] && [ -d "$ROOT/etc/apt" ]; then
		mkdir -p "$ROOT/etc/apt/sources.list.d" "$ROOT/etc/apt/keyrings"
		printf %s "$APT_SOURCES" >"$ROOT/etc/apt/sources.list.d/provision.list"
		for repo in $APT_KEYS; do
			fetch "$HEAD_URL/mirror/$repo/provision-key.asc" "$ROOT/etc/apt/keyrings/provision-$repo.asc" ||
				fail "cannot fetch the key of the repo $repo: $http_error"
		done
		# Where the head has the image's own release, the archives it was built from are not asked.
		release=$(sed -n 's/^VERSION_CODENAME=//p' "$ROOT/usr/lib/os-release" 2>/dev/null) || :
		case $APT_SOURCES in
		*" ${release:-/} "*) : >"$ROOT/etc/apt/sources.list" ;;
		esac
	fi
	if [ -n "$YUM_REPOS" ] && [ -d "$ROOT/etc/yum.repos.d" ]; then
		printf %s "$YUM_REPOS" >"$ROOT/etc/yum.repos.d/provision.repo"
	fi
}

# COMMAND...
in_system() {
	chroot "$ROOT" /usr/bin/env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
		LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive "$@" </dev/null
}

enter_system() {
	for folder in dev proc sys; do mount -o bind "/$folder" "$ROOT/$folder"; done
	mount -t tmpfs -o mode=0755 run "$ROOT/run"
}

# A daemon that `post` started would keep the disk busy and, on a diskless node, live on unmanaged.
leave_system() {
	for process in /proc/[0-9]*; do
		[ "$(readlink "$process/root" 2>/dev/null)" != "$ROOT" ] || kill -KILL "${process#/proc/}" || :
	done
	for folder in dev proc sys run; do umount -l "$ROOT/$folder"; done
}

run_post() {
	[ -n "$POST" ] || return 0
	step "running \`post\`"
	printf '%s\n' "$POST" >"$ROOT/run/post"
	in_system sh -e /run/post
}
