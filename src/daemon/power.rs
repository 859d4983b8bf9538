//! `power`: what only reads is done at once, and a change is stored as an order first.

mod orders;

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
pub use orders::PowerOrders;

use super::Daemon;
use crate::api::{Outcome, PowerAction, PowerReport, PowerResult};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{PowerStep, Workload};
use crate::store::Withdrawal;

/// The result in a word, and any detail.
type Said = (&'static str, Option<String>);

impl Daemon {
    pub(super) async fn power(
        self: &Arc<Self>,
        nodes: &str,
        action: PowerAction,
        force: bool,
    ) -> Result<PowerReport> {
        let (view, asked) = (self.fleet.view(), Instant::now());
        let cluster = &*view.cluster;
        let nodes = self.select_some(&view, nodes)?;
        let results = nodes.into_iter().map(|node| async move {
            let mut result = PowerResult {
                name: node.name.clone(),
                ..PowerResult::default()
            };
            match self.act(cluster, node, action, force, asked).await {
                Ok((word, detail)) => (result.result, result.detail) = (Some(word.into()), detail),
                Err(error) => result.error = Some(format!("{error:#}")),
            }
            result
        });
        let nodes = join_all(Vec::from_iter(results)).await;
        Ok(PowerReport { nodes })
    }

    async fn act(
        self: &Arc<Self>,
        cluster: &Cluster,
        node: &Node,
        action: PowerAction,
        force: bool,
        asked: Instant,
    ) -> Result<Said> {
        let machine = || self.hardware.machine(cluster, node);
        let (word, steps): (_, &[_]) = match action {
            PowerAction::Status => return Ok((machine()?.power().await?.name(), None)),
            PowerAction::Health => {
                let health = machine()?.health().await?;
                return Ok((health.level.name(), health.detail));
            }
            PowerAction::Identify { lit } => {
                machine()?.identify(lit).await?;
                return Ok((if lit { "lit" } else { "dark" }, None));
            }
            PowerAction::On => ("on", &[PowerStep::On]),
            PowerAction::Off => ("off", &[PowerStep::Off]),
            PowerAction::Cycle => ("on", &[PowerStep::Off, PowerStep::On]),
        };
        let change = self.order_power(cluster, node, steps, force, asked).await?;
        Ok((word, Some(change.unwrap_or("unchanged").into())))
    }

    /// Stores an order and waits for its end. Returns what was done, if anything had to be. It
    /// works on a full disk too, since a room may have to be switched off at any time.
    pub(super) async fn order_power(
        self: &Arc<Self>,
        cluster: &Cluster,
        node: &Node,
        steps: &[PowerStep],
        force: bool,
        asked: Instant,
    ) -> Result<Option<&'static str>> {
        let cuts = steps.contains(&PowerStep::Off);
        let jobs = match cuts && !force {
            true => Some(self.job_looks.since(cluster, asked).await),
            false => None,
        };
        let ordered = (self.fleet).insist(&node.name, Withdrawal::Power, |record, gate| {
            let jobs = jobs.as_ref();
            let jobs = jobs.map(|jobs| jobs.of(gate.cluster, gate.node, record));
            record.command_power(gate, steps, &jobs.unwrap_or(Workload::Idle), force)
        });
        let order = ordered.await.map_err(|why| anyhow!("{why}"))?;
        (self.carry_out_order(&node.name, order).await).map_err(anyhow::Error::msg)
    }

    /// Waits for the managers to start the nodes that were just armed.
    pub(super) async fn await_starts(&self, names: Vec<String>) -> Outcome<String> {
        let starts = names.iter().map(|name| self.power_orders.start_of(name));
        let results = join_all(Vec::from_iter(starts)).await;
        let mut outcome = Outcome::default();
        for (name, result) in names.into_iter().zip(results) {
            match result {
                Ok(_) => outcome.done.push(name),
                Err(why) => outcome.refused.push((name, why)),
            }
        }
        outcome
    }
}
