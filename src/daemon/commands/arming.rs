//! What `install` and `boot --once` share: drain, arm, start, and taking that back.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;

use super::handler::Handler;
use crate::api::{Outcome, call};
use crate::batch;
use crate::daemon::state::{BatchState, Failure, Fleet, Jobs, Selector, hands_over};
use crate::daemon::tasks::PowerOrders;
use crate::inventory::{Cluster, Manage, Node};
use crate::lifecycle::{Gate, Record, Refusal};
use crate::store::Withdrawal;

/// Who drains, and the reason that the batch system is given.
pub struct Drainer {
    pub command: &'static str,
    pub reason: &'static str,
}

/// Arms nodes for what an admin has agreed to.
pub struct Arming {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub batch: Arc<BatchState>,
    pub power_orders: Arc<PowerOrders>,
}

impl Handler<call::AwaitStart> for Arming {
    async fn handle(&self, call: call::AwaitStart) -> Result<Outcome<String>> {
        let names = call.names;
        let starts = names.iter().map(|name| self.power_orders.start_of(name));
        let results = join_all(Vec::from_iter(starts)).await;
        let mut outcome = Outcome::default();
        for (name, result) in names.into_iter().zip(results) {
            match result {
                Ok(_) => outcome.done.push(name),
                Err(why) => outcome.refused.push((name, why)),
            }
        }
        Ok(outcome)
    }
}

impl Arming {
    /// Drains the nodes and arms those that may be. Each arming reaches the disk together with the
    /// order to start the node, or not at all.
    pub async fn drain_and_arm<P>(
        &self,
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
            let is_drained = |node: &Node| batch::is_scheduled(node) && hands_over(cluster, node);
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
        self.power_orders.carry_out_orders(&outcome.done);
        outcome
    }

    /// Applies `cancel` to each node. An arming ends even if the disk is full.
    pub async fn cancel_each(
        &self,
        nodes: &str,
        cancel: impl Fn(&mut Record, &Gate) -> Result<&'static str, Refusal>,
    ) -> Result<Outcome<(String, String)>> {
        let (view, cancel) = (self.fleet.view(), &cancel);
        let nodes = self.selector.select_some(&view, nodes)?;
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
}

/// Drains the nodes, and only then asks for their jobs, so that none can start in between.
async fn drain(cluster: &Cluster, nodes: &[&Node], reason: &str) -> Jobs {
    let batch = cluster.site.batch.as_ref();
    if batch.is_none_or(|batch| batch.manage == Manage::Observe) {
        return Jobs::ask(cluster).await;
    }
    let known = async {
        let scheduler = batch::scheduler(cluster)?;
        let known = scheduler.nodes().await?;
        let ours = nodes.iter().filter(|node| batch::is_scheduled(node));
        let names = ours.map(|node| &node.name);
        let names: Vec<_> = names.filter(|name| known.contains_key(*name)).collect();
        if names.is_empty() {
            return Ok(known);
        }
        scheduler.drain(&names, reason).await?;
        scheduler.nodes().await
    };
    Jobs::from(cluster, known.await)
}
