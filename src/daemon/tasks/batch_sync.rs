//! Keeps the batch system in step with the nodes: held while they are not fit, resumed once they
//! are. It works from the records, so a pass that fails, or a restart, loses nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::task::block_in_place;

use crate::batch::{self, BatchNode, Nodes, Pass, PassOutcome, Records, Scheduler, Step, Want};
use crate::daemon::state::{BatchState, Fleet, Rollouts, Seen, View, batch_files, hands_over};
use crate::inventory::{Manage, Node};
use crate::lifecycle::{Phase, Record, Report, RolloutStage};
use crate::store::Store;

/// The pause between passes: at least, further while something is waited for, and otherwise. The
/// second grows by steps, since most waits end at once.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const BUSY_STEP: Duration = Duration::from_millis(250);
const BUSY_PAUSE: Duration = Duration::from_secs(2);
const IDLE_PAUSE: Duration = Duration::from_secs(15);

/// Hands nodes to the batch system, and takes them back.
pub struct BatchSync {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub batch: Arc<BatchState>,
    pub rollouts: Arc<Rollouts>,
    /// What the last pass left. It is locked only while [`BatchState::changing`] is held.
    pub memory: tokio::sync::Mutex<Memory>,
}

/// What one pass leaves for the next.
#[derive(Default)]
pub struct Memory {
    outcome: PassOutcome,
    /// When we first saw each node that is back but kept out by the scheduler.
    lapsed: HashMap<String, Timestamp>,
    has_drained: bool,
}

/// Why another pass may have work to do.
pub struct Unfinished {
    /// Something is waited for, or has failed.
    waiting: bool,
    /// Nodes were added, changed or removed by command, and others may be yet to come.
    pub members: bool,
}

/// What a pass goes by when it decides that a node is handed over.
#[derive(PartialEq)]
struct Standing {
    since: Timestamp,
    hold: Option<String>,
    owed_resume: bool,
}

impl Standing {
    fn of(record: &Record) -> Self {
        Self {
            since: record.since(),
            hold: record.hold().map(String::from),
            owed_resume: record.owed_resume(),
        }
    }
}

impl BatchSync {
    pub async fn run(self: Arc<Self>) {
        let mut busy_pause = Duration::ZERO;
        loop {
            let pause = match self.pass().await.waiting {
                true => busy_pause,
                false => IDLE_PAUSE,
            };
            tokio::time::sleep(SHORTEST_PAUSE).await;
            busy_pause = match tokio::time::timeout(pause, self.fleet.changed.notified()).await {
                Ok(()) => Duration::ZERO,
                Err(_) => (busy_pause + BUSY_STEP).min(BUSY_PAUSE),
            };
        }
    }

    /// Reconciles once.
    pub async fn pass(&self) -> Unfinished {
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let mut memory = self.memory.lock().await;
        let (mut found, mut nodes, mut taken) = (Memory::default(), None, Vec::new());
        if view.cluster.site.batch.is_some()
            && let Err(error) = self
                .reconcile(&view, &memory, &mut found, &mut nodes, &mut taken)
                .await
        {
            found.outcome.faults.push(format!("{error:#}"));
        }
        let is_due =
            |node: &Node, record: &Record| owed(record) && !hands_over(&view.cluster, node);
        let outside = self.fleet.matching(&view.cluster, is_due);
        let is_news = found.has_drained || !taken.is_empty() || !outside.is_empty();
        for node in outside {
            (self.fleet).update(&node.name, |record, _, _, now| record.handed_over(now));
        }
        let faults = found.outcome.faults.clone();
        for fault in faults
            .iter()
            .filter(|it| !memory.outcome.faults.contains(it))
        {
            tracing::warn!("batch system: {fault}");
        }
        let unfinished = Unfinished {
            waiting: found.outcome.waiting || !faults.is_empty(),
            members: found.outcome.changed_members,
        };
        self.batch.seen.store(Arc::new(Seen {
            nodes,
            controller: self.batch.controller(),
            faults,
            notices: found.outcome.notices.clone(),
        }));
        *memory = found;
        // Only now, so that no node is ready beside an older view of the batch system.
        for (name, asked) in taken {
            self.fleet.update(name, |record, _, _, now| {
                // It may have rebooted, or been resumed, while we asked.
                if Standing::of(record) == asked {
                    record.handed_over(now);
                }
            });
        }
        if is_news {
            self.rollouts.wake.notify_one();
        }
        unfinished
    }

    /// Asks the controller about itself. An answer that is new changes what nodes are given.
    async fn learn(&self, scheduler: &dyn Scheduler) -> Result<()> {
        let known = self.batch.controller();
        let answer = scheduler.controller(known.as_deref()).await?;
        let Some(new) = answer.filter(|answer| known.as_deref() != Some(answer)) else {
            return Ok(());
        };
        block_in_place(|| self.store.database.set_controller(&new))
            .context("cannot store what the controller said of itself")?;
        let must_retest = known.is_some_and(|known| new.launches_otherwise_than(&known));
        self.batch.set_controller(new);
        let view = self.fleet.view();
        view.digests.forget();
        for node in view.cluster.nodes() {
            if must_retest && node.runs_jobs() && hands_over(&view.cluster, node) {
                (self.fleet).update(&node.name, |record, _, _, now| record.retest_launch(now));
            }
        }
        Ok(())
    }

