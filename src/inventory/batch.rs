//! The batch system, as the inventory declares it.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::Serialize;

use super::words::word_enum;
use super::{BatchKind, Policy, Queue, Secret};

/// The default of `batch.munge_key`.
pub const MUNGE_KEY: &str = "/etc/munge/munge.key";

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
    /// The controllers that take over from it, in order.
    pub backups: Vec<Backup>,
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
    pub packages: BatchPackages,
    /// Whether jobs are confined by cgroups. By default a new cluster's are, and a running one
    /// stays as it is.
    pub confine: Option<bool>,
    /// Whether the scheduler is told which nodes share a chassis or a rack.
    pub topology: bool,
    /// Whether a node must launch a task before it is handed over.
    pub test_launch: bool,
    pub queues: Vec<Queue>,
    pub policy: Policy,
}

impl Batch {
    /// A section with no other key than these.
    pub fn new(kind: BatchKind, manage: Manage) -> Self {
        let facts = kind.facts();
        let config = match manage {
            Manage::All => facts.whole_config,
            Manage::Nodes | Manage::Observe => facts.config,
        };
        Self {
            kind,
            domain: String::new(),
            manage,
            server: None,
            address: None,
            backups: Vec::new(),
            port: facts.port,
            config: config.into(),
            reload: facts.reload.into(),
            prefix: Vec::new(),
            munge_key: Secret::File(MUNGE_KEY.into()),
            settings: Vec::new(),
            packages: BatchPackages::default(),
            confine: None,
            topology: false,
            test_launch: true,
            queues: Vec::new(),
            policy: Policy::default(),
        }
    }
}

/// A backup controller.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Backup {
    /// Its host name, as `hostname -s` prints it there.
    pub name: String,
    pub address: Ipv4Addr,
}

/// `batch.packages`: what nodes get in place of the distribution's packages.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BatchPackages {
    pub compute: Option<Vec<String>>,
    pub login: Option<Vec<String>>,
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
