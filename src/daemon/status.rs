//! What `status` and `log` show.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::Daemon;
use super::handoff::{Seen, hands_over};
use super::view::View;
use crate::api::{BatchStatus, LogEntry, NodeStatus, Status};
use crate::batch::{self, Condition, Step, Want};
use crate::inventory::{Cluster, Node, Sources};
use crate::lifecycle::{Cause, Evidence, Hint, ManagerSays, Peers, Phase, Record, State};
use crate::stall;
use crate::text::printable;

pub(super) struct Judged {
    pub state: State,
    reason: Option<String>,
    batch: Option<Hint>,
    manager: Option<ManagerSays>,
}

impl Judged {
    pub fn evidence<'a>(
        &'a self,
        node: &'a Node,
        record: &'a Record,
        peers: &'a Peers<'a>,
    ) -> Evidence<'a> {
        Evidence {
            node,
            record,
            state: self.state,
            batch: self.batch.clone(),
            manager: self.manager.as_ref(),
            peers,
        }
    }
}

/// What keeps a node that passed its checks from running jobs.
fn batch_fault(cluster: &Cluster, node: &Node, record: &Record, seen: &Seen) -> Option<Hint> {
    let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&node.name));
    let step = hands_over(cluster, node).then(|| batch::step(&Want::InService, there));
    let held = there.filter(|there| there.condition == Condition::HeldByOthers);
    let held = held.map(|there| there.reason.as_deref().unwrap_or_default());
    let drain = held.or(record.drained.as_deref());
    let (cause, text) = match (record.phase, step) {
        (Phase::HandingOver | Phase::Ready, Some(Step::Refused(why))) => (Cause::BatchRefused, why),
        (Phase::HandingOver, Some(_)) if seen.nodes.is_none() => (
            Cause::BatchUnreachable,
            Cause::BatchUnreachable.title().into(),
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

impl Daemon {
    pub(super) fn select<'a>(&self, view: &'a View, nodes: &str) -> Result<Vec<&'a Node>> {
        let now = Timestamp::now();
        let state = |node: &Node| {
            let (record, seen) = self.record_and_batch(node);
            self.judge(&view.cluster, node, &record, &seen, now).state
        };
        view.cluster.select(nodes, &|node| Some(state(node).name()))
    }

    /// This blocks.
    pub(super) fn status(&self, nodes: Option<&str>) -> Result<Status> {
        let view = self.fleet.view();
        let nodes = match nodes {
            Some(nodes) => self.select(&view, nodes)?,
            None => view.cluster.nodes().iter().collect(),
        };
        let time = Timestamp::now();
        let status = self.status_at(&view.cluster, time);
        Ok(Status {
            cluster: view.cluster.site.name.clone(),
            time,
            warnings: self.warnings(&view),
            nodes: nodes.into_iter().map(status).collect(),
        })
    }

    /// Tells of one node at a time.
    pub(super) fn status_at(
        &self,
        cluster: &Cluster,
        now: Timestamp,
    ) -> impl Fn(&Node) -> NodeStatus {
        let peers = self.peers(cluster);
        move |node| self.node_status(cluster, node, &peers, now)
    }

    /// Read in this order, the batch system's view is no older than the node's hand-over.
    pub(super) fn record_and_batch(&self, node: &Node) -> (Record, Arc<Seen>) {
        (self.fleet.record(&node.name), self.batch.seen.load_full())
    }

    /// The record's state, corrected by what the batch system shows.
    pub(super) fn judge(
        &self,
        cluster: &Cluster,
        node: &Node,
        record: &Record,
        seen: &Seen,
        now: Timestamp,
    ) -> Judged {
        let (mut state, reason) = record.state(node, now);
        let batch = batch_fault(cluster, node, record, seen).filter(|_| state != State::Offline);
        if (batch.as_ref()).is_some_and(|hint| hint.cause == Cause::BatchRefused) {
            state = State::Unhealthy;
        }
        Judged {
            state,
            reason: batch.as_ref().map(|hint| hint.text.clone()).or(reason),
            batch,
            manager: self.looks.at(node, record).map(|(_, says)| says),
        }
    }

    fn node_status(
        &self,
        cluster: &Cluster,
        node: &Node,
        peers: &Peers,
        now: Timestamp,
    ) -> NodeStatus {
        let (record, seen) = self.record_and_batch(node);
        let judged = self.judge(cluster, node, &record, &seen, now);
        let fault = judged.evidence(node, &record, peers).fault();
        let (cause, text) = fault.map(|fault| (fault.cause, fault.text)).unzip();
        let (state, reason) = (judged.state, text.or(judged.reason));
        let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&node.name));
        let snapshots = self.snapshots_of(cluster, node, &record);
        let ours = record.installed.as_ref().filter(|system| !system.adopted);
        let has_history = !record.step.is_empty();
        NodeStatus {
            config: self.config_status(node, &record),
            name: node.name.clone(),
            address: node.address,
            rack: node.rack,
            chassis: node.chassis.clone(),
            slot: node.slot,
            state,
            cause,
            reason,
            batch: there.map(|there| BatchStatus {
                state: printable(&there.state, 40),
                reason: there.reason.as_ref().map(|reason| printable(reason, 300)),
            }),
            step: has_history.then_some(record.step),
            since: has_history.then_some(record.since),
            attempts: record.arming.map(|arming| arming.attempts),
            installed: ours.map(|system| system.at),
            image: (ours.map(|system| system.image.clone()))
                .filter(|id| !crate::boot::is_installer(id)),
            snapshots,
            report: record.report,
        }
    }

    pub(super) fn warnings(&self, view: &View) -> Vec<String> {
        let seen = self.batch.seen.load_full();
        let mut warnings = Vec::from_iter(self.store.trouble());
        warnings.extend(super::listeners::warnings(&view.cluster));
        warnings.extend(self.inventory_drift(view));
        warnings.extend(stall::warnings());
        let refused = |why| format!("the inventory in service has an error: {why}");
        warnings.extend(view.refusals.iter().map(refused));
        warnings.extend(self.web.warnings());
        warnings.extend(
            self.find_builds()
                .unwrap_or_else(|error| vec![format!("{error:#}")]),
        );
        warnings.extend(
            seen.troubles
                .iter()
                .map(|why| format!("batch system: {why}")),
        );
        warnings.extend(
            self.directory
                .load()
                .iter()
                .flat_map(|ldap| ldap.warnings()),
        );
        warnings.extend(self.health_alerts());
        warnings.extend(self.rollout_warnings());
        warnings.extend(self.mirror_warnings(&view.cluster));
        match self.store.dropped_entries() {
            0 => {}
            dropped => warnings.push(format!("{dropped} timeline entries could not be stored")),
        }
        warnings.iter().map(|text| printable(text, 600)).collect()
    }

    pub(super) fn inventory_drift(&self, view: &View) -> Option<String> {
        let path = self.inventory_path.lock().clone();
        // `stall` has a warning of its own for files that do not answer.
        let read = stall::attempt(&path, |path| Sources::read(path).ok().map(Arc::new)).ok()?;
        if read.is_some_and(|sources| *sources == view.sources) {
            return None;
        }
        let path = path.display();
        Some(match &*self.refused_apply.lock() {
            Some(why) => {
                format!("{path} was refused, so the last good inventory is in service: {why}")
            }
            None => format!("{path} differs from the inventory in service; run `provision apply`"),
        })
    }

    /// This blocks.
    pub(super) fn log(&self, nodes: &str, since: Option<Timestamp>) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        for node in self.select(&self.fleet.view(), nodes)? {
            let timeline = self.store.database.timeline_since(&node.name, since)?;
            entries.extend(timeline.into_iter().map(|entry| LogEntry {
                time: entry.at,
                node: entry.node,
                text: entry.text,
            }));
        }
        entries.sort_by_key(|entry| entry.time);
        Ok(entries)
    }
}
