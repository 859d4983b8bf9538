//! A node's disks, and what is made on them.

use std::fmt;

use indicatif::HumanBytes;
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
    /// Two or more disks that are partitioned alike. Each member is a path or a match.
    Raid {
        level: RaidLevel,
        members: Vec<Disk>,
    },
}

impl Disk {
    /// The name of the check that fails while an array is degraded.
    pub const RAID_CHECK: &str = "raid";
    /// The name of the check that fails while a diskless node lacks its local partitions.
    pub const LOCAL_CHECK: &str = "local-partitions";

    /// Each single disk that this names.
    pub fn members(&self) -> &[Disk] {
        match self {
            Self::Raid { members, .. } => members,
            single => std::slice::from_ref(single),
        }
    }

    pub fn raid(&self) -> Option<RaidLevel> {
        match self {
            Self::Raid { level, .. } => Some(*level),
            _ => None,
        }
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => f.write_str(path),
            Self::Match { wwn, serial, size } => {
                let marks = [
                    ("WWN", wwn.clone()),
                    ("serial", serial.clone()),
                    ("size", size.map(|bytes| HumanBytes(bytes).to_string())),
                ];
                let marks = marks.into_iter();
                let marks = marks.filter_map(|(mark, value)| Some(format!("{mark} {}", value?)));
                write!(f, "the disk with {}", Vec::from_iter(marks).join(" and "))
            }
            Self::Raid { level, members } => {
                let names = Vec::from_iter(members.iter().map(Self::to_string)).join(", ");
                write!(f, "{} disks for RAID {level} ({names})", members.len())
            }
        }
    }
}

word_enum! {
    /// How the members of an array share its data.
    pub enum RaidLevel {
        Stripe = "0",
        Mirror = "1",
    }
}

impl RaidLevel {
    pub fn number(self) -> u8 {
        match self {
            Self::Stripe => 0,
            Self::Mirror => 1,
        }
    }
}

/// One of a disk's `partitions` or `local_partitions`.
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
    /// The volume group in which it is a logical volume.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lvm: Option<String>,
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
