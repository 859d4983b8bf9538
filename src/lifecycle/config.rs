//! What came of the configuration that a node was sent. A stored format.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Fields;
use crate::inventory::Node;

/// Whether a node may be configured, and how that last went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Configured {
    /// It was adopted, and is not to be touched until an admin asks. An install clears this.
    pub held: bool,
    pub last: Option<ConfigResult>,
}

/// What came of the last configuration that a node was sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigResult {
    pub(super) digest: String,
    pub(super) boot: String,
    pub(super) address: Ipv4Addr,
    pub(super) at: Timestamp,
    pub(super) failed: Option<String>,
    reboot: Option<String>,
    reinstall: Option<String>,
}

/// How a node's configuration stands, the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfigState {
    Failed,
    Reinstall,
    Reboot,
    Behind,
    Held,
    Current,
}

/// A configuration's state, with any reason for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ConfigStatus {
    pub state: ConfigState,
    pub reason: Option<String>,
}

impl std::fmt::Display for ConfigStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self.state {
            ConfigState::Failed => "failed",
            ConfigState::Reinstall => "needs a reinstall",
            ConfigState::Reboot => "needs a reboot",
            ConfigState::Behind => "behind",
            ConfigState::Held => "held",
            ConfigState::Current => "current",
        })?;
        (self.reason.iter()).try_for_each(|reason| write!(f, ": {reason}"))
    }
}

impl ConfigResult {
    /// Reads the `config` fields of a report. `None` if it followed no configuration.
    pub(super) fn parse(fields: &Fields, node: &Node, now: Timestamp) -> Option<Self> {
        Some(Self {
            digest: fields.text("config")?,
            boot: fields.text("boot")?,
            address: node.address,
            at: now,
            failed: fields.text("config_failed"),
            reboot: fields.text("config_reboot"),
            reinstall: fields.text("config_reinstall"),
        })
    }

    pub(super) fn status(&self) -> ConfigStatus {
        let (state, reason) = match (&self.failed, &self.reinstall, &self.reboot) {
            (Some(why), ..) => (ConfigState::Failed, Some(why)),
            (_, Some(why), _) => (ConfigState::Reinstall, Some(why)),
            (.., Some(why)) => (ConfigState::Reboot, Some(why)),
            _ => (ConfigState::Current, None),
        };
        let reason = reason.cloned();
        ConfigStatus { state, reason }
    }
}
