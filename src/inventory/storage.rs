//! A node's disks, and what is made on them.

use serde::{Deserialize, Serialize};

use super::words::word_enum;

/// The disk to install to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Disk {
    /// A path below `/dev/`.
    Path(String),
    /// Every field that is given must match, and exactly one disk must.
    Match {
        /// Lower-case hex digits, with no prefix.
        wwn: Option<String>,
        serial: Option<String>,
        /// In bytes; matches within 2%.
        size: Option<u64>,
    },
}

/// One of a disk's `partitions`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Partition {
    /// An absolute path, or `swap`.
    pub mount: String,
    /// In bytes; `None` is the rest of the disk, and only the last partition has it.
    pub size: Option<u64>,
    pub filesystem: Filesystem,
    /// Its contents outlive a reinstall.
    pub keep: bool,
    /// `keep: false` is written out, which gives up what an earlier install kept there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discard: bool,
    /// While nothing on the disk is marked as this partition, unmarked data is not taken for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erase_foreign: bool,
}

word_enum! {
    /// What a partition is formatted as.
    #[derive(Default)]
    pub enum Filesystem {
        #[default]
        Ext4 = "ext4",
        Xfs = "xfs",
        Swap = "swap",
    }
}

impl Filesystem {
    /// The words that `filesystem` takes: all but the last, since swap is declared by `mount`.
    pub const DECLARABLE: &[&str] = Self::WORDS.split_at(Self::Swap as usize).0;
}
