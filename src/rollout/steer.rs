//! What an admin does to rollouts.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Nodes, Plan, Rollout, RolloutState};
use crate::lifecycle::RolloutStage;

const ENDED_KEPT: usize = 10;

/// An admin's command to a rollout that has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Steering {
    Pause,
    /// Goes on, and tries the failed nodes again or with `skip` leaves them out.
    Resume {
        skip: bool,
    },
    Cancel,
}

/// By node, the rollout that has not ended and that it is in.
pub fn busy_nodes(rollouts: &[Rollout], except: Option<u32>) -> HashMap<&str, u32> {
    let mut busy = HashMap::new();
    for rollout in rollouts.iter().filter(|one| Some(one.id) != except) {
        let steps = rollout.changes_to_come().iter();
        busy.extend(steps.map(|step| (&*step.node, rollout.id)));
    }
    busy
}

/// Starts a rollout, and cancels the one that it undoes. Returns its id.
pub fn add(rollouts: &mut Vec<Rollout>, plan: Plan, now: Timestamp) -> Result<u32> {
    ensure!(
        plan.max > 0 && !plan.steps.is_empty(),
        "it would do nothing"
    );
    let busy = busy_nodes(rollouts, plan.undoes);
    let mut steps = plan.steps.iter();
    if let Some((node, id)) = steps.find_map(|step| busy.get_key_value(&*step.node)) {
        bail!("{node} is in rollout {id}, which has not ended");
    }
    let id = rollouts.last().map_or(1, |last| last.id + 1);
    if let Some(undone) = plan.undoes {
        let old = rollouts.iter_mut().find(|one| one.id == undone);
        let old = old.with_context(|| format!("there is no rollout {undone}"))?;
        ensure!(
            old.state != RolloutState::Running,
            "rollout {undone} was resumed while you were asked; roll it back again"
        );
        if old.ended.is_none() {
            old.state = RolloutState::Cancelled;
        }
        old.reason = Some(format!("rolled back by rollout {id}"));
    }
    let ended = rollouts.iter().filter(|one| one.ended.is_some());
    let forgotten = Vec::from_iter(ended.rev().skip(ENDED_KEPT).map(|one| one.id));
    rollouts.retain(|one| !forgotten.contains(&one.id));
    rollouts.push(Rollout {
        id,
        plan: Arc::new(plan),
        state: RolloutState::Running,
        reason: None,
        started: now,
        ended: None,
        outcome: Arc::default(),
    });
    Ok(id)
}

impl Rollout {
    /// Pauses, resumes or cancels it. Fails if it is past that.
    pub fn steer(&mut self, steering: Steering, nodes: &impl Nodes) -> Result<()> {
        let is_open = match steering {
            Steering::Pause | Steering::Cancel => self.stop(steering == Steering::Cancel),
            Steering::Resume { skip } => self.resume(skip, nodes),
        };
        ensure!(is_open, "rollout {} is {}", self.id, self.state.name());
        Ok(())
    }

    /// Pauses or cancels it. Returns whether it still could be.
    pub fn stop(&mut self, for_good: bool) -> bool {
        self.state = match self.state {
            RolloutState::Done => return false,
            _ if for_good => RolloutState::Cancelled,
            RolloutState::Cancelled => return false,
            RolloutState::Halted => RolloutState::Halted,
            RolloutState::Running | RolloutState::Paused => RolloutState::Paused,
        };
        true
    }

    fn resume(&mut self, skip: bool, nodes: &impl Nodes) -> bool {
        match self.state {
            RolloutState::Cancelled | RolloutState::Done => return false,
            RolloutState::Halted => {
                self.pass_over_failures(skip, nodes);
                self.reason = None;
            }
            RolloutState::Running | RolloutState::Paused => {}
        }
        self.state = RolloutState::Running;
        true
    }

    fn pass_over_failures(&self, skip: bool, nodes: &impl Nodes) {
        for step in self.steps_where(nodes, |stage| {
            matches!(stage, RolloutStage::Failed | RolloutStage::Done)
        }) {
            nodes.change(&step.node, |record, gate| {
                let Some(progress) = record.rollout_progress() else {
                    return;
                };
                match progress.stage {
                    RolloutStage::Done => record.excuse(),
                    _ if skip => {
                        let reason = progress.reason.clone();
                        super::node::give_up(record, gate, &step.change, reason);
                    }
                    _ => record.enter_stage(RolloutStage::Draining, None, gate.now),
                }
            });
        }
    }
}
