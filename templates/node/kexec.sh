# shellcheck shell=sh
# Loads a kernel for kexec. A function that fails leaves the cause in $kexec_error.

has_kexec() {
	kexec_error="it lacks kexec-tools"
	command -v kexec >/dev/null
}

# KERNEL INITRD ARGUMENTS: by kexec_file_load where there is one, since Secure Boot allows no other.
load_kernel() {
	kexec_error=$(kexec --kexec-syscall-auto --load "$1" "--initrd=$2" "--command-line=$3" 2>&1) && return
	kexec_error="the kernel was not loaded: $(printf %s "$kexec_error" | tail -n 2)"
	return 1
}

# FOLDER: GRUB's. Prints its default entry as three lines: kernel, initrds and arguments. It runs none
# of GRUB's script, so it prints why and fails wherever that could make a difference.
print_default_entry() {
	newest=$(printf '%s\n' "$1"/../loader/entries/*.conf | sort -V | tail -n 1)
	awk -v folder="$1" -v newest="$newest" '
		function refuse(why) { print "its boot menu " why; refused = 1; exit 1 }
		function expand(text,    plain, first, name) {
			while (text != "") {
				first = substr(text, 1, 1); text = substr(text, 2)
				if (first == "\\") {
					first = substr(text, 1, 1); text = substr(text, 2)
				} else if (first == "$" && match(text, /^([{][A-Za-z0-9_]+[}]|[A-Za-z0-9_]+)/)) {
					name = substr(text, 1, RLENGTH); text = substr(text, RLENGTH + 1); gsub(/[}{]/, "", name)
					if (!(name in value) && name in conditional) refuse("computes $" name)
					first = value[name]
				} else if (first ~ /[$"\047]/) refuse("has quotes in its default entry")
				plain = plain first
			}
			return plain
		}
		function take(line,    key) {
			sub(/^[ \t]+/, "", line); key = line; sub(/[ \t].*/, "", key); sub(/^[^ \t]*[ \t]*/, "", line)
			if (key == "options") arguments = arguments " " expand(line)
			if (key ~ /^initrd(efi|16)?$/) initrds = initrds " " expand(line)
			if (key !~ /^linux(efi|16)?$/) return
			kernel = line; sub(/[ \t].*/, "", kernel)
			arguments = arguments expand(substr(line, length(kernel) + 1))
		}
		function assign(line,    at) { at = index(line, "="); value[substr(line, 1, at - 1)] = substr(line, at + 1) }
		BEGIN {
			while ((getline line <(folder "/grubenv")) > 0) if (line ~ /^[a-z_]+=/) assign(line)
			if (value["next_entry"] != "") refuse("has an entry for the next boot alone")
		}
		in_entry && $1 == "}" { exit }
		in_entry { take($0); next }
		$1 == "set" {
			line = $0; sub(/^[ \t]*set /, "", line); gsub(/"/, "", line)
			if (line ~ /^default=/) {
				if (!has_default && line !~ /next_entry/) { has_default = 1; chosen = expand(substr(line, 9)) }
			} else if (/^set/) assign(line)
			else if (line !~ /^saved_entry=/) conditional[substr(line, 1, index(line, "=") - 1)] = 1
		}
		$1 == "blscfg" {
			file = chosen ~ /^0?$/ ? newest : folder "/../loader/entries/" chosen ".conf"
			while ((getline line <file) > 0) take(line)
			exit
		}
		$1 == "menuentry" {
			if (chosen !~ /^0?$/) refuse("does not start its first entry")
			in_entry = 1
		}
		END {
			if (refused) exit 1
			if (kernel == "" || initrds !~ /[^ ]/) refuse("has no default entry with a kernel and an initrd")
			gsub(/[ \t]+/, " ", arguments); sub(/ $/, "", arguments)
			print kernel "\n" initrds "\nBOOT_IMAGE=" kernel arguments
		}' "$1/grub.cfg"
}

# PATH: as GRUB has it, which leaves out /boot if that is a partition.
find_boot_file() {
	for boot_file in "${ROOT:-}/boot$1" "${ROOT:-}$1"; do
		[ ! -f "$boot_file" ] || return 0
	done
	kexec_error="its boot menu names $1, which is not there"
	return 1
}

# Loads what GRUB would start from the system below $ROOT.
load_own_kernel() {
	has_kexec || return
	menu=${ROOT:-}/boot/grub2
	[ -f "$menu/grub.cfg" ] || menu=${ROOT:-}/boot/grub
	kexec_error="it has no GRUB menu in /boot"
	[ -f "$menu/grub.cfg" ] || return
	kexec_error=$(print_default_entry "$menu") || return
	{ read -r kernel && read -r initrds && read -r arguments; } <<END
$kexec_error
END
	# One may hold the processor's microcode.
	set --
	for initrd in $initrds; do
		find_boot_file "$initrd" || return
		set -- "$@" "$boot_file"
	done
	if [ $# -gt 1 ]; then
		kexec_error=$(for initrd; do add_to_initrd "$WORK/initrd" <"$initrd" || exit; done 2>&1) || return
		set -- "$WORK/initrd"
	fi
	find_boot_file "$kernel" && load_kernel "$boot_file" "$1" "$arguments"
}

# FILE: appends the archive on standard input. The kernel looks for one at multiples of four.
add_to_initrd() {
	: >>"$1" && size=$(wc -c <"$1") && head -c $((-size & 3)) /dev/zero >>"$1" && cat >>"$1"
}
