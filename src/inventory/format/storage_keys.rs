//! The keys of disks and partitions.

use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{Key, optional, record, required};
use crate::inventory::{Filesystem, RaidLevel};

/// A group gets a folder of its name in `/dev`, so LVM refuses what is there already.
const IN_DEV: &str = "autofs block bsg bus char console core cpu disk dri fd full fuse hugepages \
    infiniband input kmsg kvm log loop mapper md mem mqueue net null nvme port ppp pts random raw \
    rtc sd shm snapshot snd stderr stdin stdout tty urandom vfio zero";

const GROUP: Scalar = Scalar {
    what: "a name for a volume group",
    fix: "use up to 24 letters, digits, `_` and `-`, starting with a letter, and no name that /dev has",
    read: |text| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_disk = stem.len() == 3 && (stem.starts_with("sd") || stem.starts_with("vd"));
        let is_free = !is_disk && !IN_DEV.split(' ').any(|name| name == stem);
        let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.len() <= 24
            && text.chars().all(is_allowed);
        (is_word && is_free).then(|| text.to_owned())
    },
};

#[rustfmt::skip]
const MATCH: &[Key] = &[
    optional("wwn", Text(WWN), "Its World Wide Name"),
    optional("serial", Text(LINE), "Its serial number"),
    optional("size", Text(SIZE), "Its size, within 2%"),
];

const MEMBER: Shape = Either(&Text(DEVICE), &record("a member", &[MATCH]));

#[rustfmt::skip]
pub const DISK: Shape = record("`disk`", &[MATCH, &[
    optional("raid", Choice(RaidLevel::WORDS), "0 stripes the `members`, and 1 mirrors them"),
    optional("members", List(&MEMBER), "The disks of the RAID set: a stable path or a match for each"),
]]);

#[rustfmt::skip]
pub const PARTITION: Shape = record("a partition", &[&[
    required("mount", Text(MOUNT), "An absolute path, or `swap`"),
    required("size", Text(PARTITION_SIZE), "A size or, for the last partition, `rest`"),
    optional("filesystem", Choice(Filesystem::DECLARABLE), "By default ext4"),
    optional("lvm", Text(GROUP), "The volume group in which it is a logical volume"),
    optional("keep", Flag, "Its contents outlive a reinstall; `false` gives up what was kept"),
    optional("erase_foreign", Flag, "With `keep`: a disk that has data, but none marked as this partition, may be erased"),
]]);
