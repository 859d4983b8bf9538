# shellcheck shell=sh
# What all steps of applying a configuration share. $PROVISION_STAGE says when this runs:
#   check    before a disk is erased; prints the packages that the image in /image lacks, or
#            fails and says why
#   early    inside a new system, before `post`; only writes files and accounts
#   install  inside a new system, after `post`; starts nothing
#   live     on the running node; prints the `config` fields of a report

stage=${PROVISION_STAGE:-live}
state=/var/lib/provision
PATH=$PATH:/usr/sbin:/sbin
failures='' reinstall=''
# shellcheck disable=SC2034 # The other files read it.
newline='
'

is_live() {
	[ "$stage" = live ]
}

has_systemd() {
	[ "$INIT" = systemd ]
}

# WORD LIST
is_among() {
	case " $2 " in *" $1 "*) ;; *) return 1 ;; esac
}

failed() {
	case "; $failures; " in *"; $1; "*) ;; *) failures="${failures:+$failures; }$1" ;; esac
	return 1
}

# WHAT COMMAND...: the output goes to a file, since a daemon would hold a pipe open.
attempt() {
	what=$1
	shift
	"$@" </dev/null >"$state/output" 2>&1 3>&- 4<&- && return
	failed "cannot $what: $(awk -v line="exit status $?" 'NF { line = $0 } END { print line }' "$state/output")"
}

# A dead file server or a stuck service must not keep the node from reporting.
limited() {
	timeout -s KILL 90 "$@"
}

# FILE WORD
remember() {
	grep -qsxF "$2" "$1" || echo "$2" >>"$1"
}

wants_reboot() {
	! is_live || remember "$reboot_file" "$1"
}

wants_reinstall() {
	reinstall="${reinstall:+$reinstall, }$1"
}

# ROOT PACKAGE...: prints those that are not installed. Without a package database, none.
absent_packages() {
	root=$1
	shift
	if [ -f "$root/var/lib/dpkg/status" ]; then
		awk -F '[ ,]+' -v wanted="$*" '
			$1 == "Package:" { name = $2 }
			$1 == "Status:" && (installed = $4 == "installed") { has[name] }
			$1 == "Provides:" && installed { for (i = 2; i <= NF; i++) has[$i] }
			END { count = split(wanted, all, " "); for (i = 1; i <= count; i++) if (!(all[i] in has)) printf "%s ", all[i] }
		' "$root/var/lib/dpkg/status"
	elif [ $# -gt 0 ] && [ -n "$(ask_rpm -qa | head -n 1)" ]; then
		for package; do
			ask_rpm -q "$package" >/dev/null || ask_rpm -q --whatprovides "$package" >/dev/null || printf '%s ' "$package"
		done
	fi
}

# ARGUMENT...: only the system's own rpm is sure to read its database.
ask_rpm() {
	${root:+chroot "$root"} rpm "$@" 2>/dev/null
}

# Only an install acts on these settings, so the node notes what they were then.
compare_with_install() {
	if ! is_live || [ ! -f "$state/installed" ]; then echo "$INSTALL_FACTS" >"$state/installed"; fi
	read -r then_facts <"$state/installed"
	for fact in $INSTALL_FACTS; do
		is_among "$fact" "$then_facts" && continue
		case " $then_facts" in *" ${fact%=*}="*) ;; *) continue ;; esac
		if [ "$BOOT" = memory ] && ! is_among "${fact%=*}" 'boot system partitions'; then
			wants_reboot "${fact%=*}"
		else
			wants_reinstall "${fact%=*}"
		fi
	done
	[ -z "$absent" ] || wants_reinstall "packages (it lacks ${absent% })"
}

# Another platform's files would take away this one's network. So would an adopted node's, which
# come with no facts.
is_another_platform() {
	is_live && grep -qs '^platform=' "$state/installed" &&
		! grep -q "^${INSTALL_FACTS%% *} " "$state/installed"
}

print_result() {
	if ! is_live; then
		[ -z "$failures" ] || printf '%s\n' "$failures"
		return 0
	fi
	echo "config $CONFIG_DIGEST"
	[ -z "$failures" ] || printf 'config_failed %.2000s\n' "$failures"
	[ ! -s "$reboot_file" ] || awk '{ all = all (NR > 1 ? ", " : "") $0 } END { print "config_reboot", all }' "$reboot_file"
	[ -z "$reinstall" ] || echo "config_reinstall $reinstall"
}

# shellcheck disable=SC2086 # The lists are package names, split on purpose.
apply_configuration() {
	if [ "$stage" = check ]; then
		can_have_uid /image || return
		! lacks_mom /image || printf 'torque-mom '
		absent_packages /image $NEEDED_PACKAGES
		return
	fi
	[ -f /etc/provision/url ] || { echo "this machine is not a node, so it is left alone" >&2 && return 1; }
	umask 022
	mkdir -p "$state/files" "$state/services" && chmod 700 "$state" || return
	read -r boot_id </proc/sys/kernel/random/boot_id
	reboot_file=$state/reboot-$boot_id
	for old in "$state"/reboot-*; do
		[ "$old" = "$reboot_file" ] || [ ! -e "$old" ] || rm -f "$old"
	done
	! is_live || close_low_ports
	if is_another_platform; then
		wants_reinstall "system (until then it takes no other change)"
		print_result
		return
	fi
	find_boot_port || { print_result && return 1; }
	find_traits
	expire_put_back
	remove_undeclared_files
	declare_files
	rm -f "$state/new"
	settle_batch_user
	[ "$stage" != early ] || return 0
	if lacks_mom ''; then
		failed "Torque's MOM is not installed; add it to \`packages\`"
		is_live || { print_result && return 1; }
	fi
	absent=$(absent_packages '' $NEEDED_PACKAGES $WANTED_PACKAGES)
	compare_with_install
	note_kernel_settings
	note_contact
	run_actions units accounts modules sysctls link: loader
	settle_mounts
	declare_folders
	settle_batch_software
	run_actions restart:
	settle_last_good
	restore_undeclared_services
	declare_services
	print_result
}
