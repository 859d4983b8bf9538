//! Nodes as a batch system lists them, and which of ours belong there.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::inventory::{Node, Role};

/// Nodes by the names that the inventory has for them.
pub type Nodes = HashMap<String, BatchNode>;
/// By node, the ids of the jobs that are running, suspended or ending there.
pub type JobIds = HashMap<String, Vec<String>>;

/// The start of every reason that we give. A node has one reason, so this is how we know our own.
pub(super) const OURS: &str = "provision: ";

/// A node as the scheduler sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BatchNode {
    /// Its state, for people: `idle`, `allocated`, `draining`, `drained`, `down` and so on.
    pub state: String,
    pub reason: Option<String>,
    /// It has jobs that are running, suspended or completing.
    pub has_jobs: bool,
    /// It takes no new jobs until someone resumes it, whatever its daemon does.
    #[serde(skip)]
    pub drained: bool,
    /// Its daemon has registered and answers.
    #[serde(skip)]
    pub responding: bool,
    #[serde(skip)]
    pub condition: Condition,
    /// Why the scheduler refuses it, if it is [`Condition::Invalid`].
    #[serde(skip)]
    pub refusal: String,
    /// The name of the daemon that runs jobs on it.
    #[serde(skip)]
    pub daemon: &'static str,
    #[serde(skip)]
    pub listing: Listing,
    /// The scheduler's further entries for the same machine.
    #[serde(skip)]
    pub twins: Vec<BatchNode>,
}

/// Who took a node out of service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    InService,
    HeldByUs,
    HeldByOthers,
    /// The scheduler did, because the node went silent or rebooted.
    Lapsed,
    /// The scheduler finds less hardware than it was told of.
    Invalid,
}

impl BatchNode {
    /// Whether the node is back, but the scheduler keeps it out after a reboot or a silence. A
    /// quick reboot is noticed only after we have settled, so a good node is then resumed again.
    pub fn awaits_resume(&self) -> bool {
        // Our reason on a node that is not drained would make someone's later drain look like ours.
        let left_over = self.condition == Condition::HeldByUs && !self.drained;
        self.responding && (self.condition == Condition::Lapsed || left_over)
    }

    /// Whether `reason` is the one that the scheduler has for it.
    pub(super) fn shows(&self, reason: &str) -> bool {
        let shown = self.reason.as_deref().unwrap_or_default();
        shown == reason || self.listing.reason_is_cut && reason.starts_with(shown)
    }
}

/// A node's entry in the scheduler. Only `name` is needed; the rest serves a scheduler that
/// is told of nodes by command, or that keeps others' notes beside ours.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// Its name, as the scheduler spells it.
    pub name: String,
    /// Its number of cores.
    pub np: u32,
    pub properties: BTreeSet<String>,
    pub others_note: Option<String>,
    /// It is offline, for whatever reason.
    pub offline: bool,
    /// The note had no room for all of our reason.
    pub reason_is_cut: bool,
    /// Who gave the reason and when, if the scheduler says.
    pub signature: String,
    /// The server has just started, and is still asking the node how it is.
    pub is_being_asked: bool,
}

/// Whether we tell the batch system of `node`.
pub fn is_scheduled(node: &Node) -> bool {
    node.runs_jobs()
}

/// Whether jobs may reach `node`, even if another tool boots it and the site's own configuration
/// names it.
pub fn may_run_jobs(node: &Node) -> bool {
    node.settings.role == Role::Compute
}

/// Those of `names` that the scheduler has, and that are `wanted`.
pub(super) fn chosen<'a>(
    names: &'a [impl AsRef<str>],
    nodes: &Nodes,
    wanted: impl Fn(&BatchNode) -> bool,
) -> Vec<&'a str> {
    let names = names.iter().map(AsRef::as_ref);
    (names.filter(|name| nodes.get(*name).is_some_and(&wanted))).collect()
}
