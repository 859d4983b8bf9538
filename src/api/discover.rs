//! `provision discover` and `provision chassis`

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::inventory::{HardwareAddress, SwitchPort};

#[derive(Debug, Serialize, Deserialize)]
pub enum DiscoverRequest {
    /// Answered with a [`Discovery`].
    Survey {
        nodes: Option<String>,
        consent: bool,
    },
    /// Answered with a [`Discovery`].
    Bind {
        node: String,
        macs: Vec<HardwareAddress>,
        consent: bool,
    },
    /// Answered with a [`Discovery`].
    Forget { nodes: String, consent: bool },
    /// Answered with the nodes that have no MAC, each with its network's name.
    Unbound { nodes: String },
    /// Answered with a list of [`UnknownMachine`], the oldest first.
    Unknown,
    /// Answered with a warning for each chassis of these nodes whose external ports are off.
    Ports { nodes: String },
    /// Answered with a [`ChassisPlan`].
    PlanChassis { nodes: String, bays: Vec<u32> },
    /// Answered with an [`Outcome`] of names.
    PrepareChassis { changes: Vec<ChassisChange> },
}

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

/// A DHCP client that is not in the inventory. Its texts are safe to print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnknownMachine {
    pub mac: HardwareAddress,
    pub network: String,
    pub switch: Option<SwitchPort>,
    pub vendor: Option<String>,
    pub uuid: Option<String>,
    pub first_seen: jiff::Timestamp,
    pub last_seen: jiff::Timestamp,
    /// When its firmware first asked to boot.
    pub netbooted: Option<jiff::Timestamp>,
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

impl UnknownMachine {
    /// After a longer silence, its next request counts as being switched on again.
    pub fn is_on(&self, now: jiff::Timestamp) -> bool {
        now.duration_since(self.last_seen).as_mins() < 2
    }
}
