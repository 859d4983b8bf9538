//! Which configuration a running node has, and whether it is due another.

use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::elapsed;
use super::{Fields, Phase, Record};
use crate::inventory::Node;

/// Between two tries of a configuration that failed.
const RETRY: Duration = Duration::from_secs(300);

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
    digest: String,
    boot: String,
    address: Ipv4Addr,
    at: Timestamp,
    failed: Option<String>,
    reboot: Option<String>,
    reinstall: Option<String>,
}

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
    /// `None` for a report that followed no configuration.
    fn parse(fields: &Fields, node: &Node, now: Timestamp) -> Option<Self> {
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

    fn status(&self) -> ConfigStatus {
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

impl Record {
    /// An armed or failed node waits for the admin.
    pub fn takes_config(&self) -> bool {
        !self.config.held && !self.is_armed() && self.phase != Phase::Failed
    }

    /// Each boot applies it anew, which also tells us that a reboot is no longer needed.
    pub fn config_is_due(&self, digest: &str, boot: &str, now: Timestamp) -> bool {
        self.config.last.as_ref().is_none_or(|last| {
            let retry = last.failed.is_some() && elapsed(last.at, now) >= RETRY;
            last.digest != digest || last.boot != boot || retry
        })
    }

    /// Takes the `config` fields of a report whose key was checked. Returns what is news.
    pub fn config_reported(
        &mut self,
        node: &Node,
        fields: &Fields,
        now: Timestamp,
    ) -> Option<ConfigStatus> {
        let result = ConfigResult::parse(fields, node, now)?;
        let (digest, status) = (result.digest.clone(), result.status());
        let is_news = match self.config.last.replace(result) {
            Some(before) => before.digest != digest || before.status() != status,
            None => status.reason.is_some(),
        };
        is_news.then_some(status)
    }

    /// `wanted` gives the digest that the inventory asks for, or why there is none.
    pub fn config_status(
        &self,
        node: &Node,
        wanted: impl FnOnce() -> Result<String, String>,
    ) -> Option<ConfigStatus> {
        let status = |state, reason| Some(ConfigStatus { state, reason });
        self.installed.as_ref().filter(|_| self.is_managed(node))?;
        if self.config.held {
            return status(ConfigState::Held, None);
        }
        let last = self.config.last.as_ref()?;
        // The head knows a node by its address, so this one can be told nothing.
        if last.address != node.address {
            return status(ConfigState::Reinstall, Some("address".into()));
        }
        match wanted() {
            Err(why) => status(ConfigState::Failed, Some(why)),
            Ok(digest) if digest != last.digest => status(ConfigState::Behind, None),
            Ok(_) => Some(last.status()),
        }
    }
}
