#!/bin/sh
# Runs its arguments in ./tree, with ./share as /run/provision. The tree's programs may be anyone's,
# so they can mount nothing, open no disk, and reach none of the head's files but a read-only /usr.
# After `--beside` comes one of the head's programs, which is confined alike and finds the tree in /tree.
set -eu

for folder in dev proc run sys tmp; do
	[ ! -L "tree/$folder" ] || rm "tree/$folder"
	[ -d "tree/$folder" ] || mkdir "tree/$folder"
done
chmod 1777 tree/tmp

mkdir -p stage
mount -t tmpfs -o nodev,mode=755 stage stage
cd stage
mkdir old proc tree usr
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$folder"; done
mount --bind -o ro,nodev /usr usr
mount -t proc -o ro proc proc
mount --bind -o nodev ../tree tree
mount -t proc -o ro proc tree/proc
mount -t tmpfs -o nodev,mode=755 run tree/run
mkdir tree/run/provision tree/run/tree
mount --bind -o nodev ../share tree/run/provision
mount --bind -o ro,nodev ../tree tree/run/tree

mount -t tmpfs -o mode=755 dev tree/dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty tree/dev/
mkdir tree/dev/pts tree/dev/shm
mount -t tmpfs -o nodev shm tree/dev/shm
mount -t devpts -o newinstance,ptmxmode=666 pts tree/dev/pts
ln -s pts/ptmx /proc/self/fd tree/dev/
ln -s fd/0 tree/dev/stdin
ln -s fd/1 tree/dev/stdout
ln -s fd/2 tree/dev/stderr
mount -o remount,bind,ro tree/dev

if [ "$1" = --beside ]; then
	shift
	mkdir etc root var
	mkdir -m 1777 tmp var/tmp
	ln -s tree/dev tree/run .
	echo root:x:0:0::/root:/bin/sh >etc/passwd
	echo root:x:0: >etc/group
else
	set -- chroot /tree "$@"
fi
emulated=${EMULATED-}
unset EMULATED

pivot_root . old
umount -l /old
exec $emulated setpriv --inh-caps=-all \
	--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setfcap,+mknod,+sys_chroot \
	"$@"
