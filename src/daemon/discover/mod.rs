//! `discover`: learning MACs from managers, from switches and from the admin.

mod by_hand;
mod chassis;
mod plan;
mod replace;
mod strangers;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;
use serde_json::{Value, to_value};
pub use strangers::Strangers;
use tokio::task::block_in_place;

use self::plan::{Answers, Plan};
use super::Daemon;
use super::view::View;
use crate::api::{DiscoverRequest, Discovery, Found};
use crate::inventory::{Anchor, Binding, Cluster, Manager, Node};
use crate::lifecycle::Cause;

/// Marks the hints that the next `discover` replaces.
const HINT: &str = "discover: ";

/// One node's binding is replaced, or with `None` removed.
struct Rebinding<'a> {
    node: &'a Node,
    to: Option<(Anchor, Binding)>,
}

impl Daemon {
    pub(super) async fn discover(&self, request: DiscoverRequest) -> Result<Value> {
        use DiscoverRequest::*;
        Ok(match request {
            Survey { nodes, consent } => to_value(self.survey(nodes.as_deref(), consent).await?),
            Bind {
                node,
                macs,
                consent,
            } => to_value(self.bind_by_hand(&node, macs, consent).await?),
            Forget { nodes, consent } => to_value(self.forget(&nodes, consent).await?),
            Unbound { nodes } => to_value(self.unbound(&nodes)?),
            Unknown => to_value(self.strangers.list(&self.fleet.view().cluster)),
            Ports { nodes } => {
                let view = self.fleet.view();
                let nodes = self.select_some(&view, &nodes)?;
                to_value(self.notice_closed_ports(&view.cluster, &nodes).await)
            }
            PlanChassis { nodes, bays } => to_value(self.plan_chassis(&nodes, &bays).await?),
            PrepareChassis { changes } => to_value(self.prepare_chassis(changes).await),
        }?)
    }

    async fn survey(&self, expression: Option<&str>, consent: bool) -> Result<Discovery> {
        let asked = self.fleet.view();
        let nodes = match expression {
            Some(expression) => self.select_some(&asked, expression)?,
            None => asked.cluster.nodes().iter().collect(),
        };
        let cluster = &*asked.cluster;
        let all_chassis = cluster.site.chassis.iter().filter(|_| expression.is_none());
        let managers = (nodes.iter().filter_map(|node| cluster.manager_of(node)))
            .chain(all_chassis.filter_map(|chassis| chassis.manager.as_ref()))
            .collect();
        let answers = self.ask_managers(cluster, managers).await;

        // The managers took their time, so judge by what is in service now.
        let one_at_a_time = self.listeners.lock().await;
        let view = self.fleet.view();
        let nodes = Vec::from_iter(
            nodes
                .iter()
                .filter_map(|node| view.cluster.node(&node.name)),
        );
        let plan = Plan::new(&view, &answers, &nodes, consent);
        let mut discovery = self.carry_out(&view, plan).await?;
        discovery.undeclared = plan::undeclared(&view.cluster, &answers);
        drop(one_at_a_time);

        let view = self.fleet.view();
        let answered = (discovery.nodes.iter()).filter(|one| one.result != Found::Unreachable);
        let answered = Vec::from_iter(answered.filter_map(|one| view.cluster.node(&one.name)));
        discovery.warnings = self.notice_closed_ports(&view.cluster, &answered).await;
        Ok(discovery)
    }

    async fn ask_managers(&self, cluster: &Cluster, managers: Vec<&Manager>) -> Answers {
        let distinct = BTreeMap::from_iter(managers.into_iter().map(|one| (plan::id(one), one)));
        let mut questions = Vec::new();
        for (id, manager) in distinct {
            questions.push(async move {
                let slots = async { self.hardware.driver(&cluster.site, manager)?.survey().await };
                (id, slots.await.map_err(|error| format!("{error:#}")))
            });
        }
        Answers::from_iter(join_all(questions).await)
    }

