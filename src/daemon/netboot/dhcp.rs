//! Step 2: a node asks for its address and boot file, which may open its boot window.

use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;

use crate::boot;
use crate::daemon::state::{Fleet, Software, UnknownClients};
use crate::inventory::{Boot, Cluster, HardwareAddress, Node};
use crate::lifecycle::{BootRequest, Cause, Firmware, Gate, NoWindow, Record, WireEvent};
use crate::services::dhcp;
use crate::store::{Lease, Store};
use crate::trust::random_secret;

/// What the DHCP service asks of the daemon.
pub struct DhcpHost {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub software: Arc<Software>,
    pub unknown_clients: Arc<UnknownClients>,
}

#[async_trait]
impl dhcp::Host for DhcpHost {
    fn cluster(&self) -> Arc<Cluster> {
        self.fleet.view().cluster.clone()
    }

    fn boot_file(&self, cluster: &Cluster, node: &Node, firmware: Firmware) -> Option<String> {
        let report = |why| self.fleet.report_fault(node, Cause::NoLoader, why);
        let window_is_open = self.fleet.has_window(&node.name);
        let file = boot::boot_file(cluster, node, firmware, window_is_open).map_err(report);
        file.ok().flatten()
    }

    fn firmware_asked(&self, node: &Node, port: &HardwareAddress, firmware: Firmware) -> bool {
        let asked = format!("{firmware} asked to boot");
        self.fleet.annotate(&node.name, asked);
        let fault = |record: &mut Record, gate: &Gate| {
            let (cluster, node) = (gate.cluster, gate.node);
            let loader = boot::boot_file(cluster, node, firmware, true);
            let diskless = node.settings.boot == Boot::Memory;
            let target = diskless.then(|| self.software.target(cluster, node));
            let request = BootRequest {
                port: *port,
                firmware,
                has_loader: matches!(loader, Ok(Some(_))),
                target: target.iter().flatten().map(|image| &*image.hash).next(),
            };
            match record.firmware_asked(gate, request, random_secret).err()? {
                NoWindow::NoImage => target?.err(),
                NoWindow::Refused(refusal) => Some(refusal.into()),
                // `boot_file` reports the one, and the firmware asks again after the other.
                NoWindow::NoLoader | NoWindow::NoToken => None,
            }
        };
        let outcome = self.fleet.update_gated(&node.name, |record, gate| {
            (fault(record, gate), record.window().is_some())
        });
        let (fault, has_window) = outcome.unwrap_or_default();
        if let Some(error) = fault {
            self.fleet
                .report_fault(node, Cause::CannotServe, format!("cannot boot: {error:#}"));
        }
        has_window
    }

    fn set_lease(&self, address: Ipv4Addr, lease: Option<Lease>) {
        self.store.set_lease(address, lease);
    }

    async fn saved(&self) -> bool {
        self.store.saved().await.is_ok()
    }

    fn unknown_client_asked(&self, cluster: &Cluster, request: dhcp::UnknownRequest) -> bool {
        (self.unknown_clients).saw(cluster, request, jiff::Timestamp::now())
    }

    fn saw(&self, node: &Node, event: WireEvent) {
        self.fleet.saw(&node.name, &event);
    }
}
