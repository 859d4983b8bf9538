//! What the web page and the API ask about one node.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::logs::Logs;
use super::status::StatusReport;
use super::why::Diagnoser;
use crate::api::{LogEntry, NodeStatus, Quote, RolloutStatus};
use crate::daemon::state::{Fleet, Rollouts, Selector};
use crate::inventory::Node;
use crate::lifecycle::{Cause, TimedStep};
use crate::store::Store;
use crate::web;
use crate::web::wire::{
    BatchView, ConfigView, Evidence, LogLine, NodeDetail, NodeSummary, Step, Why,
};

/// What the web server asks of the daemon.
pub struct WebHost {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub selector: Arc<Selector>,
    pub status: Arc<StatusReport>,
    pub diagnoser: Arc<Diagnoser>,
    pub logs: Arc<Logs>,
    pub rollouts: Arc<Rollouts>,
}

impl web::Host for WebHost {
    fn names(&self, nodes: &str) -> Result<HashSet<String>> {
        let view = self.fleet.view();
        let nodes = self.selector.select(&view, nodes)?;
        Ok(nodes.iter().map(|node| node.name.clone()).collect())
    }

    fn detail(&self, name: &str) -> Result<NodeDetail> {
        let (view, gone) = (self.fleet.view(), "it has just left the inventory");
        let node = view.cluster.node(name).context(gone)?;
        let status = self.status.of(Some(name))?.nodes.pop().context(gone)?;
        let step = |step: TimedStep| Step {
            name: step.name.to_owned(),
            began: step.began,
            seconds: step.took.map(|took| took.as_secs_f64()),
        };
        let (report, record) = (status.report.as_ref(), self.fleet.record(name));
        Ok(NodeDetail {
            macs: node.macs.iter().map(ToString::to_string).collect(),
            system: node.settings.system.clone(),
            image: status.image.clone(),
            installed: status.installed,
            attempts: status.attempts,
            cpus: report.map(|report| report.cpus),
            memory: report.map(|report| report.memory),
            kernel: report.map(|report| report.kernel.clone()),
            steps: record.timing().steps().map(step).collect(),
            summary: summary(node, status),
        })
    }

    fn diagnose(&self, node: &str) -> Result<Why> {
        let why = self.diagnoser.why(node)?;
        let evidence = |Quote { source, time, text }| Evidence { source, time, text };
        Ok(Why {
            state: why.state,
            cause: why.cause.map(Cause::code),
            summary: why.summary,
            step: why.step,
            since: why.since,
            expected: why.expected,
            advice: why.advice,
            commands: why.commands,
            evidence: why.evidence.into_iter().map(evidence).collect(),
        })
    }

    fn all_rollouts(&self) -> Vec<RolloutStatus> {
        self.rollouts.list()
    }

    fn timeline(&self, node: &str) -> Result<Vec<LogLine>> {
        // What is stored is worth showing even if the newest entries cannot be.
        let _ = tokio::runtime::Handle::current().block_on(self.store.flush());
        self.logs.timeline(node, None).map(lines)
    }

    fn installer_lines(&self, node: &str) -> Result<Vec<LogLine>> {
        self.logs.installer(node, None).map(lines)
    }
}

/// A node's status, as the web page and the API list it.
pub fn summary(node: &Node, status: NodeStatus) -> NodeSummary {
    NodeSummary {
        name: status.name,
        address: status.address,
        rack: node.rack,
        chassis: node.chassis.clone(),
        slot: node.slot,
        profile: node.profile.clone(),
        state: status.state,
        cause: status.cause.map(Cause::code),
        problem: status.cause.map(Cause::title),
        reason: status.reason,
        step: status.step,
        since: status.since,
        transfer: status.transfer,
        config: status.config.map(|config| ConfigView {
            state: (serde_json::json!(config.state).as_str().map(String::from)).unwrap_or_default(),
            reason: config.reason,
        }),
        batch: status.batch.map(|batch| BatchView {
            state: batch.state,
            reason: batch.reason,
        }),
    }
}

fn lines(entries: Vec<LogEntry>) -> Vec<LogLine> {
    let line = |LogEntry { time, text, .. }| LogLine { time, text };
    entries.into_iter().map(line).collect()
}