    /// The caller holds `listeners`, and `view` is the one in service.
    async fn carry_out(&self, view: &View, plan: Plan<'_>) -> Result<Discovery> {
        let disarmed = self.rebind(view, &plan.rebindings).await?;
        let (mut nodes, now) = (plan.findings, self.fleet.view());
        for finding in &mut nodes {
            let in_service = now.cluster.node(&finding.name);
            finding.macs = in_service.map(|node| node.macs.clone()).unwrap_or_default();
            // A manager that is down says nothing against a node that is known.
            let matters = finding.result != Found::Unreachable || finding.macs.is_empty();
            let trouble =
                (finding.detail.as_ref()).filter(|_| finding.result.is_trouble() && matters);
            let cause = match finding.result {
                Found::Empty => Cause::SlotEmpty,
                Found::Unreachable => Cause::ManagerUnreachable,
                Found::Unbound => Cause::NoMac,
                _ => Cause::MachineChanged,
            };
            self.set_discovery_hint(&finding.name, trouble.map(|text| (cause, text.as_str())));
        }
        Ok(Discovery {
            nodes,
            disarmed,
            ..Discovery::default()
        })
    }

    fn set_discovery_hint(&self, name: &str, trouble: Option<(Cause, &str)>) {
        self.fleet.update(name, |record, _, _, _| match trouble {
            Some((cause, text)) => record.hint = Some(cause.because(format!("{HINT}{text}"))),
            None => drop(record.hint.take_if(|hint| hint.text.starts_with(HINT))),
        });
    }

    /// Why the last `discover` could not bind the node.
    pub(super) fn why_unbound(&self, node: &Node) -> Option<String> {
        let hint = self.fleet.record(&node.name).hint?.text;
        let why = hint.strip_prefix(HINT).filter(|_| node.macs.is_empty())?;
        Some(format!("`discover` found no MAC for it: {why}"))
    }

    /// Stores bindings and then puts them in service, and returns the nodes that this disarmed.
    /// The caller holds `listeners`, and `view` is the one in service.
    async fn rebind(&self, view: &View, rebindings: &[Rebinding<'_>]) -> Result<Vec<String>> {
        if rebindings.is_empty() {
            return Ok(Vec::new());
        }
        let mut bindings = (*view.bindings).clone();
        let mut moving = HashSet::new();
        for Rebinding { node, to } in rebindings {
            ensure!(
                !self.fleet.record(&node.name).is_being_written(),
                "{} is being installed, so nothing was bound; wait until that has ended",
                node.name
            );
            for anchor in view.cluster.anchors_of(node) {
                bindings.remove(&anchor);
            }
            moving.extend(to.iter().flat_map(|(_, binding)| binding.macs.clone()));
        }
        // A machine is in one place, even if the place that it left is no longer declared.
        bindings.retain(|_, binding| !binding.macs.iter().any(|mac| moving.contains(mac)));
        bindings.extend(rebindings.iter().filter_map(|one| one.to.clone()));

        let next = block_in_place(|| {
            let stored = self.store.database.set_bindings(&view.bindings, &bindings);
            stored.map(|()| view.with_bindings(bindings))
        });
        let next = next.context("cannot write the state database, so nothing was bound")?;
        for (before, after) in view.cluster.nodes().iter().zip(next.cluster.nodes()) {
            if before.macs != after.macs {
                let news = match next.cluster.binding_of(after, &next.bindings) {
                    Some(binding) => format!("bound to {binding}"),
                    None => "its learned MACs were dropped".to_owned(),
                };
                self.fleet.tell(&after.name, news);
                self.set_discovery_hint(&after.name, None);
                if !before.macs.is_empty()
                    && !after.macs.iter().any(|mac| before.macs.contains(mac))
                {
                    (self.fleet).update(&after.name, |record, _, _, now| {
                        record.lost_its_machine(now)
                    });
                }
            }
        }
        let ticket = self.fleet.ticket();
        let disarmed = self.fleet.switch(next);
        self.fleet.keep_disarmed(&disarmed, ticket).await;
        Ok(disarmed)
    }
}
