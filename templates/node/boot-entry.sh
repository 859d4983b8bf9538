# shellcheck shell=sh
# The UEFI boot entry of the disk, which goes right after the network.

# LISTING: the numbers of our entries.
own_entries() {
	printf '%s\n' "$1" | sed -n 's/^Boot\([0-9A-F]\{4\}\)[* ] provision\([[:space:]].*\)\{0,1\}$/\1/p'
}

# LISTING NUMBER: whether that entry netboots, by its label or its device path.
is_network_entry() {
	printf '%s\n' "$1" | grep -Eiq "^Boot$2[* ] .*(PXE|IPv?[46]|HTTP|Network|MAC\()"
}

# LISTING: the network that we came from, then the disk, then the rest as they were. A one-time
# entry is not in the order, and some firmware names none. The disk then goes before the first entry
# that is no network, which on a Supermicro 821GE or a GB200 can be a UEFI shell.
boot_order() {
	current=$(printf '%s\n' "$1" | sed -n 's/^BootCurrent: //p')
	# After a kexec, that entry is the one by which the old system started.
	[ ! -e /kexec-arguments ] || current=
	order=$(printf '%s\n' "$1" | sed -n 's/^BootOrder: //p' | tr , ' ')
	networks=
	case " $order " in
	*" ${current:-none} "*) networks=$current ;;
	*)
		for number in $order; do
			is_network_entry "$1" "$number" || break
			networks="$networks $number"
		done
		;;
	esac
	# shellcheck disable=SC2046,SC2086
	printf '%s\n' $networks $(own_entries "$1") $order | awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? "," : ""), $0 }'
}

# It is the new system's, unless $EFI_ROOT is empty.
boot_manager() {
	if [ -n "${EFI_ROOT-$ROOT}" ]; then in_system efibootmgr "$@"; else efibootmgr "$@" </dev/null; fi
}

# DEVICE PARTITION LOADER [MIRROR...]: an entry for each disk. An earlier install's name partitions that are gone.
add_boot_entry() {
	entry_disk=$1 entry_partition=$2 entry_loader=$3
	shift 3
	variables=${EFI_ROOT-$ROOT}/sys/firmware/efi/efivars
	modprobe efivarfs || :
	grep -q " $variables " /proc/mounts || mount -t efivarfs efivarfs "$variables" || return
	for entry in $(own_entries "$(boot_manager)"); do
		boot_manager --quiet --bootnum "$entry" --delete-bootnum
	done
	for entry_disk in "$entry_disk" "$@"; do
		boot_manager --quiet --create-only --label provision --disk "$entry_disk" --part "$entry_partition" \
			--loader "$entry_loader" || return
	done
	boot_manager --quiet --bootorder "$(boot_order "$(boot_manager --verbose)")"
}
