# shellcheck shell=sh
# The UEFI boot entry of the disk, which goes right after the network.

# LISTING: the numbers of our entries.
own_entries() {
	printf '%s\n' "$1" | sed -n 's/^Boot\([0-9A-F]\{4\}\)[* ] provision\([[:space:]].*\)\{0,1\}$/\1/p'
}

# LISTING: the network that we came from, then the disk, then the rest as they were. A one-time
# entry is not in the order and will be gone, so then the disk goes last.
boot_order() {
	current=$(printf '%s\n' "$1" | sed -n 's/^BootCurrent: //p')
	order=$(printf '%s\n' "$1" | sed -n 's/^BootOrder: //p' | tr , ' ')
	case " $order " in
	*" $current "*) order="$current $(own_entries "$1") $order" ;;
	*) order="$order $(own_entries "$1")" ;;
	esac
	# shellcheck disable=SC2086
	printf '%s\n' $order | awk '!seen[$0]++ { printf "%s%s", (NR > 1 ? "," : ""), $0 }'
}

# DEVICE PARTITION LOADER. An earlier install's entry names a partition that is gone.
add_boot_entry() {
	variables=$ROOT/sys/firmware/efi/efivars
	modprobe efivarfs || :
	grep -q " $variables " /proc/mounts || mount -t efivarfs efivarfs "$variables" || return
	for entry in $(own_entries "$(in_system efibootmgr)"); do
		in_system efibootmgr --quiet --bootnum "$entry" --delete-bootnum
	done
	in_system efibootmgr --quiet --create-only --label provision --disk "$1" --part "$2" --loader "$3" &&
		in_system efibootmgr --quiet --bootorder "$(boot_order "$(in_system efibootmgr)")"
}
