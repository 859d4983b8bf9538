# shellcheck shell=sh
# Files. For each one that we manage, $state/files/ID says `KIND ACTIONS PATH`, and ID.original
# is what was there before. ID.made marks a folder that we made, and ID.folder has the mode and owner
# of an empty one that gave way to a link.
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
	place_in_sshd_config
	if [ "$kind" = port ]; then
		path=$(echo "$path" | sed "s/@BOOT_PORT@/$BOOT_PORT/")
		text=$(printf %s "$text" | sed -e "s/@BOOT_PORT@/$BOOT_PORT/g" -e "s/@BOOT_MAC@/$BOOT_MAC/g")$newline
	fi
	if [ "$kind" = folder ]; then
		write_record - && attempt "make $path" converge_folder
		return
	fi
	if [ -d "$path" ] && [ ! -L "$path" ]; then
		[ "$kind" = link ] || failed "cannot write $path: it is a folder" || return
		[ -z "$(ls -A "$path")" ] || failed "cannot make $path a link: it is a folder that is not empty" || return
		write_record "$8" && attempt "put a link in the place of the folder $path" remove_empty_folder || return
	fi
	exists "$path" || actions=$7
	if [ ! -f "$record" ] && exists "$path" && [ "$kind" != head ] && [ "$kind" != tail ]; then
		attempt "keep the original of $path" cp -pPf "$path" "$record.original" || return
	fi
	write_record "$8" && attempt "write $path" converge
}

# IF-CHANGED
write_record() {
	printf '%s\n' "$kind $1 $path" >"$record" || failed "cannot write to $state"
}

# Sets kind, actions and path. A path may end in a space.
read_record() {
	IFS='' read -r path <"$record" || return
	kind=${path%% *} path=${path#* }
	actions=${path%% *} path=${path#* }
}

# RHEL 8's sshd reads no folder of additions. A site's own sshd_config is left as it is.
place_in_sshd_config() {
	if [ "$path" = /etc/ssh/sshd_config.d/40-provision-users.conf ] && [ -f /etc/ssh/sshd_config ] &&
		! grep -qi '^[[:space:]]*Include.*sshd_config\.d/' /etc/ssh/sshd_config &&
		! grep -qsE '^(whole|base64|link) [^ ]* /etc/ssh/sshd_config$' "$state"/files/*; then
		kind=head path=/etc/ssh/sshd_config
	fi
}

remove_empty_folder() {
	stat -c '%a %u:%g' "$path" >"$record.folder" && rmdir "$path"
}

# A folder that the node had, such as /etc, keeps its mode and owner.
converge_folder() {
	if ! exists "$path"; then
		: >"$record.made" && mkdir -p "${path%/*}/" && mkdir -m 700 "$path" && relabel || return
	fi
	[ -d "$path" ] || { echo "a file is in its place" && return 1; }
	[ -f "$record.made" ] && [ ! -L "$path" ] || return 0
	chown "$user:$group" "$path" && chmod "00$mode" "$path"
}

converge() {
	if [ "$kind" = link ]; then
		[ "$(readlink "$path")" != "$text" ] || ! has_owner || return 0
	else
		print_contents >"$state/new" || return
		! is_as_declared || return 0
	fi
	replace
}

print_contents() {
	case $kind in
	base64) printf %s "$text" | base64 -d ;;
	copy) "print_$text" | base64 -d ;;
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

has_owner() {
	# shellcheck disable=SC2046
	set -- $(stat -c '%u %U %g %G' "$path")
	is_among "$user" "$1 $2" && is_among "$group" "$3 $4"
}

# MODE GROUP: from 2.10, sssd's unit gives its files to its own group at each start.
is_as_sssd_leaves_it() {
	case $path in /etc/sssd/*) ;; *) return 1 ;; esac
	[ $((0$1)) -eq $((0$mode | 040)) ] && is_among "$2" "root sssd" &&
		grep -qs '^ExecStartPre=.*chmod.* g+r ' /usr/lib/systemd/system/sssd.service
}

is_as_declared() {
	[ -f "$path" ] || return
	# shellcheck disable=SC2046
	set -- $(stat -L -c '%a %u %U %g %G' "$path")
	# A file that we share stays its owner's.
	case $kind in head | tail) mode=$1 user=$2 group=$4 ;; *) [ ! -L "$path" ] || return ;; esac
	is_as_sssd_leaves_it "$1" "$5" || { [ "$1" = "$mode" ] && is_among "$group" "$4 $5"; } || return
	is_among "$user" "$2 $3" && cmp -s "$state/new" "$path"
}

# Readers see the old file or the new one, and never a part or another mode.
replace() {
	beside=${path%/*}/.provision-new
	[ -d "${path%/*}/" ] || mkdir -p "${path%/*}" || return
	! exists "$beside" || rm -f "$beside"
	case $kind in
	link) ln -s -- "$text" "$beside" && chown -h "$user:$group" "$beside" ;;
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
		prepare_change && remove_file
	fi
}

remove_file() {
	# The folder that a link was to replace may still be there.
	[ ! -d "$path" ] || [ -L "$path" ] || return 0
	rm -f "$path" || return
	[ -s "$record.folder" ] || return 0
	read -r mode user <"$record.folder" && mkdir -m "$mode" "$path" && chown "$user" "$path" && relabel
}

remove_undeclared_files() {
	old_folders=''
	for record in "$state"/files/*; do
		case ${record##*/} in *.* | '*') continue ;; esac
		! is_among "${record##*/}" "$FILE_IDS" || continue
		read_record || continue
		if [ "$kind" = folder ]; then
			old_folders="$old_folders${#path} $record$newline"
		else
			attempt "remove $path" withdraw && rm -f "$record" "$record".*
		fi
	done
	# The deepest go first. One that has gained other files stays.
	for record in $(printf %s "$old_folders" | sort -rn | cut -d ' ' -f 2); do
		if read_record && [ -f "$record.made" ]; then rmdir "$path" 2>/dev/null; fi
		rm -f "$record" "$record.made"
	done
}

# PATH MODE
folder() {
	[ -d "$1" ] || attempt "make $1" mkdir -p "$1" || return
	[ "$2" != 1777 ] || is_among "$(limited stat -f -c %T "$1")" "$LOCAL_FILESYSTEMS" ||
		failed "$1 is not on a local file system, so it is neither opened to all users nor purged" || return
	attempt "set the mode of $1" chmod "$2" "$1"
}
