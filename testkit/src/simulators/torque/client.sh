#!/bin/sh
# Each of Torque's commands is a link to this. The server answers with the shell that prints the result.
name=${0##*/}
if [ "$name $1" = "host.sh as" ]; then
	export TORQUE_USER="$2"
	shift 2
	exec "$@"
fi
answer=$(printf '%s\0' "${TORQUE_USER:-root}" "$name" "$@" |
	curl -q --silent --noproxy '*' --unix-socket "${0%/*}/socket" --header Expect: --data-binary @- http://localhost/) || exit 1
eval "$answer"
