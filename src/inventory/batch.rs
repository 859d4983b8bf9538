//! The batch system, as the inventory declares it.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use super::words::word_enum;
use super::{BatchKind, Policy, Queue, Secret};

/// The `batch` section. What it leaves out comes from its kind's [`BatchKind::facts`].
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub kind: BatchKind,
    /// The cluster's domain, since the scheduler may know a node by its full name.
    pub domain: String,
    pub manage: Manage,
    /// The controller's host name, as `hostname -s` prints it there. By default this machine's.
    pub server: Option<String>,
    /// Where nodes reach the controller. By default the node named `server`, or their network's `head`.
    pub address: Option<Ipv4Addr>,
    /// The controller's port.
    pub port: u16,
    /// The main file that we write for it.
    pub config: PathBuf,
    /// A shell command that makes the controller read `config` again.
    pub reload: String,
    /// Words put before each of the scheduler's commands, such as `sudo` or `ssh HOST`.
    pub prefix: Vec<String>,
    /// The key that nodes get, if the kind uses munge. By default the file `/etc/munge/munge.key`.
    pub munge_key: Secret,
    /// The scheduler's own lines, added to the configuration with `manage: all`.
    pub settings: Vec<String>,
    pub queues: Vec<Queue>,
    pub policy: Policy,
}

word_enum! {
    /// `batch.manage`: how much of the batch system's configuration is ours.
    #[derive(Default)]
    pub enum Manage {
        Observe = "observe",
        #[default]
        Nodes = "nodes",
        All = "all",
    }
}
