//! What the CLI and the daemon say to each other over the admin socket: one line of JSON each
//! way. The socket is private; [`Status`] and [`LogEntry`] are also what `--json` prints.

mod action;
mod adopt;
mod client;
mod discover;
mod doctor;
mod hardware;
mod once;
mod plan;
mod power;
mod rollout;
mod web;
mod why;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

pub use action::Deed;
pub use adopt::AdoptRequest;
pub use client::{SocketPath, ask, ask_and_stay};
pub use discover::*;
pub use doctor::{Grade, HeadCheck, Remark};
pub use hardware::*;
use jiff::Timestamp;
pub use once::OnceRequest;
pub use plan::{Affected, EditPlan, FileDiff, Readdressed};
pub use power::{PowerAction, PowerReport, PowerResult};
pub use rollout::*;
use serde::{Deserialize, Serialize};
pub use web::WebLink;
pub use why::{Diagnosis, Quote};

use crate::lifecycle::{Cause, Report, Snapshots, State};
pub use crate::lifecycle::{OnceProposal, Proposal};

/// Each needs an arm in `action.rs`, which says whether it is recorded.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with [`Status`].
    Status { nodes: Option<String> },
    /// Answered with a [`Diagnosis`].
    Why { node: String },
    /// Answered with a list of [`LogEntry`].
    Log {
        nodes: String,
        since: Option<Timestamp>,
    },
    /// Answered with a list of [`LogEntry`].
    InstallerLog {
        nodes: String,
        since: Option<Timestamp>,
    },
    /// Answered with a list of [`LogEntry`].
    ConsoleLog {
        nodes: String,
        since: Option<Timestamp>,
    },
    /// Each says how it is answered.
    Hardware(HardwareRequest),
    /// Answered with a [`WebLink`].
    Web { new_token: bool },
    /// Each says how it is answered.
    Rollout(RolloutRequest),
    /// Each says how it is answered.
    Adopt(AdoptRequest),
    /// Each says how it is answered.
    Once(OnceRequest),
    /// Each says how it is answered.
    Discover(DiscoverRequest),
    /// Answered with a list of [`Remark`], if these sources are the ones in service.
    Examine {
        check: HeadCheck,
        sources: crate::inventory::Sources,
        limit: std::time::Duration,
    },
    /// Answered with an [`EditPlan`].
    Plan { from: Origin, nodes: Option<String> },
    /// Answered with [`Applied`].
    Apply { from: Origin, force: bool },
    /// Answered with an [`Outcome`] of [`Proposal`]s.
    Propose {
        nodes: String,
        no_power: bool,
        force: bool,
    },
    /// Answered with an [`Outcome`] of names.
    Install {
        proposals: Vec<Proposal>,
        force: bool,
    },
    /// Answered with an [`Outcome`] of [`Moved`]s. `None` is the node's target.
    Move {
        nodes: String,
        repos: BTreeMap<String, Option<String>>,
    },
    /// Answered with an [`Outcome`] of names, each with what was done.
    Cancel { nodes: String, force: bool },
    /// Answered as `Cancel` is.
    Drain { nodes: String, reason: String },
    /// Answered as `Cancel` is.
    Resume {
        nodes: String,
        reason: Option<String>,
    },
    /// Waits for the managers to start the nodes that were armed. Answered with an [`Outcome`] of names.
    Start { names: Vec<String> },
    /// Answered with a [`PowerReport`].
    Power {
        nodes: String,
        action: PowerAction,
        force: bool,
    },
    /// Answered with a `batch::queues::Plan` of what was done.
    BatchApply { force: bool },
    /// Answered with a `hardware::Console`, or with `None` if the daemon holds that console. The
    /// socket then carries it, both ways.
    Console { node: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Origin {
    /// The files at this path, or else at the one the daemon read last.
    Files(Option<PathBuf>),
    Previous,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Applied {
    pub path: PathBuf,
    pub changed: bool,
    pub nodes: usize,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub disarmed: Vec<String>,
    /// Rendered for a terminal.
    pub warnings: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Moved {
    pub node: String,
    pub repo: String,
    pub from: Option<String>,
    pub to: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Outcome<T> {
    pub done: Vec<T>,
    /// Node and reason.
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster: String,
    pub time: Timestamp,
    /// Trouble that is not one node's.
    pub warnings: Vec<String>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub address: Ipv4Addr,
    pub rack: Option<u32>,
    pub chassis: Option<String>,
    pub slot: Option<u32>,
    pub state: State,
    /// What is wrong, if anything is, even with a node that is ready.
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    pub batch: Option<BatchStatus>,
    /// The last step that worked, and when.
    pub step: Option<String>,
    pub since: Option<Timestamp>,
    /// Installer starts since it was armed.
    pub attempts: Option<u32>,
    /// The build that it runs.
    pub image: Option<String>,
    /// When we last installed it, or it last started its image in memory.
    pub installed: Option<Timestamp>,
    /// By repo, the snapshot that it is on. Of any other repo it gets the current one.
    pub snapshots: Snapshots,
    pub report: Option<Report>,
    /// `None` until its running system has reported one.
    pub config: Option<crate::lifecycle::ConfigStatus>,
}

/// The scheduler's own view.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchStatus {
    pub state: String,
    pub reason: Option<String>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LogEntry {
    pub time: Timestamp,
    pub node: String,
    pub text: String,
}
