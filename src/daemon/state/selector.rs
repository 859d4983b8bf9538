//! Each node's state as admins see it, and the selection of nodes, which may go by that state.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::batch::{BatchState, Seen, hands_over};
use super::fleet::Fleet;
use super::power_readings::PowerReading;
use super::transfers::Progress;
use super::view::View;
use crate::batch::{self, Condition, Step, Want};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Cause, Evidence, Hint, LaunchResult, Peers, Phase, Record, State};
use crate::text::{counted, printable};

/// Resolves a selection such as `n[01-16]` or `@state:failed`.
pub struct Selector {
    pub fleet: Arc<Fleet>,
    pub batch: Arc<BatchState>,
}

impl Selector {
    /// The nodes that `nodes` stands for, which may be none.
    pub fn select<'a>(&self, view: &'a View, nodes: &str) -> Result<Vec<&'a Node>> {
        let now = Timestamp::now();
        let state = |node: &Node| {
            let (record, seen) = self.record_and_batch(node);
            Judged::new(&view.cluster, node, &record, &seen, now).state
        };
        view.cluster.select(nodes, &|node| Some(state(node).name()))
    }

    /// Like [`Self::select`], but an empty selection is an error.
    pub fn select_some<'a>(&self, view: &'a View, nodes: &str) -> Result<Vec<&'a Node>> {
        let selected = self.select(view, nodes)?;
        if selected.is_empty() {
            bail!("`{nodes}` matches no node");
        }
        Ok(selected)
    }

    /// Like [`Self::select`], but it must be exactly one node.
    pub fn select_one<'a>(&self, view: &'a View, nodes: &str) -> Result<&'a Node> {
        match self.select_some(view, nodes)?[..] {
            [node] => Ok(node),
            ref several => bail!("`{nodes}` is {}; name one", counted(several.len(), "node")),
        }
    }

    /// A node's record, and a view of the batch system that is no older than its hand-over.
    pub fn record_and_batch(&self, node: &Node) -> (Record, Arc<Seen>) {
        (self.fleet.record(&node.name), self.batch.seen.load_full())
    }
}

/// A record's state, corrected by what the batch system shows.
pub struct Judged {
    pub state: State,
    pub reason: Option<String>,
    batch: Option<Hint>,
}

impl Judged {
    pub fn new(
        cluster: &Cluster,
        node: &Node,
        record: &Record,
        seen: &Seen,
        now: Timestamp,
    ) -> Self {
        let (mut state, reason) = record.state(node, now);
        let batch = batch_fault(cluster, node, record, seen).filter(|_| state != State::Offline);
        let is_unfit =
            |hint: &Hint| matches!(hint.cause, Cause::BatchRefused | Cause::CannotLaunch);
        if hands_over(cluster, node) && batch.as_ref().is_some_and(is_unfit) {
            state = State::Unhealthy;
        }
        Self {
            state,
            reason: batch.as_ref().map(|hint| hint.text.clone()).or(reason),
            batch,
        }
    }

    /// All that a diagnosis of the node goes by.
    pub fn evidence<'a>(
        &'a self,
        node: &'a Node,
        record: &'a Record,
        peers: &'a Peers<'a>,
        reading: Option<&'a PowerReading>,
        progress: Option<&Progress>,
    ) -> Evidence<'a> {
        Evidence {
            node,
            record,
            state: self.state,
            batch: self.batch.clone(),
            manager: reading.map(|reading| &reading.says),
            peers,
            transfer: progress.and_then(|it| it.fault(Instant::now())),
        }
    }
}

/// What keeps a node that passed its checks from running jobs.
fn batch_fault(cluster: &Cluster, node: &Node, record: &Record, seen: &Seen) -> Option<Hint> {
    let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&node.name));
    let step = hands_over(cluster, node).then(|| batch::step(&Want::InService, there));
    let held = there.filter(|there| there.condition == Condition::HeldByOthers);
    let held = held.map(|there| there.reason.as_deref().unwrap_or_default());
    let drain = held.or(record.drained());
    let is_out = record.awaited_launch().is_some() || there.is_some_and(|there| !there.responding);
    let mismatch = version_fault(cluster, record, seen).filter(|_| is_out);
    let failure = record.launch_failure();
    let launch = mismatch.or(failure.map(|why| format!("its test launch failed: {why}")));
    let unstarted = match record.awaited_launch() {
        Some(LaunchResult::Waiting(why)) => Some(why),
        _ => None,
    };
    let (cause, text) = match (record.phase(), step) {
        (Phase::HandingOver | Phase::Ready, _) if launch.is_some() => {
            (Cause::CannotLaunch, launch?)
        }
        (Phase::HandingOver | Phase::Ready, Some(Step::Refused(why))) => (Cause::BatchRefused, why),
        (Phase::HandingOver, Some(_)) if seen.nodes.is_none() => (
            Cause::BatchUnreachable,
            Cause::BatchUnreachable.title().into(),
        ),
        (Phase::HandingOver, Some(_)) if unstarted.is_some() => (
            Cause::BatchWaiting,
            format!("passed its checks; {}", unstarted?),
        ),
        (Phase::HandingOver, Some(Step::Wait(why))) => {
            (Cause::BatchWaiting, format!("passed its checks; {why}"))
        }
        (Phase::HandingOver | Phase::Ready, _) if drain.is_some() => match drain? {
            "" => (Cause::Drained, Cause::Drained.title().into()),
            why => (Cause::Drained, format!("drained by an admin ({why})")),
        },
        (Phase::Ready, Some(Step::Wait(why))) if there.is_some() => (Cause::BatchWaiting, why),
        _ => return None,
    };
    Some(cause.because(printable(&text, 300)))
}

/// Why the node's job daemon cannot talk to the controller, with both versions.
fn version_fault(cluster: &Cluster, record: &Record, seen: &Seen) -> Option<String> {
    let facts = cluster.site.batch.as_ref()?.kind.facts();
    let (own, theirs) = (
        record.launch()?.version.as_ref()?,
        &seen.controller.as_ref()?.version,
    );
    Some((facts.mismatch)(own, theirs)?.describe(facts.daemon.name, own, theirs))
}
