//! One rollout, and how far it has come.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Step};
use super::world::Nodes;
use crate::lifecycle::{Record, RolloutProgress, RolloutStage};

/// Whether a rollout goes on. An admin pauses it, and a node's failure halts it.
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

/// One rollout. This is a stored format: a new field needs a default, and none is renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// Its number, which is higher for later rollouts.
    pub id: u32,
    pub plan: Arc<Plan>,
    pub state: RolloutState,
    /// Why it was halted or cancelled.
    pub reason: Option<String>,
    pub started: Timestamp,
    /// When it was done or cancelled, and had no node out of service.
    pub ended: Option<Timestamp>,
    /// How it ended, since the next rollout replaces what is in the records.
    pub(super) outcome: Arc<Vec<Progress>>,
}

impl Rollout {
    /// Whether both are equal, without reading the parts that are large and follow from these.
    pub fn stands_like(&self, other: &Self) -> bool {
        (self.id, self.state, &self.reason, self.ended)
            == (other.id, other.state, &other.reason, other.ended)
    }

    /// Its steps, or none once it has ended.
    pub fn changes_to_come(&self) -> &[Step] {
        match self.ended {
            None => &self.plan.steps,
            Some(_) => &[],
        }
    }

    /// The progress in `record`, if that is of this rollout.
    pub fn progress_of<'a>(&self, record: &'a Record) -> Option<&'a RolloutProgress> {
        record
            .rollout_progress()
            .filter(|progress| progress.rollout == self.id)
    }

    /// Where each of its nodes stands.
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

    /// One node's stage in this rollout, with any reason.
    pub(super) fn standing(
        &self,
        nodes: &impl Nodes,
        name: &str,
    ) -> (RolloutStage, Option<String>) {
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
