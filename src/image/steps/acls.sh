#!/bin/sh
# Runs in the tree. squashfs cannot hold ACLs, so they are listed for whatever unpacks or mounts it.
set -eu

list=/usr/lib/provision/acls
rm -f $list
command -v getfacl >/dev/null || exit 0
cd /run/tree
find . \( -path ./run -o -path ./dev \) -prune -o ! -type l -print0 | LC_ALL=C sort -z |
	xargs -0 getfacl --skip-base --numeric >/run/provision/acls
[ ! -s /run/provision/acls ] || install -m 0644 /run/provision/acls $list
