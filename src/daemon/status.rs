//! What `status` and `log` show.

use anyhow::Result;
use jiff::Timestamp;

use super::Daemon;
use super::handoff::{Seen, hands_over};
use super::view::View;
use crate::api::{BatchStatus, LogEntry, NodeStatus, Status};
use crate::batch::{self, Step, Want};
use crate::inventory::{Cluster, Node, Sources};
use crate::lifecycle::{Phase, State};
use crate::text::printable;

impl Daemon {
    pub(super) fn select<'a>(&self, view: &'a View, nodes: &str) -> Result<Vec<&'a Node>> {
        let (seen, now) = (self.batch.seen.load(), Timestamp::now());
        let state = |node: &Node| self.node_status(&view.cluster, node, &seen, now).state;
        view.cluster.select(nodes, &|node| Some(state(node).name()))
    }

    /// This blocks.
    pub(super) fn status(&self, nodes: Option<&str>) -> Result<Status> {
        let view = self.fleet.view();
        let nodes = match nodes {
            Some(nodes) => self.select(&view, nodes)?,
            None => view.cluster.nodes().iter().collect(),
        };
        let (seen, now) = (self.batch.seen.load(), Timestamp::now());
        let status = |node| self.node_status(&view.cluster, node, &seen, now);
        Ok(Status {
            cluster: view.cluster.site.name.clone(),
            time: now,
            warnings: self.warnings(&view, &seen),
            nodes: nodes.into_iter().map(status).collect(),
        })
    }

    fn node_status(
        &self,
        cluster: &Cluster,
        node: &Node,
        seen: &Seen,
        now: Timestamp,
    ) -> NodeStatus {
        let record = self.fleet.record(&node.name);
        let (mut state, mut reason) = record.state(node, now);
        let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&node.name));
        if hands_over(cluster, node) && state != State::Offline {
            match (record.phase, batch::step(&Want::InService, there)) {
                (Phase::HandingOver | Phase::Ready, Step::Refused(why)) => {
                    (state, reason) = (State::Unhealthy, Some(printable(&why, 300)));
                }
                (Phase::HandingOver, _) if seen.nodes.is_none() => {
                    reason = Some("passed its checks; the batch system does not answer".into());
                }
                (Phase::HandingOver, Step::Wait(why)) => {
                    reason = Some(format!("passed its checks; {why}"));
                }
                _ => {}
            }
        }
        let snapshots = self.snapshots_of(cluster, node, &record);
        let has_history = !record.step.is_empty();
        NodeStatus {
            name: node.name.clone(),
            address: node.address,
            state,
            reason,
            batch: there.map(|there| BatchStatus {
                state: printable(&there.state, 40),
                reason: there.reason.as_ref().map(|reason| printable(reason, 300)),
            }),
            step: has_history.then_some(record.step),
            since: has_history.then_some(record.since),
            attempts: record.arming.map(|arming| arming.attempts),
            installed: record.installed.as_ref().map(|system| system.at),
            image: (record.installed.map(|system| system.image))
                .filter(|id| !crate::boot::is_installer(id)),
            snapshots,
            report: record.report,
        }
    }

    fn warnings(&self, view: &View, seen: &Seen) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.store.trouble());
        warnings.extend(self.inventory_drift(view));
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
        warnings.extend(self.mirror_warnings(&view.cluster));
        match self.store.dropped_entries() {
            0 => {}
            dropped => warnings.push(format!("{dropped} timeline entries could not be stored")),
        }
        warnings.iter().map(|text| printable(text, 600)).collect()
    }

    pub(super) fn inventory_drift(&self, view: &View) -> Option<String> {
        let path = self.inventory_path.lock().clone();
        if Sources::read(&path).is_ok_and(|sources| sources == view.sources) {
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
    pub(super) fn log(&self, nodes: &str) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        for node in self.select(&self.fleet.view(), nodes)? {
            let timeline = self.store.database.timeline(&node.name)?;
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
