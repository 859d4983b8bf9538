//! Machines that ask for an address and are not in the inventory: a list, and binding by switch
//! port.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Rebinding;
use crate::api::UnknownMachine;
use crate::daemon::Daemon;
use crate::inventory::{Anchor, Binding, Cluster, HardwareAddress, Node, SwitchPort};
use crate::lifecycle::Cause;
use crate::services::dhcp::Stranger;

/// Past this, the machines that have been silent longest are forgotten.
const MOST_MACHINES: usize = 4096;
/// Between two rounds of binding, so that a rack that is powered on at once costs few.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Strangers {
    seen: Mutex<HashMap<HardwareAddress, UnknownMachine>>,
    /// By node, the first machine that netbooted from its port.
    to_bind: Mutex<BTreeMap<String, (SwitchPort, HardwareAddress)>>,
    wake: Notify,
}

impl Strangers {
    /// Returns whether it is about to be bound. Reads memory only.
    pub fn saw(&self, cluster: &Cluster, stranger: Stranger, now: Timestamp) -> bool {
        self.remember(&stranger, now);
        let Some(port) = stranger.switch.filter(|_| stranger.netbooting) else {
            return false;
        };
        let node = awaiting(cluster, &port, stranger.mac);
        let Some(node) = node.filter(|node| stranger.network.subnet.contains(&node.address)) else {
            return false;
        };
        let mut to_bind = self.to_bind.lock();
        to_bind
            .entry(node.name.clone())
            .or_insert((port, stranger.mac));
        self.wake.notify_one();
        true
    }

    fn remember(&self, stranger: &Stranger, now: Timestamp) {
        let mut seen = self.seen.lock();
        if seen.len() >= MOST_MACHINES && !seen.contains_key(&stranger.mac) {
            // A quarter at once, so that a flood does not cost a search for each packet.
            let mut ages = Vec::from_iter(seen.values().map(|one| (one.last_seen, one.mac)));
            ages.sort_unstable();
            for (_, mac) in &ages[..MOST_MACHINES / 4] {
                seen.remove(mac);
            }
        }
        let old = seen.remove(&stranger.mac);
        let old = old.as_ref();
        let machine = UnknownMachine {
            mac: stranger.mac,
            network: stranger.network.name.clone(),
            switch: stranger.switch.clone().or_else(|| old?.switch.clone()),
            vendor: stranger.vendor.clone().or_else(|| old?.vendor.clone()),
            uuid: stranger.uuid.clone().or_else(|| old?.uuid.clone()),
            first_seen: old.map_or(now, |old| old.first_seen),
            last_seen: now,
            netbooted: (old
                .filter(|old| old.is_on(now))
                .and_then(|old| old.netbooted))
            .or(stranger.netbooting.then_some(now)),
        };
        seen.insert(stranger.mac, machine);
    }

    /// Those that are still unknown, the oldest first.
    pub fn list(&self, cluster: &Cluster) -> Vec<UnknownMachine> {
        let mut seen = self.seen.lock();
        seen.retain(|mac, _| cluster.client_with_mac(*mac).is_none());
        let mut machines = Vec::from_iter(seen.values().cloned());
        drop(seen);
        machines.sort_by_key(|machine| (machine.first_seen, machine.mac));
        machines
    }
}

/// A packet never changes a binding: it only gives a first one.
fn awaiting<'a>(cluster: &'a Cluster, port: &SwitchPort, mac: HardwareAddress) -> Option<&'a Node> {
    let is_free = mac.is_unicast() && cluster.client_with_mac(mac).is_none();
    (cluster.node_on_port(port)).filter(|node| is_free && node.macs.is_empty())
}

impl Daemon {
    /// A machine gets no answer until its binding is on disk, and its firmware asks again.
    pub(in crate::daemon) async fn bind_by_switch_port(self: Arc<Self>) {
        loop {
            self.strangers.wake.notified().await;
            self.bind_waiting().await;
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn bind_waiting(&self) {
        let _one_at_a_time = self.listeners.lock().await;
        let view = self.fleet.view();
        let waiting = std::mem::take(&mut *self.strangers.to_bind.lock());
        let (mut rebindings, mut macs) = (Vec::new(), HashSet::new());
        for (port, mac) in waiting.into_values() {
            if let Some(node) = awaiting(&view.cluster, &port, mac).filter(|_| macs.insert(mac)) {
                let binding = Binding {
                    macs: vec![mac],
                    serial: None,
                };
                let to = Some((Anchor::switch_port(&port), binding));
                rebindings.push(Rebinding { node, to });
            }
        }
        if let Err(error) = self.rebind(&view, &rebindings).await {
            for one in &rebindings {
                let why = format!("{error:#}");
                self.set_discovery_hint(&one.node.name, Some((Cause::NoMac, &why)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::Network;

    #[test]
    fn a_flood_is_bounded_and_a_machine_that_keeps_asking_stays() {
        let (strangers, cluster) = (Strangers::default(), Cluster::default());
        let network = &Network::default();
        let mac = |number: u16| {
            let [high, low] = number.to_be_bytes();
            HardwareAddress::Ethernet([2, 0, 0, 0, high, low])
        };
        for number in 1..20_000 {
            for mac in [mac(0), mac(number)] {
                let stranger = Stranger {
                    mac,
                    network,
                    switch: None,
                    vendor: None,
                    uuid: None,
                    netbooting: true,
                };
                let now = Timestamp::from_second(number.into()).unwrap();
                assert!(!strangers.saw(&cluster, stranger, now));
            }
        }
        let list = strangers.list(&cluster);
        assert!(list.len() <= MOST_MACHINES);
        assert_eq!((list[0].mac, list[0].first_seen.as_second()), (mac(0), 1));
        assert_eq!(list.last().unwrap().mac, mac(19_999));
    }
}
