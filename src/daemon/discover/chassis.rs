//! Noticing a chassis whose external ports are off, and preparing it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::join_all;

use crate::api::{ChassisChange, ChassisPlan, ChassisSetting, Outcome};
use crate::daemon::Daemon;
use crate::hardware::{BladeCenter, Driver, Netboot};
use crate::inventory::{Cluster, ManagerKind, Node};
use crate::lifecycle::Cause;

/// What a management module keeps of a blade's name.
const LONGEST_NAME: usize = 15;

/// The blades among `nodes` that a management module looks after, by chassis.
fn by_chassis<'a>(cluster: &Cluster, nodes: &[&'a Node]) -> BTreeMap<&'a str, Vec<&'a Node>> {
    let mut blades = BTreeMap::<_, Vec<_>>::new();
    for &node in nodes {
        let kind = cluster.manager_of(node).map(|manager| manager.kind);
        if let (Some(chassis), Some(ManagerKind::Bladecenter)) = (&node.chassis, kind) {
            blades.entry(chassis.as_str()).or_default().push(node);
        }
    }
    blades
}

fn module(driver: &Arc<dyn Driver>) -> Result<&BladeCenter> {
    (driver.as_bladecenter()).context("its manager is no BladeCenter")
}

fn may_netboot(node: &Node) -> bool {
    node.is_ours() && !node.settings.protected
}

fn cut_off(chassis: &str) -> String {
    format!(
        "the external ports of {chassis} are off, so its blades cannot reach us; \
         run `provision chassis prepare @chassis:{chassis}`"
    )
}

impl Daemon {
    fn chassis_driver(&self, cluster: &Cluster, name: &str) -> Result<Arc<dyn Driver>> {
        let chassis = cluster.site.chassis.iter().find(|one| one.name == name);
        let manager = chassis.and_then(|chassis| chassis.manager.as_ref());
        (self.hardware).driver(&cluster.site, manager.context("it has no `manager`")?)
    }

    /// A sentence for each chassis. A manager that does not answer is left for others to report.
    pub(in crate::daemon) async fn notice_closed_ports(
        &self,
        cluster: &Cluster,
        nodes: &[&Node],
    ) -> Vec<String> {
        let mut looks = Vec::new();
        for (chassis, blades) in by_chassis(cluster, nodes) {
            looks.push(self.look_at_ports(cluster, chassis, blades));
        }
        join_all(looks).await.into_iter().flatten().collect()
    }

    async fn look_at_ports(
        &self,
        cluster: &Cluster,
        chassis: &str,
        blades: Vec<&Node>,
    ) -> Option<String> {
        let driver = self.chassis_driver(cluster, chassis).ok()?;
        let mut switches = driver.as_bladecenter()?.io_modules().await.ok()?;
        switches.retain(|switch| switch.is_ethernet());
        let off = switches.iter().find(|switch| !switch.external_ports);
        let all_off = off.is_some() && switches.iter().all(|switch| !switch.external_ports);
        let sentence = cut_off(chassis);
        // A blade that is not bound has a cause of its own.
        for blade in blades.iter().filter(|blade| !blade.macs.is_empty()) {
            self.fleet
                .update(&blade.name, |record, _, _, _| match all_off {
                    true => record.hint = Some(Cause::ChassisPortsOff.because(&sentence)),
                    false => drop(
                        record
                            .hint
                            .take_if(|hint| hint.cause == Cause::ChassisPortsOff),
                    ),
                });
        }
        let bay = off?.bay;
        Some(match all_off {
            true => sentence,
            false => format!(
                "the external ports of I/O module {bay} of {chassis} are off, so no blade can \
                 boot through it; run `provision chassis prepare @chassis:{chassis}`"
            ),
        })
    }

    /// With no `bays`, every I/O module is to be opened.
    pub(super) async fn plan_chassis(&self, nodes: &str, bays: &[u32]) -> Result<ChassisPlan> {
        let view = self.fleet.view();
        let blades = by_chassis(&view.cluster, &self.select_some(&view, nodes)?);
        ensure!(
            !blades.is_empty(),
            "`{nodes}` has no blade in a chassis with a `bladecenter` manager"
        );
        let mut plans = Vec::new();
        for (chassis, blades) in &blades {
            plans.push(self.plan_one(&view.cluster, chassis, blades, bays));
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

    async fn plan_one(
        &self,
        cluster: &Cluster,
        chassis: &str,
        blades: &[&Node],
        bays: &[u32],
    ) -> Result<ChassisPlan> {
        let driver = self.chassis_driver(cluster, chassis)?;
        let module = module(&driver)?;
        let mut plan = ChassisPlan::default();
        for switch in module.io_modules().await? {
            if !switch.external_ports && (bays.is_empty() || bays.contains(&switch.bay)) {
                plan.done.push(ChassisChange {
                    name: chassis.to_owned(),
                    setting: ChassisSetting::Ports { bay: switch.bay },
                });
            }
        }
        let mut looks = Vec::new();
        for blade in blades {
            looks.push(blade_changes(module, blade));
        }
        for (blade, changes) in blades.iter().zip(join_all(looks).await) {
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

    pub(super) async fn prepare_chassis(&self, changes: Vec<ChassisChange>) -> Outcome<String> {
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
        self.notice_closed_ports(&view.cluster, &opened).await;
        outcome
    }

    async fn change_chassis(&self, cluster: &Cluster, change: &ChassisChange) -> Result<()> {
        let name = &change.name;
        if let ChassisSetting::Ports { bay } = change.setting {
            let driver = self.chassis_driver(cluster, name)?;
            module(&driver)?.enable_external_ports(bay).await?;
            tracing::info!("{name}: enabled the external ports of I/O module {bay}");
            return Ok(());
        }
        let node = cluster.node(name).context("it has left the inventory")?;
        let place = node.chassis.as_ref().zip(node.slot);
        let (chassis, slot) = place.context("it is no longer a blade")?;
        let driver = self.chassis_driver(cluster, chassis)?;
        match &change.setting {
            ChassisSetting::BootOrder { to, .. } => {
                ensure!(may_netboot(node), "it is protected, or not ours to boot");
                driver.set_netboot(slot, Netboot::Always).await?;
                self.fleet.tell(name, format!("boot order set to {to}"));
                Ok(())
            }
            _ => module(&driver)?.set_blade_name(slot, name).await,
        }
    }
}

async fn blade_changes(module: &BladeCenter, blade: &Node) -> Result<Vec<ChassisSetting>> {
    let slot = blade.slot.context("it has no `slot`")?;
    let mut changes = Vec::new();
    let order = module.boot_order(slot).await?;
    let wanted = order.network_first();
    if may_netboot(blade) && order != wanted {
        changes.push(ChassisSetting::BootOrder {
            from: order.to_string(),
            to: wanted.to_string(),
        });
    }
    let from = module.blade_name(slot).await?;
    if blade.name.len() <= LONGEST_NAME && from.as_ref() != Some(&blade.name) {
        changes.push(ChassisSetting::Name { from });
    }
    Ok(changes)
}
