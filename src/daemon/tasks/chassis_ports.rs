//! Noticing a chassis whose external ports are off.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::future::join_all;

use crate::daemon::state::Fleet;
use crate::hardware::{Driver, Hardware};
use crate::inventory::{Cluster, ManagerKind, Node};
use crate::lifecycle::Cause;

/// Asks management modules about their switches, and shows the answer in their blades' status.
pub struct ChassisPorts {
    pub fleet: Arc<Fleet>,
    pub hardware: Arc<Hardware>,
}

impl ChassisPorts {
    /// The driver of a chassis's manager.
    pub fn driver(&self, cluster: &Cluster, name: &str) -> Result<Arc<dyn Driver>> {
        let chassis = cluster.site.chassis.iter().find(|one| one.name == name);
        let manager = chassis.and_then(|chassis| chassis.manager.as_ref());
        (self.hardware).driver(&cluster.site, manager.context("it has no `manager`")?)
    }

    /// Returns a warning for each chassis of these nodes that has ports off. A manager that does
    /// not answer is left for others to report.
    pub async fn notice_closed_ports(&self, cluster: &Cluster, nodes: &[&Node]) -> Vec<String> {
        let mut checks = Vec::new();
        for (chassis, blades) in by_chassis(cluster, nodes) {
            checks.push(self.check_ports(cluster, chassis, blades));
        }
        join_all(checks).await.into_iter().flatten().collect()
    }

    async fn check_ports(
        &self,
        cluster: &Cluster,
        chassis: &str,
        blades: Vec<&Node>,
    ) -> Option<String> {
        let driver = self.driver(cluster, chassis).ok()?;
        let switches = driver.chassis()?.boot_switches().await.ok()?;
        let off = switches.iter().find(|switch| !switch.external_ports);
        let all_off = off.is_some() && switches.iter().all(|switch| !switch.external_ports);
        let sentence = cut_off(chassis);
        // A blade that is not bound has a cause of its own.
        for blade in blades.iter().filter(|blade| !blade.macs.is_empty()) {
            self.fleet
                .update(&blade.name, |record, _, _, _| match all_off {
                    true => record.set_hint(Cause::ChassisPortsOff.because(&sentence)),
                    false => record.clear_hint_if(|hint| hint.cause == Cause::ChassisPortsOff),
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
}

/// The blades among `nodes` that a management module looks after, by chassis.
pub fn by_chassis<'a>(cluster: &Cluster, nodes: &[&'a Node]) -> BTreeMap<&'a str, Vec<&'a Node>> {
    let mut blades = BTreeMap::<_, Vec<_>>::new();
    for &node in nodes {
        let kind = cluster.manager_of(node).map(|manager| manager.kind);
        if let Some(chassis) = &node.chassis
            && kind.is_some_and(ManagerKind::has_slots)
        {
            blades.entry(chassis.as_str()).or_default().push(node);
        }
    }
    blades
}

fn cut_off(chassis: &str) -> String {
    format!(
        "the external ports of {chassis} are off, so its blades cannot reach us; \
         run `provision chassis prepare @chassis:{chassis}`"
    )
}
