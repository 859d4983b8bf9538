#!/bin/sh
# Runs in the tree. squashfs cannot hold ACLs, so they are listed for whatever unpacks or mounts it.
set -eu

if ! command -v getfacl >/dev/null; then
	first=$(tr '\0' '\n' </usr/lib/provision/acl-paths | head -n 1 | tr -c '[:print:]\n' '?')
	echo "${first#.} has an ACL, which would be lost; add the package \`acl\`" >&2
	exit 1
fi
xargs -0 getfacl --absolute-names --numeric </usr/lib/provision/acl-paths >/usr/lib/provision/acls
