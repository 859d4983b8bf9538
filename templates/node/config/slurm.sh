# shellcheck shell=sh
# What Slurm needs on a node, and only some of its packages bring.
# shellcheck disable=SC2154 # state comes from common.sh.

# FILE NUMBER: the name that has this id in a passwd or group file.
name_with_id() {
	awk -F : -v id="$2" '$3 == id { print $1; exit }' "$1"
}

# FILE: the highest system id that it does not use.
free_id() {
	awk -F : '{ used[$3] } END { for (id = 999; id in used; id--); print id }' "$1"
}

# ROOT: whether another account, $holder, has the controller's uid there.
uid_is_taken() {
	[ -n "${BATCH_UID:-}" ] && [ -f "$1/etc/passwd" ] || return
	holder=$(name_with_id "$1/etc/passwd" "$BATCH_UID")
	[ "${holder:-$BATCH_USER}" != "$BATCH_USER" ]
}

# Packages hand these uids out as they come, so in a system that has not yet run, any other will do.
holder_can_move() {
	! is_live && [ "$BATCH_UID" -ge 100 ] && [ "$BATCH_UID" -le 999 ]
}

# ROOT: fails, and says why, if the controller's uid cannot be had there.
can_have_uid() {
	if ! uid_is_taken "$1" || holder_can_move; then return 0; fi
	echo "the controller's user $BATCH_USER has the uid $BATCH_UID, which is that of $holder here; give one of them another uid"
	return 1
}

# FILE LINE: puts the line in the place of any with the same name. Not every image has useradd.
set_entry() {
	path=$1
	cp -p "$path" "$path.provision" && {
		awk -F : -v name="${2%%:*}" '$1 != name' "$path" && printf '%s\n' "$2"
	} >"$path.provision" && mv -f "$path.provision" "$path" && relabel
}

add_batch_user() {
	gid=$(awk -F : -v name="$BATCH_USER" '$1 == name { print $3; exit }' /etc/group 2>/dev/null)
	if [ -z "$gid" ]; then
		: >>/etc/group
		gid=${BATCH_GID:-}
		[ -n "$gid" ] && [ -z "$(name_with_id /etc/group "$gid")" ] || gid=$(free_id /etc/group)
		set_entry /etc/group "$BATCH_USER:x:$gid:" || return
	fi
	: >>/etc/passwd
	set_entry /etc/passwd "$BATCH_USER:*:${BATCH_UID:-$(free_id /etc/passwd)}:$gid:Slurm:/nonexistent:/usr/sbin/nologin"
}

# NAME OLD-UID NEW-UID FOLDER...: its files in those folders go along.
renumber() {
	account=$1 from_uid=$2 to_uid=$3
	shift 3
	for folder; do
		[ ! -d "$folder" ] || find "$folder" -xdev -user "$from_uid" -exec chown -h "$to_uid" {} + || return
	done
	set_entry /etc/passwd "$(awk -F : -v OFS=: -v name="$account" -v uid="$to_uid" '$1 == name { $3 = uid; print; exit }' /etc/passwd)"
}

# Whether a job runs, or any program as the old uid. The slurmstepd that only keeps a scope open is no job.
old_uid_is_in_use() {
	grep -qsE "^Uid:[[:space:]]+${old_uid}[[:space:]]" /proc/[0-9]*/status ||
		grep -qsa '^slurmstepd: \[' /proc/[0-9]*/cmdline
}

# $BATCH_UID is empty until the controller has answered.
settle_batch_user() {
	[ -n "${BATCH_USER:-}" ] || return 0
	if old_uid=$(id -u "$BATCH_USER" 2>/dev/null); then
		[ "${BATCH_UID:-$old_uid}" != "$old_uid" ] || return 0
	fi
	why=$(can_have_uid '') || failed "$why" || return
	if uid_is_taken ''; then
		attempt "give $holder another uid" renumber "$holder" "$BATCH_UID" "$(free_id /etc/passwd)" \
			/etc /usr /var /var/lib /var/log || return
	fi
	if [ -n "$old_uid" ] && is_live && old_uid_is_in_use; then
		wants_reboot "the uid of $BATCH_USER"
		return
	fi
	[ -z "${JOB_DAEMON:-}" ] || queue "restart:$JOB_DAEMON"
	if cut -d : -f 1 /etc/passwd 2>/dev/null | grep -qxF "$BATCH_USER"; then
		attempt "give $BATCH_USER the uid $BATCH_UID" renumber "$BATCH_USER" "$old_uid" "$BATCH_UID" \
			/etc/slurm /run/slurm /var/lib/slurm /var/log/slurm /var/spool/slurm*
	else
		attempt "add the user $BATCH_USER" add_batch_user
	fi
}

# Slurm's commands prefer a local file to the controller's. A sample names no real controller, and
# any other file is the site's.
set_sample_aside() {
	[ -f "${SAMPLE_CONFIG:-}" ] && [ ! -L "$SAMPLE_CONFIG" ] || return 0
	awk '{ sub(/#.*/, ""); $0 = tolower($0); gsub(/[ \t]/, "") }
		/^(slurmctldhost|controlmachine)=/ { if (/=(localhost|linux0|127\.0\.0\.1)(\(127\.0\.0\.1\))?$/) sample = 1; else real = 1 }
		END { exit real || !sample }' "$SAMPLE_CONFIG" || return 0
	attempt "set the sample $SAMPLE_CONFIG aside" mv -f "$SAMPLE_CONFIG" "$SAMPLE_CONFIG.sample"
}

# Without it, the rule for logins would keep every user out.
require_pam_module() {
	[ -n "${BATCH_PAM_MODULE:-}" ] || return 0
	for module in /lib*/security /lib/*/security /usr/lib*/security /usr/lib/*/security; do
		[ ! -f "$module/$BATCH_PAM_MODULE.so" ] || return 0
	done
	failed "it has no $BATCH_PAM_MODULE, so no user can log in; add its package to \`batch.packages.compute\`"
}

settle_batch_software() {
	set_sample_aside
	require_pam_module
	for folder in ${BATCH_FOLDERS:-}; do
		[ -d "$folder" ] || attempt "make $folder" mkdir -p "$folder"
	done
}
