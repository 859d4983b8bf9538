//! How far a node has come, as it is stored. `state.rs` makes of it what admins see.

use serde::{Deserialize, Serialize};

/// A node's place in its life cycle. `transitions/table.rs` has the ways between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Declared,
    Armed,
    Booting,
    Installing,
    Rebooting,
    /// It has signed in, and its report is due.
    Checking,
    /// Its report is good, and the batch system has yet to confirm it.
    HandingOver,
    Ready,
    Unhealthy,
    Failed,
}
