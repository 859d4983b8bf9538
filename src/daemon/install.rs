//! `install`: propose, drain, arm.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Daemon;
use super::handoff::hands_over;
use super::view::View;
use crate::api::{Outcome, Proposal};
use crate::batch::{self, BatchNode, Scheduler};
use crate::inventory::{Cluster, Manage, Node};
use crate::lifecycle::{Order, Snapshots, State};
use crate::render::{Disclosure, Document, Subject};

const HALF_WRITTEN: &str =
    "its disk is being written, so stopping now leaves it with no system; add --force to do that";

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
        for node in self.select_some(&view, nodes)? {
            match self.proposal(&view, node, no_power, force, &mut by_system) {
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
        force: bool,
        by_system: &mut HashMap<String, Result<(String, Snapshots), String>>,
    ) -> Result<Proposal> {
        let cluster = &view.cluster;
        if let Some(why) = self.why_unbound(node) {
            bail!(why);
        }
        let order = Order::new(cluster, node).map_err(|why| anyhow!(why))?;
        let documents = Document::all_for(cluster, node)?;
        let record = self.fleet.record(&node.name);
        ensure!(
            force || record.state(node, jiff::Timestamp::now()).0 != State::Installing,
            "it is being installed now; wait, or add --force to start again"
        );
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
            power: !no_power && cluster.manager_of(node).is_some(),
            undrained: cluster.site.batch.is_some()
                && batch::takes(node)
                && !hands_over(cluster, node),
            image,
            snapshots,
        })
    }

    pub(super) async fn install(
        &self,
        proposals: Vec<Proposal>,
        force: bool,
    ) -> Result<Outcome<String>> {
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let nodes = proposals.iter().map(|one| view.cluster.node(&one.node));
        let nodes: Vec<_> = nodes.flatten().collect();
        let mut busy = drain(&view.cluster, &nodes, INSTALL).await;
        let mut outcome = Outcome::default();
        for proposal in proposals {
            let armed = match busy.remove(&*proposal.node).filter(|_| !force) {
                Some(why) => Err(why),
                None => self.arm(&proposal),
            };
            match armed {
                Ok(()) => outcome.done.push(proposal.node),
                Err(why) => outcome.refused.push((proposal.node, why)),
            }
        }
        if let Err(error) = self.store.saved().await {
            for name in &outcome.done {
                (self.fleet).update(name, |record, _, _, now| record.cancel(now));
            }
            return Err(error).context("nothing was armed");
        }
        Ok(outcome)
    }

    fn arm(&self, proposal: &Proposal) -> Result<(), String> {
        let mut snapshots = proposal.snapshots.iter();
        if let Some((repo, id)) = snapshots.find(|(repo, id)| !self.mirror.has(repo, id)) {
            return Err(format!(
                "the snapshot {repo}@{id} is gone; run `install` again"
            ));
        }
        let armed = self
            .fleet
            .update(&proposal.node, |record, cluster, node, now| {
                let order = Order::new(cluster, node).ok();
                let order = order.filter(|order| *order == proposal.order)?;
                record.arm(
                    node,
                    order,
                    proposal.image.clone(),
                    proposal.snapshots.clone(),
                    now,
                );
                Some(())
            });
        let changed = "the inventory changed while you were asked; run `install` again";
        armed.flatten().ok_or(changed.into())
    }

    pub(super) async fn cancel(
        &self,
        nodes: &str,
        force: bool,
    ) -> Result<Outcome<(String, String)>> {
        let view = self.fleet.view();
        let mut outcome = Outcome::default();
        for node in self.select_some(&view, nodes)? {
            let done = self.fleet.update(&node.name, |record, _, _, now| {
                (force || !record.is_being_written()).then(|| record.cancel(now))
            });
            let name = node.name.clone();
            match done.flatten() {
                Some(what) => outcome.done.push((name, what.to_owned())),
                None => outcome.refused.push((name, HALF_WRITTEN.to_owned())),
            }
        }
        self.store.saved().await?;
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

/// Drains the nodes, and only then looks for jobs, so that none can start in between. Returns those
/// that are not known to be idle, each with the reason.
pub(super) async fn drain<'a>(
    cluster: &Cluster,
    nodes: &[&'a Node],
    Drainer { command, reason }: Drainer,
) -> HashMap<&'a str, String> {
    let Some(batch) = &cluster.site.batch else {
        return HashMap::new();
    };
    let may_drain = batch.manage != Manage::Observe;
    let look = async {
        let scheduler = Scheduler::new(cluster)?;
        let known = scheduler.nodes().await?;
        let ours = nodes.iter().filter(|node| may_drain && batch::takes(node));
        let names = ours.map(|node| &node.name);
        let names: Vec<_> = names.filter(|name| known.contains_key(*name)).collect();
        if names.is_empty() {
            return Ok(known);
        }
        scheduler.drain(&names, reason).await?;
        scheduler.nodes().await
    };
    let known: Result<HashMap<String, BatchNode>> = look.await;
    let refusal = |node: &Node| match &known {
        Err(error) => batch::takes(node).then(|| {
            format!("its jobs cannot be seen ({error:#}); add --force if you know that it has none")
        }),
        Ok(known) if !known.get(&node.name)?.has_jobs => None,
        Ok(_) if may_drain && batch::takes(node) => Some(format!(
            "it has running jobs, and is now drained: run `{command}` again when they have ended, \
             add --force, or return it to service with `{command} --cancel`"
        )),
        Ok(_) => Some("it has running jobs; drain it and wait, or add --force".into()),
    };
    let refusals = nodes.iter().map(|node| Some((&*node.name, refusal(node)?)));
    refusals.flatten().collect()
}
