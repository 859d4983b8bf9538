//! What became of each node of a command.

use serde::{Deserialize, Serialize};

/// The nodes that a command succeeded on, and those that it refused.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome<T> {
    pub done: Vec<T>,
    /// Each refused node, with the reason.
    pub refused: Vec<(String, String)>,
}

impl<T> Default for Outcome<T> {
    fn default() -> Self {
        Self {
            done: Vec::new(),
            refused: Vec::new(),
        }
    }
}

/// One node's move to another snapshot of one repo.
#[derive(Debug, Serialize, Deserialize)]
pub struct Moved {
    pub node: String,
    pub repo: String,
    pub from: Option<String>,
    pub to: String,
}
