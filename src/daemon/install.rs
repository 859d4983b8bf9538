//! `install`: propose, drain, arm.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;

use super::Daemon;
use super::fleet::Failure;
use super::handoff::hands_over;
use super::jobs::Jobs;
use super::view::View;
use crate::api::{Outcome, Proposal};
use crate::batch::{self, Scheduler};
use crate::inventory::{Cluster, Manage, Node};
use crate::lifecycle::{Act, Gate, Order, Record, Refusal, Snapshots, Workload};
use crate::render::{Disclosure, Document, Subject};
use crate::store::Withdrawal;

/// Who drains, and the reason that the batch system is given.
pub(super) struct Drainer {
    pub command: &'static str,
    pub reason: &'static str,
}

const INSTALL: Drainer = Drainer {
    command: "install",
    reason: "install",
};

impl Daemon {
    /// What an install would do to each node. It changes nothing, and blocks.
    pub(super) fn propose(
        &self,
        nodes: &str,
        no_power: bool,
        force: bool,
    ) -> Result<Outcome<Proposal>> {
        self.find_builds()?;
        let view = self.fleet.view();
        let mut outcome = Outcome::default();
        let mut by_system = HashMap::new();
        let nodes = self.select_some(&view, nodes)?;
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

    pub(super) fn proposal(
        &self,
        view: &View,
        node: &Node,
        no_power: bool,
        act: Act,
        by_system: &mut HashMap<String, Result<(String, Snapshots), String>>,
    ) -> Result<Proposal> {
        let cluster = &view.cluster;
        if let Some(why) = self.why_unbound(node) {
            bail!(why);
        }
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
            .then(|| self.target(cluster, node))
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
                Some(build) => (self.snapshots_for_install(cluster, system, &build.hash))
                    .map(|snapshots| (build.hash, snapshots)),
                None => self.keep_installer(cluster, system),
            };
            target.map_err(|error| format!("{error:#}"))
        });
        let (image, snapshots) = target.clone().map_err(anyhow::Error::msg)?;
        self.require_loaders(view, node, &image, None)?;
        Ok(Proposal {
            node: node.name.clone(),
            order,
            power: cluster.slot_of(node).filter(|_| !no_power),
            undrained: cluster.site.batch.is_some()
                && batch::takes(node)
                && !hands_over(cluster, node),
            image,
            snapshots,
        })
    }

    pub(super) async fn install(
        self: &Arc<Self>,
        proposals: Vec<Proposal>,
        force: bool,
    ) -> Result<Outcome<String>> {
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
        let is_gone = |(repo, id): &(&String, &String)| !self.mirror.has(repo, id);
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
        let mut outcome = self.drain_and_arm(ready, INSTALL, arm).await;
        outcome.refused.extend(refused);
        Ok(outcome)
    }

    /// Each arming reaches the disk together with the order to start the node, or not at all.
    pub(super) async fn drain_and_arm<P>(
        self: &Arc<Self>,
        proposals: Vec<(&str, P)>,
        Drainer { command, reason }: Drainer,
        arm: impl Fn(P, &mut Record, &Gate, &Jobs) -> Result<(), Refusal>,
    ) -> Outcome<String> {
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let cluster = &*view.cluster;
        let nodes = proposals.iter().filter_map(|(name, _)| cluster.node(name));
        let jobs = drain(cluster, &Vec::from_iter(nodes), reason).await;
        let mut armings = Vec::new();
        for (name, proposal) in proposals {
            let arm = |record: &mut Record, gate: &Gate| arm(proposal, record, gate, &jobs);
            armings.push((name.to_owned(), self.fleet.commit(name, arm)));
        }
        let mut outcome = Outcome::default();
        for (name, arming) in armings {
            let is_drained = |node: &Node| batch::takes(node) && hands_over(cluster, node);
            let why = match arming.await {
                Ok(()) => {
                    outcome.done.push(name);
                    continue;
                }
                Err(Failure::Refused(Refusal::Busy))
                    if cluster.node(&name).is_some_and(is_drained) =>
                {
                    format!(
                        "it has running jobs, and is now drained: run `{command}` again when they have ended, \
                     add --force, or return it to service with `{command} --cancel`"
                    )
                }
                Err(Failure::Unstored(error)) => format!("nothing was armed: {error:#}"),
                Err(why) => why.to_string(),
            };
            outcome.refused.push((name, why));
        }
        self.carry_out_orders(&outcome.done);
        outcome
    }

    pub(super) async fn cancel(
        &self,
        nodes: &str,
        force: bool,
    ) -> Result<Outcome<(String, String)>> {
        (self.cancel_each(nodes, |record, gate| record.command_cancel(gate, force))).await
    }

    /// An arming ends even if the disk is full.
    pub(super) async fn cancel_each(
        &self,
        nodes: &str,
        cancel: impl Fn(&mut Record, &Gate) -> Result<&'static str, Refusal>,
    ) -> Result<Outcome<(String, String)>> {
        let (view, cancel) = (self.fleet.view(), &cancel);
        let nodes = self.select_some(&view, nodes)?;
        let mut cancels = Vec::new();
        for Node { name, .. } in &nodes {
            cancels.push(async move {
                match self.fleet.record(name).is_armed() {
                    true => self.fleet.insist(name, Withdrawal::Arming, cancel).await,
                    false => self.fleet.commit(name, cancel).await,
                }
            });
        }
        let mut outcome = Outcome::default();
        for (node, done) in nodes.iter().zip(join_all(cancels).await) {
            let name = node.name.clone();
            match done {
                Ok(what) => outcome.done.push((name, what.to_owned())),
                Err(why) => outcome.refused.push((name, why.to_string())),
            }
        }
        Ok(outcome)
    }

    pub(super) fn select_some<'a>(&self, view: &'a View, nodes: &str) -> Result<Vec<&'a Node>> {
        let selected = self.select(view, nodes)?;
        if selected.is_empty() {
            bail!("`{nodes}` matches no node");
        }
        Ok(selected)
    }
}

/// Drains the nodes, and only then looks for jobs, so that none can start in between.
async fn drain(cluster: &Cluster, nodes: &[&Node], reason: &str) -> Jobs {
    let batch = cluster.site.batch.as_ref();
    if batch.is_none_or(|batch| batch.manage == Manage::Observe) {
        return Jobs::ask(cluster).await;
    }
    let look = async {
        let scheduler = Scheduler::new(cluster)?;
        let known = scheduler.nodes().await?;
        let ours = nodes.iter().filter(|node| batch::takes(node));
        let names = ours.map(|node| &node.name);
        let names: Vec<_> = names.filter(|name| known.contains_key(*name)).collect();
        if names.is_empty() {
            return Ok(known);
        }
        scheduler.drain(&names, reason).await?;
        scheduler.nodes().await
    };
    Jobs::from(cluster, look.await)
}
