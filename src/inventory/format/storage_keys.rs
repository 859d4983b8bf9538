//! The keys of disks and partitions.

use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{optional, record, required};
use crate::inventory::Filesystem;

#[rustfmt::skip]
pub const DISK: Shape = record("`disk`", &[&[
    optional("wwn", Text(WWN), "Its World Wide Name"),
    optional("serial", Text(LINE), "Its serial number"),
    optional("size", Text(SIZE), "Its size, within 2%"),
]]);

#[rustfmt::skip]
pub const PARTITION: Shape = record("a partition", &[&[
    required("mount", Text(MOUNT), "An absolute path, or `swap`"),
    required("size", Text(PARTITION_SIZE), "A size or, for the last partition, `rest`"),
    optional("filesystem", Choice(Filesystem::DECLARABLE), "By default ext4"),
    optional("keep", Flag, "Its contents outlive a reinstall; `false` gives up what was kept"),
    optional("erase_foreign", Flag, "With `keep`: a disk that has data, but none marked as this partition, may be erased"),
]]);
