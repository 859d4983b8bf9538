# shellcheck shell=sh
# Files. For each one that we manage, $state/files/ID says `KIND ACTIONS PATH`, and ID.original
# is what was there before.
# shellcheck disable=SC2154 # state and newline come from common.sh.

block_start='# provision: start of the lines that it manages'
block_end='# provision: end'

command -v cmp >/dev/null || cmp() { [ "$(sha256sum <"$2")" = "$(sha256sum <"$3")" ]; }

exists() {
	[ -e "$1" ] || [ -L "$1" ]
}

# ACTIONS, joined by commas. They are noted before the file changes, so an interruption loses none.
queue() {
	rest=$1,
	while [ -n "$rest" ]; do
		action=${rest%%,*} rest=${rest#*,}
		case $action in
		-) ;;
		reboot:*) wants_reboot "${action#*:}" ;;
		*) if is_live || [ "$action" = accounts ]; then remember "$state/pending" "$action"; fi ;;
		esac
	done
}

# KIND ID PATH MODE USER GROUP IF-NEW IF-CHANGED TEXT
manage() {
	kind=$1 record=$state/files/$2 path=$3 mode=$4 user=$5 group=$6 actions=$8 text=$9
	place_in_torque_home || return 0
	if [ "$kind" = port ]; then
		path=$(echo "$path" | sed "s/@BOOT_PORT@/$BOOT_PORT/")
		text=$(printf %s "$text" | sed -e "s/@BOOT_PORT@/$BOOT_PORT/g" -e "s/@BOOT_MAC@/$BOOT_MAC/g")$newline
	fi
	[ ! -d "$path" ] || [ -L "$path" ] || failed "cannot write $path: it is a folder" || return
	exists "$path" || actions=$7
	if [ ! -f "$record" ] && exists "$path" && [ "$kind" != head ] && [ "$kind" != tail ]; then
		attempt "keep the original of $path" cp -pPf "$path" "$record.original" || return
	fi
	echo "$kind $8 $path" >"$record" || failed "cannot write to $state" || return
	attempt "write $path" converge
}

converge() {
	if [ "$kind" = link ]; then
		[ "$(readlink "$path")" != "$text" ] || return 0
	else
		print_contents >"$state/new" || return
		! is_as_declared || return 0
	fi
	replace
}

print_contents() {
	case $kind in
	base64) printf %s "$text" | base64 -d ;;
	head | tail) print_with_block "$block_start$newline$text$block_end$newline" ;;
	*) printf %s "$text" ;;
	esac
}

# BLOCK: the file, with this in the place of our old one.
print_with_block() {
	if ! grep -qsxF "$block_start" "$path"; then
		[ "$kind" != head ] || printf %s "$1" || return
		[ ! -f "$path" ] || awk 1 "$path" || return
		[ "$kind" != tail ] || printf %s "$1"
	elif ! grep -qxF "$block_end" "$path"; then
		echo "the line \`$block_end\` was removed from it" >&2
		return 1
	elif [ "$kind" = head ] && [ "${path%/*}" = /etc/pam.d ]; then
		# A rule above ours could admit a user before they are reached.
		printf %s "$1" && sed "/^$block_start\$/,/^$block_end\$/d" "$path"
	else
		sed "/^$block_start\$/,\$d" "$path" && printf %s "$1" && sed "1,/^$block_end\$/d" "$path"
	fi
}

is_as_declared() {
	[ -f "$path" ] || return
	# shellcheck disable=SC2046
	set -- $(stat -L -c '%a %u %U %g %G' "$path")
	# A file that we share stays its owner's.
	case $kind in head | tail) mode=$1 user=$2 group=$4 ;; *) [ ! -L "$path" ] || return ;; esac
	[ "$1" = "$mode" ] && is_among "$user" "$2 $3" && is_among "$group" "$4 $5" && cmp -s "$state/new" "$path"
}

# Readers see the old file or the new one, and never a part or another mode.
replace() {
	beside=${path%/*}/.provision-new
	[ -d "${path%/*}/" ] || mkdir -p "${path%/*}" || return
	! exists "$beside" || rm -f "$beside"
	case $kind in
	link) ln -s "$text" "$beside" ;;
	original) cp -pP "$record.original" "$beside" ;;
	# Unlike a umask, this also holds under a folder's default ACL.
	*) install -m 600 "$state/new" "$beside" && chown "$user:$group" "$beside" && chmod "$mode" "$beside" ;;
	esac && validate && prepare_change && mv -fT "$beside" "$path" && relabel && return
	rm -f "$beside"
	return 1
}

prepare_change() {
	save_last_good && queue "$actions"
}

relabel() {
	[ ! -x /sbin/restorecon ] || restorecon "$path" || :
}

withdraw() {
	if [ "$kind" = head ] || [ "$kind" = tail ]; then
		[ -f "$path" ] || return 0
		print_with_block '' >"$state/new" && { is_as_declared || replace; }
	elif exists "$record.original"; then
		kind=original
		replace
	else
		prepare_change && rm -f "$path"
	fi
}

remove_undeclared_files() {
	for record in "$state"/files/*; do
		case $record in *.original | *'/*') continue ;; esac
		! is_among "${record##*/}" "$FILE_IDS" || continue
		read -r kind actions path <"$record" || continue
		attempt "remove $path" withdraw && rm -f "$record" "$record.original"
	done
}

# PATH MODE
folder() {
	[ -d "$1" ] || attempt "make $1" mkdir -p "$1" || return
	[ "$2" != 1777 ] || is_among "$(limited stat -f -c %T "$1")" "$LOCAL_FILESYSTEMS" ||
		failed "$1 is not on a local file system, so it is neither opened to all users nor purged" || return
	attempt "set the mode of $1" chmod "$2" "$1"
}
