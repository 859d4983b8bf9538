# shellcheck shell=sh

run_pre() {
	[ -n "$PRE" ] || return 0
	step "running \`pre\`"
	printf '%s\n' "$PRE" >"$WORK/pre"
	sh -e "$WORK/pre" </dev/null
}
