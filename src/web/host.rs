//! What the API asks of the daemon.

use std::collections::HashSet;

use anyhow::Result;

use super::wire;

/// What is too large or too rarely wanted to be in every snapshot. Every method blocks.
pub trait Host: Send + Sync {
    fn names(&self, nodes: &str) -> Result<HashSet<String>>;
    fn detail(&self, node: &str) -> Result<wire::NodeDetail>;
    fn diagnose(&self, node: &str) -> Result<wire::Why>;
    fn all_rollouts(&self) -> Vec<crate::api::RolloutStatus>;
    fn timeline(&self, node: &str) -> Result<Vec<wire::LogLine>>;
    fn installer_lines(&self, node: &str) -> Result<Vec<wire::LogLine>>;
}
