//! `provision apply`

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Where an inventory is to come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    /// The files at this path, or else at the one the daemon read last.
    Files(Option<PathBuf>),
    /// The inventory that was in service before this one.
    Previous,
}

/// What an `apply` did.
#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    pub path: PathBuf,
    pub changed: bool,
    pub nodes: usize,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub disarmed: Vec<String>,
    /// The inventory's warnings, rendered for a terminal.
    pub warnings: String,
}
