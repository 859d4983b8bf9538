#!/bin/sh
# Each of Torque's commands is a link to this. The server answers with the shell that prints the result.
name=${0##*/}
case "$name $*" in
"qmgr "*-c*) ;;
"qmgr "*) set -- -c "$(cat)" "$@" ;;
esac
answer=$(printf '%s\0' "$name" "$@" |
	curl -q --silent --noproxy '*' --unix-socket "${0%/*}/socket" --header Expect: --data-binary @- http://localhost/) || exit 1
eval "$answer"
