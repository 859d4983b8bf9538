//! The batch system, as the inventory declares it.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use super::words::word_enum;
use super::{Policy, Queue, Secret};

pub const TORQUE_PORT: u16 = 15001;

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub kind: BatchKind,
    /// The cluster's. Torque may know a node by its full name.
    pub domain: String,
    pub manage: Manage,
    /// The controller's host name, as `hostname -s` prints it there. By default this machine's.
    pub server: Option<String>,
    /// Where nodes reach the controller. By default the node named `server`, or their network's `head`.
    pub address: Option<Ipv4Addr>,
    /// By default 6817, or Torque's.
    pub port: u16,
    /// The one file we own: by default `/etc/slurm/provision-nodes.conf`, or with `manage: all`
    /// `/etc/slurm/slurm.conf`. With Torque, `/var/spool/maui/maui.cfg`.
    pub config: PathBuf,
    /// A shell command that makes the controller read `config` again. By default
    /// `systemctl restart slurmctld`, or `service maui restart`.
    pub reload: String,
    /// Words put before each of the scheduler's commands, such as `sudo` or `ssh HOST`.
    pub prefix: Vec<String>,
    /// By default the file `/etc/munge/munge.key`.
    pub munge_key: Secret,
    /// The scheduler's own lines, added to the configuration with `manage: all`.
    pub settings: Vec<String>,
    pub queues: Vec<Queue>,
    pub policy: Policy,
}

impl Batch {
    /// Whether `maui.cfg` is ours.
    pub fn configures_maui(&self) -> bool {
        self.kind == BatchKind::Torque && self.manage == Manage::All && !self.policy.pbs_sched
    }
}

word_enum! {
    /// `batch.type`: which batch system the site runs.
    pub enum BatchKind {
        Slurm = "slurm",
        Torque = "torque",
    }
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
