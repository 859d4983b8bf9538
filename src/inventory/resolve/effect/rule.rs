//! What a rule of the table is given, and what it answers.

use crate::inventory::Cluster;
use crate::inventory::format::Value;

/// How much it matters that a key has no effect.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    /// An error, whoever else shares the key.
    Wrong,
    /// A refusal.
    Void,
    /// A refusal, and a warning if others use the key, since this owner may count on it too.
    Missed,
    /// A warning: it waits for the switch of this name, which the admin has turned off.
    Waiting(&'static str),
}

/// Why a key has no effect on one owner.
#[derive(Clone)]
pub struct Idle {
    pub weight: Weight,
    /// Completes "`KEY` has no effect …".
    pub why: String,
    pub fix: &'static str,
}

/// What a key of the site's is judged by.
pub struct Context<'a> {
    /// The mapping that has the key, and its name.
    pub owner: &'a Value,
    pub name: &'a str,
    /// The cluster, or `None` after an error, when nodes may be missing.
    pub cluster: Option<&'a Cluster>,
    /// What is on the owner, if that is a network.
    pub members: Members,
}

/// What has an address on a network.
#[derive(Clone, Copy, Default)]
pub struct Members {
    pub nodes: bool,
    pub interfaces: bool,
    pub managers: bool,
}
