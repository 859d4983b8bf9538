//! Rollouts in the daemon: they are stored, steered by admins, and driven by passes.

mod drive;
mod errand;
mod propose;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, to_value};
use tokio::sync::Notify;
use tokio::task::block_in_place;

use super::Daemon;
use super::fleet::Fleet;
use crate::api::{RolloutRequest, RolloutStatus};
use crate::inventory::Node;
use crate::lifecycle::{Gate, Record, TurnStage};
use crate::rollout::{self, Nodes, Rollout, RolloutState, Steering};
use crate::store::{Withdrawal, Withdrawals};

#[derive(Default)]
pub struct Rollouts {
    /// As they are on disk, oldest first.
    all: ArcSwap<Vec<Rollout>>,
    /// Held by whoever changes them.
    changing: tokio::sync::Mutex<()>,
    /// The nodes that the last pass saw drained and idle, and when. Only they are restarted.
    cleared: Mutex<HashMap<String, Instant>>,
    /// One was paused or cancelled while the database could not be written.
    unstored: AtomicBool,
    /// Why the last pass could do little or nothing.
    obstacle: Mutex<Option<String>>,
    pub wake: Notify,
}

impl Rollouts {
    pub fn new(stored: Vec<Rollout>) -> Self {
        Self {
            all: ArcSwap::from_pointee(stored),
            ..Self::default()
        }
    }

    /// Stops those that were stopped while the database could not be written.
    pub fn take_up(&self, withdrawals: &Withdrawals) {
        let mut all = self.all.load().to_vec();
        for withdrawal in withdrawals.all() {
            if let Withdrawal::Rollout { id, for_good } = withdrawal
                && let Some(rollout) = all.iter_mut().find(|one| one.id == id)
            {
                rollout.stop(for_good);
                self.unstored.store(true, Ordering::SeqCst);
            }
        }
        self.all.store(Arc::new(all));
    }
}

impl Daemon {
    /// Those under way and the last few that ended, oldest first.
    pub(super) fn rollouts(&self) -> Vec<RolloutStatus> {
        let all = self.rollouts.all.load();
        all.iter().map(|one| self.rollout_status(one)).collect()
    }

    fn rollout_status(&self, rollout: &Rollout) -> RolloutStatus {
        let obstacle = self.rollouts.obstacle.lock().clone();
        let obstacle = obstacle.filter(|_| rollout.state == RolloutState::Running);
        RolloutStatus {
            id: rollout.id,
            method: rollout.plan.method,
            state: rollout.state,
            reason: rollout.reason.clone().or(obstacle),
            max: rollout.plan.max,
            targets: rollout.plan.targets.clone(),
            undoes: rollout.plan.undoes,
            started: rollout.started,
            ended: rollout.ended,
            nodes: rollout.progress(&*self.fleet),
        }
    }

    pub(super) fn rollout_warnings(&self) -> Vec<String> {
        let all = self.rollouts.all.load();
        let halted = all.iter().filter(|one| one.state == RolloutState::Halted);
        let warning = |one: &Rollout| {
            let reason = one.reason.as_deref().unwrap_or_default();
            format!("rollout {} is halted: {reason}", one.id)
        };
        halted.map(warning).collect()
    }

    /// The builds and installers that nodes are yet to be armed with, or rolled back to.
    pub(super) fn images_of_rollouts(&self) -> HashSet<String> {
        let all = self.rollouts.all.load();
        let steps = all.iter().flat_map(|one| &one.plan.steps);
        let images = HashSet::<_>::from_iter(steps.filter_map(|step| step.change.image()));
        images.into_iter().map(String::from).collect()
    }

    pub(super) async fn rollout(&self, request: RolloutRequest) -> Result<Value> {
        let id = match request {
            RolloutRequest::List => return Ok(to_value(self.rollouts())?),
            RolloutRequest::Propose { nodes, method, max } => {
                let proposal = block_in_place(|| self.propose_rollout(&nodes, method, max))?;
                return Ok(to_value(proposal)?);
            }
            RolloutRequest::ProposeRollback { id } => {
                let paused = self.change_rollouts(|all| {
                    let rollout = chosen(all, id)?;
                    if rollout.state == RolloutState::Running {
                        rollout.steer(Steering::Pause, &*self.fleet)?;
                    }
                    Ok(rollout.clone())
                });
                let paused = paused.await?;
                self.rollouts.wake.notify_one();
                return Ok(to_value(block_in_place(|| {
                    self.propose_rollback(&paused)
                })?)?);
            }
            RolloutRequest::Start(plan) => {
                let started = self.change_rollouts(|all| {
                    self.find_builds()?;
                    (plan.steps.iter()).try_for_each(|step| self.require_kept(&step.change))?;
                    rollout::add(all, plan, Timestamp::now())
                });
                started.await.context("no rollout was started")?
            }
            RolloutRequest::Steer { id, how } => {
                let steered = self.change_rollouts(|all| {
                    let rollout = chosen(all, id)?;
                    rollout.steer(how, &*self.fleet)?;
                    Ok(rollout.id)
                });
                match (steered.await, how) {
                    (Err(error), Steering::Pause | Steering::Cancel) => {
                        let stopped = self.stop_unstored(id, how == Steering::Cancel);
                        stopped.await.ok_or(error)?
                    }
                    (steered, _) => steered?,
                }
            }
        };
        self.rollouts.wake.notify_one();
        let all = self.rollouts.all.load();
        let rollout = all.iter().find(|one| one.id == id);
        Ok(to_value(rollout.map(|one| self.rollout_status(one)))?)
    }

