//! A machine on our networks that the inventory does not have.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::inventory::{HardwareAddress, SwitchPort};

/// A DHCP client that is not in the inventory. Its texts are safe to print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnknownClient {
    pub mac: HardwareAddress,
    pub network: String,
    pub switch: Option<SwitchPort>,
    pub vendor: Option<String>,
    pub uuid: Option<String>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    /// When its firmware first asked to boot.
    pub netbooted: Option<Timestamp>,
}

impl UnknownClient {
    /// Whether it was heard lately. After a longer silence,
    /// its next request counts as being switched on again.
    pub fn is_on(&self, now: Timestamp) -> bool {
        now.duration_since(self.last_seen).as_mins() < 2
    }
}
