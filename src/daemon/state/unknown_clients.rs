//! DHCP clients that are not in the inventory, and those of them that their switch port names.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::inventory::{Cluster, HardwareAddress, Node, SwitchPort};
use crate::lifecycle::UnknownClient;
use crate::services::dhcp::UnknownRequest;

/// The most clients that are kept. Past this, those that have been silent longest are forgotten.
const MOST_MACHINES: usize = 4096;

/// The unknown clients that were heard, by MAC. It is kept in memory only.
#[derive(Default)]
pub struct UnknownClients {
    seen: Mutex<HashMap<HardwareAddress, UnknownClient>>,
    /// By node, the first machine that netbooted from its port.
    to_bind: Mutex<BTreeMap<String, (SwitchPort, HardwareAddress)>>,
    wake: Notify,
}

impl UnknownClients {
    /// Waits until a client can be bound by its switch port.
    pub async fn any_to_bind(&self) {
        self.wake.notified().await;
    }

    /// Takes the clients that wait to be bound, each with its switch port.
    pub fn take_to_bind(&self) -> impl Iterator<Item = (SwitchPort, HardwareAddress)> + use<> {
        std::mem::take(&mut *self.to_bind.lock()).into_values()
    }

    /// The unknown clients whose firmware has asked to boot, the oldest first.
    pub fn netbooting(&self, cluster: &Cluster) -> Vec<UnknownClient> {
        let mut clients = self.list(cluster);
        clients.retain(|client| client.netbooted.is_some());
        clients
    }

    /// Notes a request, and returns whether its client is about to be bound. Reads memory only.
    pub fn saw(&self, cluster: &Cluster, request: UnknownRequest, now: Timestamp) -> bool {
        self.remember(&request, now);
        let Some(port) = request.switch.filter(|_| request.netbooting) else {
            return false;
        };
        let node = awaiting(cluster, &port, request.mac);
        let Some(node) = node.filter(|node| request.network.subnet.contains(&node.address)) else {
            return false;
        };
        let mut to_bind = self.to_bind.lock();
        to_bind
            .entry(node.name.clone())
            .or_insert((port, request.mac));
        self.wake.notify_one();
        true
    }

    fn remember(&self, request: &UnknownRequest, now: Timestamp) {
        let mut seen = self.seen.lock();
        if seen.len() >= MOST_MACHINES && !seen.contains_key(&request.mac) {
            // A quarter at once, so that a flood does not cost a search for each packet.
            let mut ages = Vec::from_iter(seen.values().map(|one| (one.last_seen, one.mac)));
            ages.sort_unstable();
            for (_, mac) in &ages[..MOST_MACHINES / 4] {
                seen.remove(mac);
            }
        }
        let old = seen.remove(&request.mac);
        let old = old.as_ref();
        let machine = UnknownClient {
            mac: request.mac,
            network: request.network.name.clone(),
            switch: request.switch.clone().or_else(|| old?.switch.clone()),
            vendor: request.vendor.clone().or_else(|| old?.vendor.clone()),
            uuid: request.uuid.clone().or_else(|| old?.uuid.clone()),
            first_seen: old.map_or(now, |old| old.first_seen),
            last_seen: now,
            netbooted: (old
                .filter(|old| old.is_on(now))
                .and_then(|old| old.netbooted))
            .or(request.netbooting.then_some(now)),
        };
        seen.insert(request.mac, machine);
    }

    /// The clients that are still unknown, the oldest first.
    pub fn list(&self, cluster: &Cluster) -> Vec<UnknownClient> {
        let mut seen = self.seen.lock();
        seen.retain(|mac, _| cluster.client_with_mac(*mac).is_none());
        let mut machines = Vec::from_iter(seen.values().cloned());
        drop(seen);
        machines.sort_by_key(|machine| (machine.first_seen, machine.mac));
        machines
    }
}

/// The node on `port`, if it may take `mac`. A packet only ever gives a first binding.
pub fn awaiting<'a>(
    cluster: &'a Cluster,
    port: &SwitchPort,
    mac: HardwareAddress,
) -> Option<&'a Node> {
    let is_free = mac.is_unicast() && cluster.client_with_mac(mac).is_none();
    (cluster.node_on_port(port)).filter(|node| is_free && node.macs.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::Network;

    #[test]
    fn a_flood_is_bounded_and_a_machine_that_keeps_asking_stays() {
        let (clients, cluster) = (UnknownClients::default(), Cluster::default());
        let network = &Network::default();
        let mac = |number: u16| {
            let [high, low] = number.to_be_bytes();
            HardwareAddress::Ethernet([2, 0, 0, 0, high, low])
        };
        for number in 1..20_000 {
            for mac in [mac(0), mac(number)] {
                let request = UnknownRequest {
                    mac,
                    network,
                    switch: None,
                    vendor: None,
                    uuid: None,
                    netbooting: true,
                };
                let now = Timestamp::from_second(number.into()).unwrap();
                assert!(!clients.saw(&cluster, request, now));
            }
        }
        let list = clients.list(&cluster);
        assert!(list.len() <= MOST_MACHINES);
        assert_eq!((list[0].mac, list[0].first_seen.as_second()), (mac(0), 1));
        assert_eq!(list.last().unwrap().mac, mac(19_999));
    }
}
