# shellcheck shell=sh
# The steps of a diskless boot: the image, with the node's changes in memory on top of it.

start_node() {
	# Also without local partitions: `post` may use a disk, and the first report must list them all.
	load_disk_drivers
	[ -z "${LOCAL_MARK:-}" ] || watch_disks
	fetch_root
	check_image
	fetch_configuration
	mkdir -p /changes "$ROOT"
	mount -t tmpfs -o mode=0755 changes /changes
	mkdir /changes/upper /changes/work
	layers=lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work
	# Or each file that gets an ACL would be copied into memory.
	[ ! -e /image/usr/lib/provision/acls ] || layers=$layers,metacopy=on
	mount -t overlay -o "$layers" overlay "$ROOT"
	# An overlay sets no ACL on a file that is still only in squashfs.
	[ ! -e /image/usr/lib/provision/acls ] || in_system xargs -0 -a /usr/lib/provision/acl-paths touch -ach
	configure_system
	[ -z "${LOCAL_MARK:-}" ] || start_local_partitions
	enter_system
	[ -z "$POST" ] || run_configuration early
	run_post
	run_configuration install
	leave_system
	finish true
}
