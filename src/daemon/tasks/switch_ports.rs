//! Binds an unknown machine to the node whose `switch` port it netboots from.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::daemon::state::{Fleet, Rebinding, UnknownClients, awaiting};
use crate::inventory::{Anchor, Binding};
use crate::lifecycle::Cause;

/// The pause between two rounds of binding, so that a rack that is powered on at once costs few.
const PAUSE: Duration = Duration::from_millis(250);

/// Stores such bindings. A machine gets no answer until then, and its firmware asks again.
pub struct SwitchPortBinder {
    pub fleet: Arc<Fleet>,
    pub unknown_clients: Arc<UnknownClients>,
}

impl SwitchPortBinder {
    pub async fn run(self: Arc<Self>) {
        loop {
            self.unknown_clients.any_to_bind().await;
            self.bind_waiting().await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn bind_waiting(&self) {
        let held = self.fleet.hold_view().await;

        let (mut rebindings, mut macs) = (Vec::new(), HashSet::new());
        for (port, mac) in self.unknown_clients.take_to_bind() {
            if let Some(node) =
                awaiting(&held.view.cluster, &port, mac).filter(|_| macs.insert(mac))
            {
                let binding = Binding {
                    macs: vec![mac],
                    serial: None,
                };
                let to = Some((Anchor::switch_port(&port), binding));
                rebindings.push(Rebinding { node, to });
            }
        }
        if let Err(error) = self.fleet.rebind(&held, &rebindings).await {
            for one in &rebindings {
                let why = format!("{error:#}");
                self.fleet
                    .set_discovery_hint(&one.node.name, Some((Cause::NoMac, &why)));
            }
        }
    }
}
