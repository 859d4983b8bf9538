//! The rollouts, as admins steer them and as they are stored.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::block_in_place;

use super::fleet::Fleet;
use crate::api::RolloutStatus;
use crate::inventory::Node;
use crate::lifecycle::{Gate, Record, RolloutStage};
use crate::rollout::{Nodes, Rollout, RolloutState};
use crate::store::{Store, Withdrawal, Withdrawals};

/// How long a node counts as drained and idle after a pass saw it so.
const CLEARANCE: Duration = Duration::from_secs(30);

/// All rollouts that are under way, and the last few that ended.
pub struct Rollouts {
    fleet: Arc<Fleet>,
    store: Arc<Store>,
    /// The rollouts as they are on disk, oldest first.
    pub all: ArcSwap<Vec<Rollout>>,
    /// Held by whoever changes them.
    changing: tokio::sync::Mutex<()>,
    /// The nodes that the last pass saw drained and idle, and when. Only they are restarted.
    pub cleared: Mutex<HashMap<String, Instant>>,
    /// The nodes whose turn is near. Each pass sends them, once `cleared` is up to date.
    pub on_call: watch::Sender<HashSet<String>>,
    /// One was paused or cancelled while the database could not be written.
    unstored: AtomicBool,
    /// Why the last pass could do little or nothing.
    pub obstacle: Mutex<Option<String>>,
    /// Begins the next pass at once.
    pub wake: Notify,
}

impl Rollouts {
    pub fn new(stored: Vec<Rollout>, fleet: &Arc<Fleet>, store: &Arc<Store>) -> Self {
        let rollouts = Self {
            fleet: fleet.clone(),
            store: store.clone(),
            all: ArcSwap::from_pointee(stored),
            changing: Default::default(),
            cleared: Default::default(),
            on_call: Default::default(),
            unstored: Default::default(),
            obstacle: Default::default(),
            wake: Default::default(),
        };
        rollouts.take_up(&fleet.withdrawals);
        rollouts
    }

    /// Stops those that were stopped while the database could not be written.
    fn take_up(&self, withdrawals: &Withdrawals) {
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

    /// Whether a recent pass saw the node drained and idle, with an action due.
    pub fn is_cleared(&self, name: &str) -> bool {
        (self.cleared.lock().get(name)).is_some_and(|seen| seen.elapsed() <= CLEARANCE)
    }

    /// The rollouts under way and the last few that ended, oldest first.
    pub fn list(&self) -> Vec<RolloutStatus> {
        let all = self.all.load();
        all.iter().map(|one| self.status(one)).collect()
    }

    pub fn status(&self, rollout: &Rollout) -> RolloutStatus {
        let obstacle = self.obstacle.lock().clone();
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

    /// A warning for each rollout that is halted.
    pub fn warnings(&self) -> Vec<String> {
        let all = self.all.load();
        let halted = all.iter().filter(|one| one.state == RolloutState::Halted);
        let warning = |one: &Rollout| {
            let reason = one.reason.as_deref().unwrap_or_default();
            format!("rollout {} is halted: {reason}", one.id)
        };
        halted.map(warning).collect()
    }

    /// Stops a rollout on a full disk, where it would otherwise go on as soon as there is room.
    pub async fn stop_unstored(&self, id: Option<u32>, for_good: bool) -> Option<u32> {
        let _changing = self.changing.lock().await;
        let mut all = self.all.load().to_vec();
        let rollout = chosen(&mut all, id).ok()?;
        let (id, withdrawals) = (rollout.id, &self.fleet.withdrawals);
        rollout.stop(for_good).then_some(())?;
        block_in_place(|| withdrawals.note(Withdrawal::Rollout { id, for_good }, u64::MAX)).ok()?;
        self.take_up(withdrawals);
        Some(id)
    }

    /// Changes and stores the rollouts. The records reach the disk first, so that no rollout has
    /// ended whose nodes are still held.
    pub async fn change<T>(
        &self,
        change: impl FnOnce(&mut Vec<Rollout>) -> Result<T>,
    ) -> Result<T> {
        let _changing = self.changing.lock().await;
        let before = self.all.load_full();
        if self.unstored.load(Ordering::SeqCst) {
            block_in_place(|| {
                self.store.database.set_rollouts(&[], &before)?;
                let withdrawals = &self.fleet.withdrawals;
                withdrawals.settle(|one, _| matches!(one, Withdrawal::Rollout { .. }))
            })
            .context("cannot store the rollout")?;
            self.unstored.store(false, Ordering::SeqCst);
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
            self.all.store(Arc::new(after));
        }
        Ok(result)
    }
}

/// The rollout with this `id`. Without one, the one that is under way, or else the last.
pub fn chosen(all: &mut [Rollout], id: Option<u32>) -> Result<&mut Rollout> {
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
    fn read<T>(&self, name: &str, reader: impl FnOnce(&Record, &Node) -> T) -> Option<T> {
        let view = self.view();
        let node = view.cluster.node(name)?;
        Some(Fleet::read(self, |records| match records.get(name) {
            Some(record) => reader(record, node),
            None => reader(&Record::default(), node),
        }))
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Record, &Gate) -> T) -> Option<T> {
        self.update_gated(name, |record, gate| {
            let before = story(record);
            let result = change(record, gate);
            if let Some(text) = story(record).filter(|text| Some(text) != before.as_ref()) {
                self.log_event(name, text);
            }
            result
        })
    }

    fn held(&self) -> Vec<String> {
        Fleet::read(self, |records| {
            let held = records
                .iter()
                .filter(|(_, record)| record.rollout_stage().holds());
            held.map(|(name, _)| name.clone()).collect()
        })
    }
}

/// A node's progress in its rollout, as a line for its timeline.
fn story(record: &Record) -> Option<String> {
    let progress = record.rollout_progress()?;
    let (id, stage) = (progress.rollout, progress.stage.name());
    Some(match (progress.stage, &progress.reason) {
        (RolloutStage::Draining | RolloutStage::Changing, Some(doing)) => {
            format!("rollout {id}: {doing}")
        }
        (RolloutStage::Failed | RolloutStage::Skipped, Some(why)) => {
            format!("rollout {id}: {stage}: {why}")
        }
        _ => format!("rollout {id}: {stage}"),
    })
}
