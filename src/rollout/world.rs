//! What a rollout is given of the cluster: the nodes, their jobs and the time.

use jiff::Timestamp;

use crate::inventory::Node;
use crate::lifecycle::{Gate, Record};

/// The nodes' records. Each call gives `None` for a node that has left the inventory.
pub trait Nodes {
    fn read<T>(&self, name: &str, reader: impl FnOnce(&Record, &Node) -> T) -> Option<T>;

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Record, &Gate) -> T) -> Option<T>;

    /// The nodes that some rollout keeps drained.
    fn held(&self) -> Vec<String>;
}

/// A node in the batch system, at one instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    pub has_jobs: bool,
    /// It gets no new job until someone resumes it.
    pub closed: bool,
}

impl Load {
    /// Drained and idle, so free to be restarted.
    pub const FREE: Self = Self {
        has_jobs: false,
        closed: true,
    };
}

/// All that a pass reads and changes, apart from the rollouts.
pub struct World<'a, N> {
    pub nodes: &'a N,
    /// A node's load, as seen after our last resume of any node. `None` if the batch system does
    /// not answer.
    pub load: &'a dyn Fn(&Node) -> Option<Load>,
    /// When the daemon started.
    pub awake: Timestamp,
    pub now: Timestamp,
}
