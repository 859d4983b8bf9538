//! `install`: propose, and arm what the admin agrees to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::task::block_in_place;

use super::arming::{Arming, Drainer};
use super::handler::Handler;
use crate::api::{Outcome, call};
use crate::batch;
use crate::daemon::state::{BatchState, Fleet, Jobs, Selector, Software, Supply, View, hands_over};
use crate::inventory::Node;
use crate::lifecycle::Proposal;
use crate::lifecycle::{Act, Gate, Order, Record, Snapshots, Workload};
use crate::render::{Disclosure, Document, Subject};

const INSTALL: Drainer = Drainer {
    command: "install",
    reason: "install",
};

/// By system, the build or installer that its nodes would get and its snapshots, or why there is
/// none.
pub type Targets = HashMap<String, Result<(String, Snapshots), String>>;

/// Proposes, arms and cancels installs.
pub struct Installs {
    pub fleet: Arc<Fleet>,
    pub batch: Arc<BatchState>,
    pub selector: Arc<Selector>,
    pub software: Arc<Software>,
    pub arming: Arc<Arming>,
}

impl Handler<call::ProposeInstall> for Installs {
    async fn handle(&self, call: call::ProposeInstall) -> Result<Outcome<Proposal>> {
        block_in_place(|| self.propose(&call.nodes, call.no_power, call.force))
    }
}

impl Handler<call::Install> for Installs {
    async fn handle(&self, call: call::Install) -> Result<Outcome<String>> {
        let call::Install { proposals, force } = call;
        let names = HashSet::<_>::from_iter(proposals.iter().map(|one| &*one.node));
        let arm = |proposal: &Proposal, record: &mut Record, gate: &Gate, jobs: &Jobs| {
            let is_idle = |node: &Node| {
                let record = gate.ledger.record(&node.name);
                force || jobs.of(gate.cluster, node, &record) == Workload::Idle
            };
            let along =
                &|name: &str| names.contains(name) && gate.cluster.node(name).is_some_and(is_idle);
            let jobs = &jobs.of(gate.cluster, gate.node, record);
            record.agree_to_install(gate, proposal, jobs, force, along)
        };
        let is_gone = |(repo, id): &(&String, &String)| !self.software.mirror.has(repo, id);
        let (mut ready, mut refused) = (Vec::new(), Vec::new());
        for proposal in &proposals {
            match proposal.snapshots.iter().find(is_gone) {
                None => ready.push((&*proposal.node, proposal)),
                Some((repo, id)) => refused.push((
                    proposal.node.clone(),
                    format!("the snapshot {repo}@{id} is gone; run `install` again"),
                )),
            }
        }
        let mut outcome = self.arming.drain_and_arm(ready, INSTALL, arm).await;
        outcome.refused.extend(refused);
        Ok(outcome)
    }
}

impl Handler<call::CancelInstall> for Installs {
    async fn handle(&self, call: call::CancelInstall) -> Result<Outcome<(String, String)>> {
        let cancel = |record: &mut Record, gate: &Gate| record.command_cancel(gate, call.force);
        self.arming.cancel_each(&call.nodes, cancel).await
    }
}

impl Installs {
    /// What an install would do to each node. It changes nothing, and blocks.
    fn propose(&self, nodes: &str, no_power: bool, force: bool) -> Result<Outcome<Proposal>> {
        self.software.find_builds()?;
        let view = self.fleet.view();
        let mut outcome = Outcome::default();
        let mut by_system = HashMap::new();
        let nodes = self.selector.select_some(&view, nodes)?;
        let names = HashSet::<_>::from_iter(nodes.iter().map(|node| &*node.name));
        // Its jobs are looked at once it is drained.
        let (jobs, along) = (&Workload::Idle, &|name: &str| names.contains(name));
        for &node in &nodes {
            let act = Act::Install { jobs, force, along };
            match self.proposal(&view, node, no_power, act, &mut by_system) {
                Ok(proposal) => outcome.done.push(proposal),
                Err(why) => outcome
                    .refused
                    .push((node.name.clone(), format!("{why:#}"))),
            }
        }
        Ok(outcome)
    }

    /// What an install would do to one node, or why it cannot be installed. This blocks.
    pub fn proposal(
        &self,
        view: &View,
        node: &Node,
        no_power: bool,
        act: Act,
        by_system: &mut Targets,
    ) -> Result<Proposal> {
        let cluster = &view.cluster;
        self.fleet.require_bound(node)?;
        let order = Order::new(cluster, node).map_err(|why| anyhow!(why))?;
        let documents = Document::all_for(cluster, node)?;
        (self
            .fleet
            .judge(&node.name, |record, gate| gate.allow(record, act)))
        .transpose()?;
        let system = cluster.system_of(node).context("it has no `system`")?;
        let build = system
            .native()
            .is_none()
            .then(|| self.software.target(cluster, node))
            .transpose()?;
        // A missing key or secret must show now, not when the disk has been erased.
        let subject = Subject::preview(cluster, node, build.as_ref().map(Into::into));
        for document in documents {
            let secrets = Disclosure::Secrets { node_key: "KEY" };
            let text = subject.render(&view.templates, document, secrets)?;
            ensure!(
                !document.is_answers() || text.contains(crate::check::LATE_HOOK),
                "its answer file lacks our hooks, so it would erase unchecked and install again and again"
            );
        }
        let target = by_system.entry(system.name.clone()).or_insert_with(|| {
            let target = match build {
                Some(build) => (self
                    .software
                    .snapshots_for_install(cluster, system, &build.hash))
                .map(|snapshots| (build.hash, snapshots)),
                None => self.software.keep_installer(cluster, system),
            };
            target.map_err(|error| format!("{error:#}"))
        });
        let (image, snapshots) = target.clone().map_err(anyhow::Error::msg)?;
        self.software.require_loaders(view, node, &image, None)?;
        let (supply, controller) = (Supply::Install(&image, &snapshots), self.batch.controller());
        (self.software).require_batch_software(view, node, supply, controller.as_deref())?;
        Ok(Proposal {
            node: node.name.clone(),
            makes_local: self.fleet.record(&node.name).lacks_local_partitions(&order),
            order,
            power: cluster.slot_of(node).filter(|_| !no_power),
            undrained: cluster.site.batch.is_some()
                && batch::is_scheduled(node)
                && !hands_over(cluster, node),
            image,
            snapshots,
        })
    }
}
