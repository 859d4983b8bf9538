//! Rollouts, as a state machine that is given the time and the batch system's view. All its state
//! is stored: here what the admin asked for, and in each node's record how far that node has come.

mod node;
mod pass;
mod steer;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use jiff::Timestamp;
pub use node::unfit;
pub use pass::{Load, Nodes, World, pass};
use serde::{Deserialize, Serialize};
pub use steer::{Steering, add, busy_nodes};

use crate::lifecycle::{Order, Record, RolloutProgress, RolloutStage, Snapshots};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Reboot; a diskless node starts the inventory's image
    Reboot,
    /// Upgrade the packages in place from the inventory's snapshots, then reboot
    Update,
    /// Erase the disk and install the inventory's system
    Reinstall,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reboot => "reboot",
            Self::Update => "update",
            Self::Reinstall => "reinstall",
        }
    }
}

/// What is done to one node. Only `Netboot` needs a system that we can install.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Reboot,
    Update {
        snapshots: Snapshots,
        back_to_kernel: Option<String>,
    },
    Netboot {
        order: Box<Order>,
        image: String,
        snapshots: Snapshots,
    },
}

impl Change {
    pub fn image(&self) -> Option<&str> {
        match self {
            Self::Netboot { image, .. } => Some(image),
            _ => None,
        }
    }

    pub fn snapshots(&self) -> impl Iterator<Item = (&String, &String)> {
        let snapshots = match self {
            Self::Reboot => None,
            Self::Update { snapshots, .. } | Self::Netboot { snapshots, .. } => Some(snapshots),
        };
        snapshots.into_iter().flatten()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub node: String,
    pub change: Change,
}

/// What the admin is shown and agrees to. No later build, sync or apply changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub method: Method,
    /// The most nodes that it has out of service at once.
    pub max: usize,
    /// The rollout that this one rolls back.
    pub undoes: Option<u32>,
    /// Each `IMAGE@HASH` or `REPO@SNAPSHOT` that the steps lead to.
    pub targets: Vec<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RolloutState {
    Running,
    Paused,
    Halted,
    Cancelled,
    Done,
}

impl RolloutState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Paused => "paused",
            Self::Halted => "halted",
            Self::Cancelled => "cancelled",
            Self::Done => "done",
        }
    }
}

/// Where one node stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub name: String,
    pub stage: RolloutStage,
    pub reason: Option<String>,
}

/// A stored format: a new field needs a default, and none is renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// Later rollouts have higher ones.
    pub id: u32,
    pub plan: Arc<Plan>,
    pub state: RolloutState,
    /// Why it was halted or cancelled.
    pub reason: Option<String>,
    pub started: Timestamp,
    /// It is done or cancelled, and has no node out of service.
    pub ended: Option<Timestamp>,
    /// How it ended, since the next rollout replaces what is in the records.
    outcome: Arc<Vec<Progress>>,
}

impl Rollout {
    /// Equality, without reading the parts that are large and follow from these.
    pub fn stands_like(&self, other: &Self) -> bool {
        (self.id, self.state, &self.reason, self.ended)
            == (other.id, other.state, &other.reason, other.ended)
    }

    pub fn changes_to_come(&self) -> &[Step] {
        match self.ended {
            None => &self.plan.steps,
            Some(_) => &[],
        }
    }

    pub fn progress_of<'a>(&self, record: &'a Record) -> Option<&'a RolloutProgress> {
        record
            .rollout_progress()
            .filter(|progress| progress.rollout == self.id)
    }

    pub fn progress(&self, nodes: &impl Nodes) -> Vec<Progress> {
        if self.ended.is_some() {
            return self.outcome.to_vec();
        }
        let progress = |step: &Step| {
            let (stage, reason) = self.standing(nodes, &step.node);
            let name = step.node.clone();
            Progress {
                name,
                stage,
                reason,
            }
        };
        self.plan.steps.iter().map(progress).collect()
    }

    fn standing(&self, nodes: &impl Nodes, name: &str) -> (RolloutStage, Option<String>) {
        let standing = nodes.read(name, |record, _| match record.rollout_progress() {
            Some(progress) if progress.rollout == self.id => {
                (progress.stage, progress.reason.clone())
            }
            Some(progress) if progress.rollout > self.id => {
                let reason = format!("rollout {} took it over", progress.rollout);
                (RolloutStage::Skipped, Some(reason))
            }
            _ => (RolloutStage::Waiting, None),
        });
        standing.unwrap_or_else(|| {
            (
                RolloutStage::Skipped,
                Some("it has left the inventory".into()),
            )
        })
    }
}
