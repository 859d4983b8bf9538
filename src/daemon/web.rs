//! What the web page, the API and hooks are told. States such as `stalled` come from the clock and
//! no packet announces them, so every node is looked at again and again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::block_in_place;

use super::Daemon;
use super::booting::random_secret;
use super::view::View;
use crate::api::{LogEntry, NodeStatus, Quote, RolloutStatus, WebLink};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Cause, TimedStep};
use crate::trust::{save_web_token, web_token};
use crate::web::wire::{
    BatchView, ConfigView, Evidence, InstallTimes, LogLine, NodeDetail, NodeSummary, Overview,
    Step, Why,
};
use crate::web::{self, Picture};

const PAUSE: Duration = Duration::from_secs(1);
/// The pause is at least this many times as long as a look, which bounds the cost for any cluster.
const REST: u32 = 9;

impl Daemon {
    /// Takes the first look, from which changes count, before any admin can cause one.
    pub(super) async fn open_web(self: &Arc<Self>) {
        match web_token(&self.state_dir) {
            Ok(Some(token)) => self.web.set_token(token),
            Ok(None) => {}
            Err(error) => tracing::warn!("{error:#}, or run `provision web` for a new token"),
        }
        self.look().await;
    }

    pub(super) async fn keep_looking(self: Arc<Self>) {
        let mut took = Duration::ZERO;
        loop {
            tokio::time::sleep(PAUSE.max(took * REST)).await;
            let began = Instant::now();
            self.look().await;
            took = began.elapsed();
        }
    }

    async fn look(self: &Arc<Self>) {
        let view = self.fleet.view();
        block_in_place(|| self.web.publish(self.picture(&view), &view.cluster.site));
        // `status` shows the failure.
        let _ = self.serve_web().await;
    }

    async fn serve_web(self: &Arc<Self>) -> Result<Option<String>> {
        let view = self.fleet.view();
        self.web.follow(&view.cluster.site, self.clone()).await
    }

    fn picture(&self, view: &View) -> Picture {
        let (cluster, time) = (&*view.cluster, jiff::Timestamp::now());
        let status = self.status_at(cluster, time);
        let summarize = |node| summary(node, status(node));
        let before = self.web.picture();
        let overview = Overview {
            cluster: cluster.site.name.clone(),
            time,
            warnings: self.warnings(view),
            nodes: before.next_nodes(cluster.nodes().iter().map(summarize)),
        };
        let install_times = match steps(&overview).eq(steps(&before.overview)) {
            true => before.install_times.clone(),
            false => Arc::new(self.install_times(cluster)),
        };
        Picture {
            overview,
            install_times,
        }
    }

    fn install_times(&self, cluster: &Cluster) -> InstallTimes {
        let timings = cluster.nodes().iter().filter_map(|node| {
            let system = node.settings.system.as_deref()?;
            Some((system, &*node.name, self.fleet.record(&node.name).timing))
        });
        web::install_times(&Vec::from_iter(timings))
    }

    /// No link is given while another program has the port, since it would be sent the token.
    pub(super) async fn web_link(self: &Arc<Self>, new_token: bool) -> Result<WebLink> {
        let token = block_in_place(|| -> Result<String> {
            let _one_at_a_time = self.making_token.lock();
            if let Some(token) = self.web.token().filter(|_| !new_token) {
                return Ok(token);
            }
            let token = random_secret().context("the kernel gives no random numbers")?;
            save_web_token(&self.state_dir, &token)?;
            self.web.set_token(token.clone());
            Ok(token)
        })?;
        let url = self.serve_web().await?;
        let url = url.context("the web page is off; remove `web: false` from `services`")?;
        Ok(WebLink {
            link: format!("{url}/#token={token}"),
            url,
            token,
        })
    }
}

/// While this stays the same, no install has begun or ended.
fn steps(overview: &Overview) -> impl Iterator<Item = Option<jiff::Timestamp>> {
    overview.nodes.iter().map(|node| node.since)
}

fn summary(node: &Node, status: NodeStatus) -> NodeSummary {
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

impl web::Host for Daemon {
    fn names(&self, nodes: &str) -> Result<HashSet<String>> {
        let view = self.fleet.view();
        let nodes = self.select(&view, nodes)?;
        Ok(nodes.iter().map(|node| node.name.clone()).collect())
    }

    fn detail(&self, name: &str) -> Result<NodeDetail> {
        let (view, gone) = (self.fleet.view(), "it has just left the inventory");
        let node = view.cluster.node(name).context(gone)?;
        let status = self.status(Some(name))?.nodes.pop().context(gone)?;
        let step = |step: TimedStep| Step {
            name: step.name.to_owned(),
            began: step.began,
            seconds: step.took.map(|took| took.as_secs_f64()),
        };
        let (report, timing) = (status.report.as_ref(), self.fleet.record(name).timing);
        Ok(NodeDetail {
            macs: node.macs.iter().map(ToString::to_string).collect(),
            system: node.settings.system.clone(),
            image: status.image.clone(),
            installed: status.installed,
            attempts: status.attempts,
            cpus: report.map(|report| report.cpus),
            memory: report.map(|report| report.memory),
            kernel: report.map(|report| report.kernel.clone()),
            steps: timing.steps().map(step).collect(),
            summary: summary(node, status),
        })
    }

    fn diagnose(&self, node: &str) -> Result<Why> {
        let why = self.why(node)?;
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
        self.rollouts()
    }

    fn timeline(&self, node: &str) -> Result<Vec<LogLine>> {
        // What is stored is worth showing even if the newest entries cannot be.
        let _ = tokio::runtime::Handle::current().block_on(self.store.flush());
        self.log(node, None).map(lines)
    }

    fn installer_lines(&self, node: &str) -> Result<Vec<LogLine>> {
        self.installer_log(node, None).map(lines)
    }
}
