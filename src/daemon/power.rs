//! `power`, and the part of `install` that starts the nodes.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use jiff::Timestamp;

use super::Daemon;
use crate::api::{Outcome, PowerAction, PowerReport, PowerResult};
use crate::batch::{self, BatchNode, Scheduler};
use crate::hardware::{Machine, Netboot};
use crate::inventory::{Boot, Cluster, Node};
use crate::lifecycle::{Cause, Phase, State};

const SWAPPED: &str = "its slot holds another machine; run `provision discover`";
const POWERED_OFF: &str = "powered off by `provision power off`";

/// The batch system's nodes, or why it could not be asked.
type Jobs = Result<HashMap<String, BatchNode>>;

impl Daemon {
    pub(super) async fn power(
        &self,
        nodes: &str,
        action: PowerAction,
        force: bool,
    ) -> Result<PowerReport> {
        let view = self.fleet.view();
        let cluster = &*view.cluster;
        let nodes = self.select_some(&view, nodes)?;
        let cuts_power = matches!(action, PowerAction::Off | PowerAction::Cycle);
        let jobs = match &cluster.site.batch {
            Some(_) if cuts_power && !force => {
                async { Scheduler::new(cluster)?.nodes().await }.await
            }
            _ => Ok(HashMap::new()),
        };
        let jobs = &jobs;
        let results = nodes.into_iter().map(|node| async move {
            let outcome = async {
                if cuts_power {
                    self.allow_power_cut(node, jobs, force)?;
                    let machine = self.hardware.machine(cluster, node)?;
                    ensure!(self.is_in_its_slot(node, &machine).await?, SWAPPED);
                }
                self.act(cluster, node, action).await
            };
            let mut result = PowerResult {
                name: node.name.clone(),
                ..PowerResult::default()
            };
            match outcome.await {
                Ok((word, detail)) => (result.result, result.detail) = (Some(word.into()), detail),
                Err(error) => result.error = Some(format!("{error:#}")),
            }
            result
        });
        let nodes = join_all(Vec::from_iter(results)).await;
        Ok(PowerReport { nodes })
    }

    /// Power goes by slot, and protection and arming by MAC, so a swapped blade would get what was
    /// meant for another. A typed MAC may be that of a card which the manager does not see.
    async fn is_in_its_slot(&self, node: &Node, machine: &Machine) -> Result<bool> {
        let (found, view) = (machine.macs().await?, self.fleet.view());
        if found.is_empty() || found.iter().any(|mac| node.macs.contains(mac)) {
            return Ok(true);
        }
        let is_anothers = |mac: &_| view.cluster.node_with_mac(*mac).is_some();
        let learned = !node.macs.is_empty() && !view.has_typed_macs(node);
        Ok(!learned && !found.iter().any(is_anothers))
    }

    fn allow_power_cut(&self, node: &Node, jobs: &Jobs, force: bool) -> Result<()> {
        // The inventory may have changed while the batch system was asked.
        let view = self.fleet.view();
        ensure!(
            view.cluster
                .node(&node.name)
                .is_some_and(|node| !node.settings.protected),
            "it is protected; set `protected: false` on it and run `provision apply`"
        );
        let (state, _) = self.fleet.record(&node.name).state(node, Timestamp::now());
        match jobs {
            _ if force => Ok(()),
            _ if state == State::Installing => {
                bail!("it is being installed now; wait, or add --force")
            }
            Ok(known) if known.get(&node.name).is_some_and(|there| there.has_jobs) => {
                bail!("it has running jobs; drain it and wait, or add --force")
            }
            Err(error) if batch::may_run_jobs(node) => bail!(
                "its jobs cannot be seen ({error:#}); add --force if you know that it has none"
            ),
            _ => Ok(()),
        }
    }

