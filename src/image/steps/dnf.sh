#!/bin/sh
# Changes the packages of ./tree with the head's dnf, confined beside it. Arguments: the release, the
# processor, an order, and that order's words.
#
# Where rpm keeps its database, and in which format, differs from one release to the next. So the head's
# rpm has one of its own from `open` to `close`, and the two exchange the packages' headers.
set -euf

release=$1 arch=$2 order=$3
shift 3
database=/run/provision/rpmdb

confined() {
	setsid --wait unshare --mount --pid --fork --kill-child sh enter.sh "$@"
}

# The last macro keeps the package `filesystem` from changing what is mounted.
beside() {
	# shellcheck disable=SC2016
	confined --beside sh -c 'printf "%s\n" "%_dbpath $0" "%_netsharedpath /dev:/proc:/sys" >/root/.rpmmacros &&
		exec "$@"' $database "$@"
}

run_dnf() {
	beside dnf --assumeyes --noplugins --config=/tree/run/provision/dnf.conf --installroot=/tree \
		--releasever="$release" --forcearch="$arch" --nodocs --setopt=install_weak_deps=0 \
		--setopt=cachedir=/run/provision/cache --setopt=logdir=/run/provision/log --setopt=metadata_expire=never \
		--setopt=clean_requirements_on_remove=0 --setopt=protect_running_kernel=0 --setopt=protected_packages= "$@"
}

add() {
	# shellcheck disable=SC2046 # No package's name has a space.
	run_dnf $(sed 's/^/--exclude=/' excluded) --allowerasing "$@"
}

# FORMAT [GLOB]
query() {
	format=$1
	shift
	beside rpm --root /tree -qa --qf "$format\n" "$@"
}

# SELinux keeps a program with rpmdb's label from every database but the head's, and a copy has none.
beside_rpmdb() {
	# shellcheck disable=SC2016
	beside sh -c 'cp "$(command -v rpmdb)" /tmp/ && exec /tmp/rpmdb --root /tree "$0"' "$1"
}

# A driver may ask for the newest kernel's headers, which bring that kernel without most of its modules.
require_whole_kernels() {
	query '%{NAME} %{VERSION}-%{RELEASE}' kernel-core kernel-modules >kernels-installed
	grep -q '^kernel-modules ' kernels-installed || return 0
	sed -n 's/^kernel-core //p' kernels-installed | while read -r version; do
		grep -qxF "kernel-modules $version" kernels-installed && continue
		echo "a package has brought only a part of the kernel $version; set \`kernel\` to the version that you want"
		exit 1
	done
}

has_own_rpm() {
	confined sh -c 'command -v rpmdb' >/dev/null 2>&1
}

# shellcheck disable=SC2016,SC2046
case $order in
open)
	if has_own_rpm; then
		confined rpmdb --exportdb >headers
		beside_rpmdb --importdb <headers
	else
		beside sh -c '[ ! -d /tree/var/lib/rpm ] || mv /tree/var/lib/rpm "/tree$0"' $database
	fi
	;;
streams)
	add module switch-to "$@"
	;;
install)
	echo "I: installing packages"
	add install "$@"
	require_whole_kernels
	;;
optional)
	for name; do
		if [ -n "$(run_dnf --quiet repoquery "$name")" ]; then
			add install "$name"
		else
			echo "I: note: some network cards need $name, which its repos lack"
		fi
	done
	;;
remove)
	run_dnf remove "$@"
	;;
hold)
	query '%{NAME} %{VERSION}-%{RELEASE}' 'kernel*' >kernels-installed
	run_dnf --quiet repoquery --qf '%{name} %{version}-%{release}' 'kernel*' >kernels
	cat kernels-installed >>kernels
	awk -v held="$1" '$2 == held { print $1 }' kernels | sort -u >held
	if ! grep -qx -e kernel -e kernel-core held; then
		echo "its repos have no kernel $1. They have:" $(sed -n 's/^kernel //p' kernels | sort -uV)
		exit 1
	fi
	# No other version is taken of what the kernel's source makes, even as another package's dependency.
	others() {
		awk -v held="$1" 'FILENAME == "held" { ours[$1]; next }
			$2 != held && ($1 in ours || $1 ~ /^kernel(-(core|modules|devel|uki).*)?$/) { print $1 "-" $2 }' held "$2"
	}
	others "$1" kernels | sort -u >>excluded
	echo "I: installing the kernel $1"
	add install $({ echo kernel && cut -d ' ' -f 1 kernels-installed; } | grep -Fxf held | sort -u | sed "s/\$/-$1/")
	query '%{NAME} %{VERSION}-%{RELEASE}' 'kernel*' >kernels-installed
	set -- $(others "$1" kernels-installed)
	[ $# = 0 ] || run_dnf remove "$@"
	;;
list)
	query '%{NAME}.%{ARCH}' >installed
	sed -i '/^gpg-pubkey\./d' installed
	;;
close)
	query '%{NAME}.%{ARCH} %{EVR}' >packages
	if has_own_rpm; then
		beside_rpmdb --exportdb >headers
		confined sh -ec 'folder=$(rpm --eval %_dbpath); mkdir -p "$folder"; rm -rf "${folder:?}"/*; rpmdb --importdb' <headers
	else
		beside sh -c 'mkdir -p /tree/var/lib && mv -T "/tree$0" /tree/var/lib/rpm' $database
	fi
	;;
esac
