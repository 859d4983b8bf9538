//! Which configuration a running node has, and whether it is due another.

use std::time::Duration;

use jiff::Timestamp;

use crate::inventory::Node;
use crate::lifecycle::clock::elapsed;
use crate::lifecycle::config::ConfigResult;
use crate::lifecycle::{ConfigState, ConfigStatus, Fields, Phase, Record};

/// The pause between two tries of a configuration that failed.
const RETRY: Duration = Duration::from_secs(300);

impl Record {
    /// Whether it may be sent its configuration. A held, armed or failed node waits for the admin.
    pub fn takes_config(&self) -> bool {
        !self.config.held && !self.is_armed() && self.phase != Phase::Failed
    }

    /// Whether the configuration with this digest is to be sent. Each boot applies it anew, which
    /// also tells us that a reboot is no longer needed.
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

    /// How its configuration stands, if that is known. `wanted` gives the digest that the inventory
    /// asks for, or why there is none.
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
