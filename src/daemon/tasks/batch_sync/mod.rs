//! Keeps the batch system in step with the nodes: held while they are not fit, resumed once they
//! are. It works from the records, so a pass that fails, or a restart, loses nothing.

mod members;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::block_in_place;

use self::members::Members;
use crate::batch::{self, BatchNode, Roll, Scheduler, Step, Want};
use crate::daemon::state::{BatchState, Fleet, Retry, Seen, View, batch_files, hands_over};
use crate::inventory::{Batch, Manage};
use crate::lifecycle::{Phase, Record, RolloutStage};

/// The pause between passes: at least, while something is waited for, and otherwise.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const BUSY_PAUSE: Duration = Duration::from_secs(2);
const IDLE_PAUSE: Duration = Duration::from_secs(15);

/// Hands nodes to the batch system, and takes them back.
pub struct BatchSync {
    pub fleet: Arc<Fleet>,
    pub batch: Arc<BatchState>,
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
        loop {
            let pause = match self.pass().await {
                true => BUSY_PAUSE,
                false => IDLE_PAUSE,
            };
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let _ = tokio::time::timeout(pause, self.fleet.changed.notified()).await;
        }
    }

    /// Reconciles once, and returns whether anything is still waited for.
    pub async fn pass(&self) -> bool {
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let (mut seen, mut taken) = (Seen::default(), Vec::new());
        if let Some(batch) = &view.cluster.site.batch
            && let Err(error) = self.reconcile(&view, batch, &mut seen, &mut taken).await
        {
            seen.faults.push(format!("{error:#}"));
        }
        for node in view.cluster.nodes() {
            if !hands_over(&view.cluster, node) && owed(&self.fleet.record(&node.name)) {
                (self.fleet).update(&node.name, |record, _, _, now| record.handed_over(now));
            }
        }
        let before = self.batch.seen.load();
        for fault in seen.faults.iter().filter(|t| !before.faults.contains(t)) {
            tracing::warn!("batch system: {fault}");
        }
        let waiting = seen.waiting || !seen.faults.is_empty();
        self.batch.seen.store(Arc::new(seen));
        // Only now, so that no node is ready beside an older view of the batch system.
        for (name, asked) in taken {
            self.fleet.update(name, |record, _, _, now| {
                // It may have rebooted, or been resumed, while we asked.
                if Standing::of(record) == asked {
                    record.handed_over(now);
                }
            });
        }
        waiting
    }

    /// Adds to `taken` the nodes whose hand-over is complete.
    async fn reconcile<'a>(
        &self,
        view: &'a View,
        batch: &Batch,
        seen: &mut Seen,
        taken: &mut Vec<(&'a str, Standing)>,
    ) -> Result<()> {
        let scheduler = Scheduler::new(&view.cluster)?;
        let before = self.batch.seen.load_full();
        let manages = batch.manage != Manage::Observe;
        if matches!(scheduler, Scheduler::Slurm(_)) && manages {
            let last = before.unwritten.as_ref().filter(|last| last.0 == *batch);
            let failure = match last.map(|last| &last.1) {
                Some(last) if !last.is_due() => Some(last.clone()),
                last => (self.write_batch_config(view, batch).await.err())
                    .map(|error| Retry::after(last, format!("{error:#}"))),
            };
            seen.faults
                .extend(failure.as_ref().map(|last| last.why.clone()));
            seen.unwritten = failure.map(|failure| (batch.clone(), failure));
        }
        if batch.configures_maui() {
            let _loading = self.batch.loading.lock().await;
            let failure = batch::recover_maui(batch).await.err();
            seen.faults.extend(failure.map(|why| format!("{why:#}")));
        }
        let mut known = scheduler.nodes().await?;
        let members = match &scheduler {
            Scheduler::Torque(torque) if manages => Some(Members {
                fleet: &self.fleet,
                cluster: &view.cluster,
                batch,
                scheduler: &scheduler,
                torque,
                roll: Roll::new(batch),
            }),
            _ => None,
        };
        if let Some(members) = &members
            && let Err(error) = members.reconcile(&mut known, &before.refusals, seen).await
        {
            seen.faults.push(format!("{error:#}"));
        }
        let known = seen.nodes.insert(known);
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
                    seen.lapsed.insert(name.clone(), since);
                    if record.last_heard() < Some(since) {
                        continue;
                    }
                    Want::InService
                }
                None => continue,
            };
            // No job may be sent to a feature that the node has lost.
            let is_stale = |members: &Members| {
                batch::is_scheduled(node) && !members.is_current(node, &record, there)
            };
            if want == Want::InService && members.as_ref().is_some_and(is_stale) {
                seen.waiting = true;
                continue;
            }
            // Like anyone's drain, an admin's or a rollout's keeps jobs away but does not make it unfit.
            let only_waits =
                record.drained().is_some() || record.rollout_stage() == RolloutStage::Draining;
            let is_fit =
                want == Want::InService || only_waits && record.phase() == Phase::HandingOver;
            match batch::step(&want, there) {
                Step::Drain(reason) => drains.entry(reason).or_default().push(name),
                Step::Resume => resumes.push(name),
                Step::Settled if is_fit => taken.push((name, Standing::of(&record))),
                Step::Wait(_) => seen.waiting |= record.phase() == Phase::HandingOver,
                Step::Settled | Step::Refused(_) => {}
            }
        }
        if drains.is_empty() && resumes.is_empty() {
            return Ok(());
        }
        seen.waiting = true;
        if !drains.is_empty()
            && let Err(error) = scheduler.drain_each(&drains).await
        {
            seen.faults.push(format!("{error:#}"));
        }
        if !resumes.is_empty() {
            scheduler.resume(&resumes).await?;
        }
        seen.nodes = Some(scheduler.nodes().await?);
        Ok(())
    }

    async fn write_batch_config(&self, view: &View, batch: &Batch) -> Result<()> {
        // A site whose nodes are all in its own configuration is spared a restart of its controller.
        let has_nodes = view.cluster.nodes().iter().any(batch::is_scheduled);
        if batch.manage == Manage::Nodes && !has_nodes && !batch.config.exists() {
            return Ok(());
        }
        let files = block_in_place(|| batch_files(&self.fleet, view))?;
        let _loading = self.batch.loading.lock().await;
        batch::queues::install(batch, &files).await
    }
}

fn owed(record: &Record) -> bool {
    record.phase() == Phase::HandingOver || record.owed_resume()
}
