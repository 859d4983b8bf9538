#!/bin/sh
# Changes the packages of ./tree with the head's apt, which keeps its files in ./apt and leaves all that
# touches the tree to dpkg.sh. Arguments: the release, the processor, an order, and that order's words.
set -euf

arch=$2 order=$3
shift 3
export APT_CONFIG="$PWD/apt/apt.conf"
marks=/var/lib/apt/extended_states
hold_file=/etc/apt/preferences.d/provision-kernel

in_tree() {
	setsid --wait unshare --mount --net --pid --fork --kill-child sh enter.sh "$@"
}

# Reads dpkg's state, and lists the packages in ./installed.
look() {
	in_tree cat /var/lib/dpkg/status >apt/status
	awk '$1 == "Package:" { name = $2 } $1 == "Status:" && $4 == "installed" { print name }' apt/status >installed
}

apt_get() {
	apt-get --yes "$@"
	look
}

# PRIORITY NAME...
pin() {
	priority=$1
	shift
	printf 'Package: %s\nPin: version *\nPin-Priority: %s\n\n' "$*" "$priority"
}

# Prints the installed packages that fit any of these globs.
matching() {
	while read -r name; do
		for glob; do
			# shellcheck disable=SC2254
			case $name in $glob) echo "$name" && break ;; esac
		done
	done <installed
}

purge() {
	[ $# = 0 ] || apt_get purge --allow-remove-essential --allow-change-held-packages "$@"
}

# Whatever brought some kernel's headers wants those of the held one.
match_headers() {
	[ ! -f held ] || [ -z "$(matching 'linux-headers-*')" ] || apt_get install "linux-headers-$(cat held)"
}

# shellcheck disable=SC2046 # No package's name has a space.
case $order in
open)
	mkdir -p apt/etc/apt/apt.conf.d apt/etc/apt/preferences.d apt/etc/apt/sources.list.d \
		apt/var/lib/apt/lists/partial apt/var/cache/apt/archives/partial apt/var/log/apt
	chmod +x dpkg.sh
	cat apt.conf - >"$APT_CONFIG" <<-END
		Dir "$PWD/apt/";
		Dir::Bin::dpkg "$PWD/dpkg.sh";
		Dir::Etc::sourcelist "$PWD/repos/sources.list";
		Dir::State::status "$PWD/apt/status";
		APT::Architecture "$arch";
		APT::Architectures { "$arch"; };
		APT::Cmd::Pattern-Only "true";
		APT::Install-Recommends "false";
		APT::Sandbox::User "root";
		APT::Update::Error-Mode "any";
		Acquire::Languages "none";
		Dpkg::Install::Recursive "false";
		Dpkg::Install::Recursive::Force "true";
		Dpkg::Use-Pty "false";
	END
	[ ! -s excluded ] || pin -1 $(cat excluded) >apt/etc/apt/preferences.d/excluded
	in_tree sh -c "[ ! -f $marks ] || cat $marks" >"apt$marks"
	# Packages would renew an initrd that they find.
	in_tree sh -c 'rm -f /boot/initrd.img-*'
	look
	apt-get update
	;;
install)
	echo "I: installing packages"
	apt_get install "$@"
	match_headers
	;;
optional)
	lacking=
	for name; do
		shift
		if apt-cache policy "$name" | grep -q 'Candidate: [^(]'; then set -- "$@" "$name"; else lacking="$lacking $name"; fi
	done
	[ -z "$lacking" ] || echo "I: note: some network cards need firmware that its repos lack (Debian's is in non-free-firmware):$lacking"
	[ $# = 0 ] || apt_get install "$@"
	;;
remove)
	purge $(matching "$@")
	;;
hold)
	if ! apt-cache show "linux-image-$1" >/dev/null 2>&1; then
		echo "its repos have no kernel $1. They have:" \
			$(apt-cache pkgnames linux-image- | sed -n '/-dbg$/d; /-unsigned$/d; s/^linux-image-\([0-9]\)/\1/p' | sort -V)
		exit 1
	fi
	echo "I: installing the kernel $1"
	echo "$1" >held
	{
		pin 500 "linux-image-$1" "linux-image-$1-*"
		pin -1 'linux-image-*'
	} >"apt$hold_file"
	# Ubuntu has most drivers in a package of their own.
	apt_get install "linux-image-$1" $(apt-cache pkgnames "linux-modules-extra-$1" | grep -Fx "linux-modules-extra-$1")
	match_headers
	# Headers that all flavours share have only the version's number in their name.
	purge $(matching 'linux-image-*' 'linux-headers-*' 'linux-modules-*' | sed 's/$/-/' |
		grep -vF -e "-$1-" -e "linux-headers-${1%%-[a-z]*}-" | sed 's/-$//')
	;;
list) ;;
close)
	if [ -f held ]; then
		in_tree sh -c "mkdir -p ${hold_file%/*} && cat >$hold_file" <"apt$hold_file"
		matching "linux-*-$(cat held)" | sed 's/$/ hold/' | in_tree dpkg --set-selections
	fi
	in_tree sh -c "mkdir -p ${marks%/*} && cat >$marks" <"apt$marks"
	;;
esac