    /// The result in a word, and any detail.
    async fn act(
        &self,
        cluster: &Cluster,
        node: &Node,
        action: PowerAction,
    ) -> Result<(&'static str, Option<String>)> {
        let machine = self.hardware.machine(cluster, node)?;
        let (word, change) = match action {
            PowerAction::Status => return Ok((machine.power().await?.name(), None)),
            PowerAction::Health => {
                let health = machine.health().await?;
                return Ok((health.level.name(), health.detail));
            }
            PowerAction::Identify { lit } => {
                machine.identify(lit).await?;
                return Ok((if lit { "lit" } else { "dark" }, None));
            }
            PowerAction::On => (
                "on",
                machine
                    .power_on()
                    .await
                    .map(|did| did.then_some("powered on")),
            ),
            PowerAction::Off => (
                "off",
                machine
                    .power_off()
                    .await
                    .map(|did| did.then_some("powered off")),
            ),
            PowerAction::Cycle => (
                "on",
                machine.cycle().await.map(|was_on| Some(restart(was_on))),
            ),
        };
        match &change {
            Ok(Some(change)) => self.fleet.tell(&node.name, change.to_string()),
            Ok(None) => {}
            Err(error) => self
                .fleet
                .tell(&node.name, format!("power control failed: {error:#}")),
        }
        let change = change?;
        self.looks.forget(node);
        self.fleet
            .update(&node.name, |record, _, _, _| match action {
                PowerAction::Off => record.hint = Some(Cause::PoweredOff.because(POWERED_OFF)),
                _ => drop(record.hint.take_if(|hint| hint.cause == Cause::PoweredOff)),
            });
        Ok((word, Some(change.unwrap_or("unchanged").into())))
    }

    /// Makes armed nodes netboot now. Arming has already dealt with their jobs.
    pub(super) async fn start_armed(&self, names: Vec<String>) -> Outcome<String> {
        let view = self.fleet.view();
        let starts = names.iter().map(|name| self.start_one(&view.cluster, name));
        let results = join_all(Vec::from_iter(starts)).await;
        let mut outcome = Outcome::default();
        for (name, result) in names.into_iter().zip(results) {
            match result {
                Ok(()) => outcome.done.push(name),
                Err(why) => outcome.refused.push((name, why)),
            }
        }
        outcome
    }

    async fn start_one(&self, cluster: &Cluster, name: &str) -> Result<(), String> {
        let result = self.netboot(cluster, name).await;
        let result = result.map_err(|error| format!("{error:#}"));
        self.fleet.update(name, |record, _, _, now| match &result {
            Ok(Some(step)) => record.started(step, now),
            Ok(None) => {}
            Err(why) => record.not_started(why),
        });
        result.map(drop)
    }

    /// What was done, unless the node has begun by itself.
    async fn netboot(&self, cluster: &Cluster, name: &str) -> Result<Option<&'static str>> {
        let waits = || {
            let record = self.fleet.record(name);
            ensure!(record.is_armed(), "it is no longer armed");
            let view = self.fleet.view();
            let protected = (view.cluster.node(name)).is_some_and(|node| node.settings.protected);
            ensure!(!protected, "it is protected");
            Ok(record.phase == Phase::Armed)
        };
        waits()?;
        let node = cluster.node(name).context("it has left the inventory")?;
        let machine = self.hardware.machine(cluster, node)?;
        if !self.is_in_its_slot(node, &machine).await? {
            let why = "disarmed, because its slot holds another machine";
            self.fleet
                .update(name, |record, _, _, now| record.disarm(why, now));
            bail!(SWAPPED);
        }
        let netboot = match node.settings.boot {
            Boot::Memory => Netboot::Always,
            _ => Netboot::Once,
        };
        machine.set_netboot(netboot).await?;
        if !waits()? {
            return Ok(None);
        }
        let step = restart(machine.cycle().await?);
        // Its firmware may be quicker than its manager's answer, and then this is no new step.
        if self.fleet.record(name).phase != Phase::Armed {
            self.fleet.tell(name, step.into());
        }
        Ok(Some(step))
    }
}

fn restart(was_on: bool) -> &'static str {
    if was_on { "power-cycled" } else { "powered on" }
}