    /// A rollout can be stopped on a full disk, or it would go on as soon as there is room.
    async fn stop_unstored(&self, id: Option<u32>, for_good: bool) -> Option<u32> {
        let _changing = self.rollouts.changing.lock().await;
        let mut all = self.rollouts.all.load().to_vec();
        let rollout = chosen(&mut all, id).ok()?;
        let (id, withdrawals) = (rollout.id, &self.fleet.withdrawals);
        rollout.stop(for_good).then_some(())?;
        block_in_place(|| withdrawals.note(Withdrawal::Rollout { id, for_good }, u64::MAX)).ok()?;
        self.rollouts.take_up(withdrawals);
        Some(id)
    }

    /// The records reach the disk first, so that no rollout has ended whose nodes are still held.
    async fn change_rollouts<T>(
        &self,
        change: impl FnOnce(&mut Vec<Rollout>) -> Result<T>,
    ) -> Result<T> {
        let _changing = self.rollouts.changing.lock().await;
        let before = self.rollouts.all.load_full();
        if self.rollouts.unstored.load(Ordering::SeqCst) {
            block_in_place(|| {
                self.store.database.set_rollouts(&[], &before)?;
                let withdrawals = &self.fleet.withdrawals;
                withdrawals.settle(|one, _| matches!(one, Withdrawal::Rollout { .. }))
            })
            .context("cannot store the rollout")?;
            self.rollouts.unstored.store(false, Ordering::SeqCst);
        }
        let (mut after, ticket) = (before.to_vec(), self.fleet.ticket());
        let result = block_in_place(|| change(&mut after))?;
        self.fleet.saved(ticket).await?;
        let is_news = |new: &&Rollout| !before.iter().any(|old| old.stands_like(new));
        if after.iter().any(|new| is_news(&new)) {
            block_in_place(|| self.store.database.set_rollouts(&before, &after))
                .context("cannot store the rollout")?;
            for rollout in after.iter().filter(is_news) {
                let reason = rollout.reason.as_ref().map(|reason| format!(": {reason}"));
                let (id, state) = (rollout.id, rollout.state.name());
                tracing::info!("rollout {id} is {state}{}", reason.unwrap_or_default());
            }
            self.rollouts.all.store(Arc::new(after));
        }
        Ok(result)
    }
}

fn chosen(all: &mut [Rollout], id: Option<u32>) -> Result<&mut Rollout> {
    let is_open = |one: &&Rollout| one.ended.is_none() && one.state != RolloutState::Cancelled;
    let open = Vec::from_iter(all.iter().filter(is_open).map(|one| one.id));
    let id = match (id, &open[..]) {
        (Some(id), _) | (None, &[id]) => id,
        (None, []) => all.last().context("there has been no rollout")?.id,
        (None, _) => bail!("several rollouts are under way; name one of {open:?}"),
    };
    let rollout = all.iter_mut().find(|one| one.id == id);
    rollout.with_context(|| format!("there is no rollout {id}; see `provision rollout status`"))
}

impl Nodes for Fleet {
    fn read<T>(&self, name: &str, look: impl FnOnce(&Record, &Node) -> T) -> Option<T> {
        let view = self.view();
        let node = view.cluster.node(name)?;
        Some(Fleet::read(self, |records| match records.get(name) {
            Some(record) => look(record, node),
            None => look(&Record::default(), node),
        }))
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Record, &Gate) -> T) -> Option<T> {
        self.update_gated(name, |record, gate| {
            let before = story(record);
            let result = change(record, gate);
            if let Some(text) = story(record).filter(|text| Some(text) != before.as_ref()) {
                self.tell(name, text);
            }
            result
        })
    }

    fn held(&self) -> Vec<String> {
        Fleet::read(self, |records| {
            let held = records.iter().filter(|(_, record)| record.stage().holds());
            held.map(|(name, _)| name.clone()).collect()
        })
    }
}

/// A node's turn, for its timeline.
fn story(record: &Record) -> Option<String> {
    let turn = record.turn.as_ref()?;
    let (id, stage) = (turn.rollout, turn.stage.name());
    Some(match (turn.stage, &turn.reason) {
        (TurnStage::Draining | TurnStage::Changing, Some(doing)) => {
            format!("rollout {id}: {doing}")
        }
        (TurnStage::Failed | TurnStage::Skipped, Some(why)) => {
            format!("rollout {id}: {stage}: {why}")
        }
        _ => format!("rollout {id}: {stage}"),
    })
}
