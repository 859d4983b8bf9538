//! Whether the batch system can launch a task on a node, as the node found out. A stored format.

use serde::{Deserialize, Serialize};

use super::Fields;
use crate::text::printable;

/// What a node said of its job daemon in one boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    boot: String,
    /// The daemon's version.
    pub version: Option<String>,
    /// `None` if it was not asked to try.
    pub result: Option<LaunchResult>,
}

/// How a test launch went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LaunchResult {
    Passed,
    /// It could not be tried yet, for this reason.
    Waiting(String),
    Failed(String),
}

impl Launch {
    /// Reads a report's fields. A result that they lack is kept from `before`, within one boot.
    pub fn parse(fields: &Fields, before: Option<&Self>) -> Option<Self> {
        let boot = fields.text("boot")?;
        let result = fields
            .text("launch")
            .map(|said| match said.split_once(' ') {
                None if said == "passed" => LaunchResult::Passed,
                Some(("waiting", why)) => LaunchResult::Waiting(why.into()),
                Some(("failed", why)) => LaunchResult::Failed(why.into()),
                _ => LaunchResult::Failed(said.clone()),
            });
        let before = before.filter(|before| before.boot == boot);
        let result = result.or_else(|| before?.result.clone());
        let version = fields.text("daemon_version").map(|it| printable(&it, 40));
        (version.is_some() || result.is_some()).then_some(Self {
            boot,
            version,
            result,
        })
    }

    pub(super) fn has_passed_in(&self, boot: &str) -> bool {
        self.boot == boot && self.result == Some(LaunchResult::Passed)
    }
}
