//! `chassis prepare`: external ports, boot orders and names.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;

use super::handler::Handler;
use crate::api::{ChassisChange, ChassisPlan, ChassisSetting, Outcome, call};
use crate::daemon::state::{Fleet, Selector};
use crate::daemon::tasks::{ChassisPorts, by_chassis};
use crate::hardware::{ChassisControl, Driver, Netboot};
use crate::inventory::{Cluster, ManagerKind, Node};

/// Makes a chassis ready for its blades to netboot.
pub struct ChassisSetup {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub chassis_ports: Arc<ChassisPorts>,
}

impl Handler<call::ClosedPorts> for ChassisSetup {
    async fn handle(&self, call: call::ClosedPorts) -> Result<Vec<String>> {
        let view = self.fleet.view();
        let nodes = self.selector.select_some(&view, &call.nodes)?;
        Ok(self
            .chassis_ports
            .notice_closed_ports(&view.cluster, &nodes)
            .await)
    }
}

impl Handler<call::PlanChassis> for ChassisSetup {
    async fn handle(&self, call: call::PlanChassis) -> Result<ChassisPlan> {
        let call::PlanChassis { nodes, bays } = call;
        let view = self.fleet.view();
        let blades = by_chassis(&view.cluster, &self.selector.select_some(&view, &nodes)?);
        ensure!(
            !blades.is_empty(),
            "`{nodes}` has no blade in a chassis with a {} manager",
            ManagerKind::list_with_slots(|kind| format!("`{kind}`"))
        );
        let mut plans = Vec::new();
        for (chassis, blades) in &blades {
            plans.push(self.plan_one(&view.cluster, chassis, blades, &bays));
        }
        let mut whole = ChassisPlan::default();
        for (chassis, plan) in blades.keys().zip(join_all(plans).await) {
            match plan {
                Ok(plan) => {
                    whole.done.extend(plan.done);
                    whole.refused.extend(plan.refused);
                }
                Err(error) => (whole.refused).push((chassis.to_string(), format!("{error:#}"))),
            }
        }
        Ok(whole)
    }
}

impl Handler<call::PrepareChassis> for ChassisSetup {
    async fn handle(&self, call: call::PrepareChassis) -> Result<Outcome<String>> {
        let changes = call.changes;
        let view = self.fleet.view();
        let mut writes = Vec::new();
        for change in &changes {
            writes.push(self.change_chassis(&view.cluster, change));
        }
        let mut outcome = Outcome::default();
        for (change, result) in changes.iter().zip(join_all(writes).await) {
            match result {
                Ok(()) => outcome.done.push(change.name.clone()),
                Err(error) => (outcome.refused).push((change.name.clone(), format!("{error:#}"))),
            }
        }
        let mut opened = Vec::from_iter(view.cluster.nodes());
        opened.retain(|node| (node.chassis.as_ref()).is_some_and(|one| outcome.done.contains(one)));
        // This takes the warning off their status.
        self.chassis_ports
            .notice_closed_ports(&view.cluster, &opened)
            .await;
        Ok(outcome)
    }
}

impl ChassisSetup {
    async fn plan_one(
        &self,
        cluster: &Cluster,
        chassis: &str,
        blades: &[&Node],
        bays: &[u32],
    ) -> Result<ChassisPlan> {
        let driver = self.chassis_ports.driver(cluster, chassis)?;
        let module = control_of(&driver)?;
        let mut plan = ChassisPlan::default();
        for switch in module.io_modules().await? {
            if !switch.external_ports && (bays.is_empty() || bays.contains(&switch.bay)) {
                plan.done.push(ChassisChange {
                    name: chassis.to_owned(),
                    setting: ChassisSetting::Ports { bay: switch.bay },
                });
            }
        }
        let mut questions = Vec::new();
        for blade in blades {
            questions.push(blade_changes(module, blade));
        }
        for (blade, changes) in blades.iter().zip(join_all(questions).await) {
            let name = blade.name.clone();
            match changes {
                Ok(settings) => plan.done.extend(settings.into_iter().map(|setting| {
                    let name = name.clone();
                    ChassisChange { name, setting }
                })),
                Err(error) => plan.refused.push((name, format!("{error:#}"))),
            }
        }
        Ok(plan)
    }

    async fn change_chassis(&self, cluster: &Cluster, change: &ChassisChange) -> Result<()> {
        let name = &change.name;
        if let ChassisSetting::Ports { bay } = change.setting {
            let driver = self.chassis_ports.driver(cluster, name)?;
            control_of(&driver)?.enable_external_ports(bay).await?;
            tracing::info!("{name}: enabled the external ports of I/O module {bay}");
            return Ok(());
        }
        let node = cluster.node(name).context("it has left the inventory")?;
        let place = node.chassis.as_ref().zip(node.slot);
        let (chassis, slot) = place.context("it is no longer a blade")?;
        let driver = self.chassis_ports.driver(cluster, chassis)?;
        match &change.setting {
            ChassisSetting::BootOrder { to, .. } => {
                ensure!(may_netboot(node), "it is protected, or not ours to boot");
                driver.set_netboot(slot, Netboot::Always).await?;
                self.fleet
                    .log_event(name, format!("boot order set to {to}"));
                Ok(())
            }
            _ => control_of(&driver)?.set_blade_name(slot, name).await,
        }
    }
}

fn control_of(driver: &Arc<dyn Driver>) -> Result<&dyn ChassisControl> {
    driver.chassis().with_context(|| {
        let types = ManagerKind::list_with_slots(|kind| kind.facts().title.to_owned());
        format!("its manager is no {types}")
    })
}

fn may_netboot(node: &Node) -> bool {
    node.is_ours() && !node.settings.protected
}

async fn blade_changes(module: &dyn ChassisControl, blade: &Node) -> Result<Vec<ChassisSetting>> {
    let slot = blade.slot.context("it has no `slot`")?;
    let mut changes = Vec::new();
    let order = module.boot_order(slot).await?;
    if let Some(to) = order.for_netboot.filter(|_| may_netboot(blade)) {
        let from = order.current;
        changes.push(ChassisSetting::BootOrder { from, to });
    }
    let from = module.blade_name(slot).await?;
    if module.can_store_name(&blade.name) && from.as_ref() != Some(&blade.name) {
        changes.push(ChassisSetting::Name { from });
    }
    Ok(changes)
}
