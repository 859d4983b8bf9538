//! `provision status` and `provision log`. These are also what `--json` prints.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::bios::BiosStatus;
use crate::lifecycle::{Cause, ConfigStatus, KeyStatus, Report, Snapshots, State, Tpm};
use crate::swarm::Transfer;

/// The cluster at one moment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub cluster: String,
    pub time: Timestamp,
    /// Faults that are not one node's.
    pub warnings: Vec<String>,
    pub nodes: Vec<NodeStatus>,
}

/// One node's state, with its reason and what it runs.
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
    /// The state of its configuration. `None` until its running system has reported one.
    pub config: Option<ConfigStatus>,
    /// How its BIOS stood to its `bios` when its manager was last asked. `None` if it has no `bios`.
    pub bios: Option<BiosStatus>,
    /// How it signs in. `None` if it has no key.
    pub key: Option<KeyStatus>,
    /// The TPM to which alone its secrets go. `None` if it has shown none.
    pub tpm: Option<Tpm>,
    /// How far its image has arrived. `None` unless it is in a netboot that has begun to fetch one.
    pub transfer: Option<Transfer>,
}

/// A node's state in the batch system's own words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BatchStatus {
    pub state: String,
    pub reason: Option<String>,
}

/// One line of a node's log.
#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LogEntry {
    pub time: Timestamp,
    pub node: String,
    pub text: String,
}

/// Which of a node's logs to read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum LogSource {
    Timeline,
    Installer,
    Console,
}
