//! `provision discover` and `provision chassis`

use serde::{Deserialize, Serialize};

use super::outcome::Outcome;
use crate::inventory::HardwareAddress;

/// What `discover --json` prints.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Discovery {
    pub nodes: Vec<Finding>,
    pub undeclared: Vec<UndeclaredBlade>,
    pub disarmed: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub result: Found,
    pub detail: Option<String>,
    /// Those in service afterwards.
    pub macs: Vec<HardwareAddress>,
    pub serial: Option<String>,
    pub model: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Found {
    Bound,
    Unchanged,
    Changed,
    /// A change that waits for consent.
    Pending,
    /// The inventory's `mac` is not the manager's.
    Mismatch,
    /// The MAC is another's.
    Duplicate,
    Empty,
    Unreachable,
    /// Nothing tells its MAC.
    Unbound,
}

impl Found {
    pub fn is_trouble(self) -> bool {
        !matches!(self, Self::Bound | Self::Unchanged | Self::Changed)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UndeclaredBlade {
    pub chassis: String,
    pub slot: u32,
    pub macs: Vec<HardwareAddress>,
    pub serial: Option<String>,
    pub model: Option<String>,
}

pub type ChassisPlan = Outcome<ChassisChange>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChassisChange {
    /// A chassis for [`ChassisSetting::Ports`], and otherwise a node.
    pub name: String,
    pub setting: ChassisSetting,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ChassisSetting {
    Ports { bay: u32 },
    BootOrder { from: String, to: String },
    Name { from: Option<String> },
}
