//! Keeps the batch system in step with the nodes: held while they are not fit, resumed once they
//! are. It works from the records, so a pass that fails, or a restart, loses nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use arc_swap::ArcSwap;
use jiff::Timestamp;

use super::Daemon;
use super::view::View;
use crate::batch::{self, BatchNode, Measured, Scheduler, Step, Want};
use crate::inventory::{Batch, Cluster, Manage, Node};
use crate::lifecycle::{Phase, Record};

/// Between passes: at least, while something is waited for, and otherwise.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const BUSY_PAUSE: Duration = Duration::from_secs(2);
const IDLE_PAUSE: Duration = Duration::from_secs(15);

const LONGEST_RETRY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Handoff {
    /// Held while anything is changed in the batch system, so that no pass resumes a node between
    /// an install's drain and its arming.
    pub changing: tokio::sync::Mutex<()>,
    pub seen: ArcSwap<Seen>,
}

/// What the last pass found.
#[derive(Default)]
pub struct Seen {
    /// `None` if the batch system could not be asked.
    pub nodes: Option<HashMap<String, BatchNode>>,
    pub troubles: Vec<String>,
    /// When we first saw each node that is back but kept out by the scheduler.
    lapsed: HashMap<String, Timestamp>,
    unwritten: Option<Unwritten>,
    waiting: bool,
}

/// A failure to put our file in service. Each try may restart the controller, so they grow rarer.
#[derive(Clone)]
struct Unwritten {
    why: String,
    batch: Batch,
    at: Instant,
    pause: Duration,
}

/// Whether `node` is ready only once the batch system has it.
pub fn hands_over(cluster: &Cluster, node: &Node) -> bool {
    let batch = cluster.site.batch.as_ref();
    batch.is_some_and(|batch| batch.manage != Manage::Observe) && batch::takes(node)
}

impl Daemon {
    pub(super) async fn keep_batch_in_step(self: Arc<Self>) {
        loop {
            let pause = match self.batch_pass().await {
                true => BUSY_PAUSE,
                false => IDLE_PAUSE,
            };
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let _ = tokio::time::timeout(pause, self.fleet.changed.notified()).await;
        }
    }

    /// Returns whether anything is still waited for.
    async fn batch_pass(&self) -> bool {
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let mut seen = Seen::default();
        if let Some(batch) = &view.cluster.site.batch
            && let Err(error) = self.reconcile(&view, batch, &mut seen).await
        {
            seen.troubles.push(format!("{error:#}"));
        }
        for node in view.cluster.nodes() {
            if !hands_over(&view.cluster, node) && owed(&self.fleet.record(&node.name)) {
                (self.fleet).update(&node.name, |record, _, _, now| record.handed_over(now));
            }
        }
        let before = self.batch.seen.load();
        for trouble in seen
            .troubles
            .iter()
            .filter(|t| !before.troubles.contains(t))
        {
            tracing::warn!("batch system: {trouble}");
        }
        let waiting = seen.waiting || !seen.troubles.is_empty();
        self.batch.seen.store(Arc::new(seen));
        waiting
    }

    async fn reconcile(&self, view: &View, batch: &Batch, seen: &mut Seen) -> Result<()> {
        let scheduler = Scheduler::new(batch)?;
        let before = self.batch.seen.load_full();
        if batch.manage != Manage::Observe {
            let last = before
                .unwritten
                .as_ref()
                .filter(|last| last.batch == *batch);
            seen.unwritten = match last {
                Some(last) if last.at.elapsed() < last.pause => Some(last.clone()),
                _ => {
                    (self.write_batch_config(view, &scheduler).await.err()).map(|error| Unwritten {
                        why: format!("{error:#}"),
                        batch: batch.clone(),
                        at: Instant::now(),
                        pause: last.map_or(BUSY_PAUSE, |last| (last.pause * 2).min(LONGEST_RETRY)),
                    })
                }
            };
            seen.troubles
                .extend(seen.unwritten.as_ref().map(|last| last.why.clone()));
        }
        let known = seen.nodes.insert(scheduler.nodes().await?);
        let mut drains: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        let mut resumes = Vec::new();
        let nodes = view.cluster.nodes().iter();
        for node in nodes.filter(|node| hands_over(&view.cluster, node)) {
            let (name, there) = (&node.name, known.get(&node.name));
            let record = self.fleet.record(name);
            let want = match record.hold() {
                Some(why) => Want::Held(why.to_owned()),
                None if owed(&record) => Want::InService,
                None if record.phase == Phase::Ready
                    && there.is_some_and(BatchNode::awaits_resume) =>
                {
                    // If it rebooted, its next hello says so, and it is checked first.
                    let since = before.lapsed.get(name).copied();
                    let since = since.unwrap_or_else(Timestamp::now);
                    seen.lapsed.insert(name.clone(), since);
                    if record.last_heard < Some(since) {
                        continue;
                    }
                    Want::InService
                }
                None => continue,
            };
            match batch::step(&want, there) {
                Step::Drain(reason) => drains.entry(reason).or_default().push(name),
                Step::Resume => resumes.push(name),
                Step::Settled if want == Want::InService => {
                    self.fleet.update(name, |now_record, _, _, now| {
                        // It may have rebooted while we asked.
                        if now_record.since == record.since {
                            now_record.handed_over(now);
                        }
                    });
                }
                Step::Wait(_) => seen.waiting |= record.phase == Phase::HandingOver,
                Step::Settled | Step::Refused(_) => {}
            }
        }
        seen.waiting |= !drains.is_empty() || !resumes.is_empty();
        if !drains.is_empty()
            && let Err(error) = scheduler.drain_each(&drains).await
        {
            seen.troubles.push(format!("{error:#}"));
        }
        if !resumes.is_empty() {
            scheduler.resume(&resumes).await?;
        }
        Ok(())
    }

    async fn write_batch_config(&self, view: &View, scheduler: &Scheduler) -> Result<()> {
        let measured = |node: &Node| {
            let report = self.fleet.record(&node.name).report;
            report.as_ref().map(Measured::from).unwrap_or_default()
        };
        let render = || batch::render(&view.cluster, &view.templates, &measured);
        let (_, text) = tokio::task::block_in_place(render)?;
        if let Some(drift) = scheduler.drift(&text)? {
            let rewritten = scheduler.install_config(&text).await;
            rewritten.map_err(|error| error.context(drift.clone()))?;
            tracing::info!("batch system: {drift}; it is now written and loaded");
        }
        Ok(())
    }
}

fn owed(record: &Record) -> bool {
    record.phase == Phase::HandingOver || record.owed_resume
}