    /// The reports of the nodes that wait to be put in service.
    fn owed_reports(&self) -> HashMap<String, Option<Report>> {
        self.fleet.read(|records| {
            let waiting = records.iter().filter(|(_, record)| owed(record));
            (waiting.map(|(name, record)| (name.clone(), record.report().cloned()))).collect()
        })
    }

    /// Drains and resumes what is due. It leaves the scheduler's nodes in `listed`, and adds to
    /// `taken` those whose hand-over is complete.
    async fn reconcile<'a>(
        &self,
        view: &'a View,
        before: &Memory,
        found: &mut Memory,
        listed: &mut Option<Nodes>,
        taken: &mut Vec<(&'a str, Standing)>,
    ) -> Result<()> {
        let Memory {
            outcome,
            lapsed,
            has_drained,
        } = found;
        let scheduler = batch::scheduler(&view.cluster)?;
        let manages = scheduler.batch().manage != Manage::Observe;
        let pass = Pass {
            cluster: &view.cluster,
            records: &*self.fleet,
            render: &|| block_in_place(|| batch_files(&self.fleet, view)),
            loading: &self.batch.loading,
            before: &before.outcome,
        };
        let rendered_from = self.owed_reports();
        if manages {
            scheduler.sync_files(&pass, outcome).await;
        }
        let mut known = scheduler.nodes().await?;
        if let Err(error) = self.learn(&*scheduler).await {
            outcome.faults.push(format!("{error:#}"));
        }
        if manages && let Err(error) = scheduler.sync_members(&pass, &mut known, outcome).await {
            outcome.faults.push(format!("{error:#}"));
        }
        let known = listed.insert(known);
        let mut drains: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        let mut resumes = Vec::new();
        let nodes = view.cluster.nodes().iter();
        for node in nodes.filter(|node| hands_over(&view.cluster, node)) {
            let (name, there) = (&node.name, known.get(&node.name));
            let record = self.fleet.record(name);
            let want = match record.hold() {
                Some(why) => Want::Held(why.to_owned()),
                None if owed(&record) => Want::InService,
                None if record.phase() == Phase::Ready
                    && there.is_some_and(BatchNode::awaits_resume) =>
                {
                    // If it rebooted, its next hello says so, and it is checked first.
                    // The clock may have been set back since.
                    let now = Timestamp::now();
                    let since = before.lapsed.get(name).map_or(now, |&since| since.min(now));
                    lapsed.insert(name.clone(), since);
                    if record.last_heard() < Some(since) {
                        continue;
                    }
                    Want::InService
                }
                None => continue,
            };
            // No job may be sent to a feature that the node has lost.
            let is_stale =
                || batch::is_scheduled(node) && !scheduler.is_current(node, &record, there);
            // Nor to a node whose report came after the files were made, which lack its hardware.
            let is_late = || {
                owed(&record)
                    && rendered_from.get(name).map(Option::as_ref) != Some(record.report())
            };
            if want == Want::InService && (is_late() || is_stale()) {
                outcome.waiting = true;
                continue;
            }
            // Like anyone's drain, an admin's or a rollout's keeps jobs away but does not make it unfit.
            let only_waits =
                record.drained().is_some() || record.rollout_stage() == RolloutStage::Draining;
            let has_passed =
                record.phase() == Phase::HandingOver && record.awaited_launch().is_none();
            let is_fit = want == Want::InService || only_waits && has_passed;
            match batch::step(&want, there) {
                Step::Drain(reason) => drains.entry(reason).or_default().push(name),
                Step::Resume => resumes.push(name),
                Step::Settled if is_fit => taken.push((name, Standing::of(&record))),
                Step::Wait(_) => outcome.waiting |= record.phase() == Phase::HandingOver,
                Step::Settled | Step::Refused(_) => {}
            }
        }
        if drains.is_empty() && resumes.is_empty() {
            return Ok(());
        }
        outcome.waiting = true;
        if !drains.is_empty() {
            match scheduler.drain_each(&drains).await {
                Ok(()) => *has_drained = true,
                Err(error) => outcome.faults.push(format!("{error:#}")),
            }
        }
        if !resumes.is_empty() {
            scheduler.resume(&resumes).await?;
        }
        *listed = Some(scheduler.nodes().await?);
        Ok(())
    }
}

impl Records for Fleet {
    fn record(&self, name: &str) -> Record {
        Fleet::record(self, name)
    }

    fn amend(&self, name: &str, change: &mut dyn FnMut(&mut Record)) {
        Fleet::amend(self, name, change)
    }

    fn names_where(&self, holds: &dyn Fn(&str, &Record) -> bool) -> Vec<String> {
        Fleet::names_where(self, holds)
    }

    fn begin(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.saved(self.ticket()))
    }
}

/// Whether the node waits to be put in service.
fn owed(record: &Record) -> bool {
    record.phase() == Phase::HandingOver || record.owed_resume()
}
