//! Networks: each one sound, none overlapping, and each `head` reachable.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::inventory::Network;
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;

const MAX_NETWORKS: usize = 1000;

/// Each network with the mapping that declares it.
pub struct Networks<'a> {
    pub declared: Vec<(Network, &'a Value)>,
    by_first_address: BTreeMap<Ipv4Addr, usize>,
    /// Whether none was refused. If not, an address outside all of them may belong to one that has
    /// been refused.
    pub complete: bool,
}

impl<'a> Networks<'a> {
    pub fn list(&self) -> Vec<Network> {
        self.declared
            .iter()
            .map(|(network, _)| network.clone())
            .collect()
    }

    pub fn containing(&self, address: Ipv4Addr) -> Option<&(Network, &'a Value)> {
        self.last_up_to(address)
            .filter(|(network, _)| network.subnet.contains(&address))
    }

    fn last_up_to(&self, address: Ipv4Addr) -> Option<&(Network, &'a Value)> {
        let (_, &position) = self.by_first_address.range(..=address).next_back()?;
        Some(&self.declared[position])
    }
}

/// Whether a machine can have this address: the first and last of a subnet are not for hosts.
pub fn is_host(subnet: Ipv4Net, address: Ipv4Addr) -> bool {
    subnet.network() < address && address < subnet.broadcast()
}

pub fn resolve<'a>(root: &'a Value, report: &mut Reporter) -> Networks<'a> {
    let entries = root.entries("networks");
    let mut networks = Networks {
        declared: Vec::new(),
        by_first_address: BTreeMap::new(),
        complete: false,
    };
    if let Some(excess) = entries.get(MAX_NETWORKS) {
        report.error(
            excess.span,
            format!("there are more than the limit of {MAX_NETWORKS} networks"),
            "declare only those that have nodes",
        );
        return networks;
    }
    for entry in entries {
        let Some(network) = network(entry, report) else {
            continue;
        };
        let subnet = network.subnet;
        match networks.last_up_to(subnet.broadcast()) {
            Some((other, value)) if other.subnet.broadcast() >= subnet.network() => {
                report.clash(
                    entry.value.span_of("subnet"),
                    value.span_of("subnet"),
                    format!(
                        "the networks `{}` and `{}` overlap",
                        other.name, network.name
                    ),
                    "give each address to one network",
                );
            }
            _ => {
                networks
                    .by_first_address
                    .insert(subnet.network(), networks.declared.len());
                networks.declared.push((network, &entry.value));
            }
        }
    }
    networks.complete = networks.declared.len() == entries.len()
        && !root.get("networks").is_none_or(Value::is_invalid);
    let dhcp = root
        .get("services")
        .and_then(|services| services.get("dhcp"));
    if let Some(dhcp) = dhcp.filter(|dhcp| dhcp.parsed("proxy") == Some(true)) {
        for pool in entries.iter().filter_map(|entry| entry.value.get("pool")) {
            let message = "a proxy gives out no addresses, so this pool would never be used";
            report.clash(pool.span, dhcp.span_of("proxy"), message, "remove the pool");
        }
    }
    if networks.complete {
        check_routed_heads(&networks, report);
    }
    networks
}

fn network(entry: &Entry, report: &mut Reporter) -> Option<Network> {
    let value = &entry.value;
    let written: Ipv4Net = value.parsed("subnet")?;
    let subnet = written.trunc();
    if subnet != written {
        report.error(
            value.span_of("subnet"),
            format!("{written} is an address inside a subnet, not the subnet"),
            format!("write {subnet}"),
        );
    }
    let pool = value.text("pool").and_then(|pool| {
        let (first, last) = pool.split_once('-')?;
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    let mut network = Network {
        name: entry.key.to_string(),
        subnet,
        head: value.parsed("head"),
        gateway: value.parsed("gateway"),
        relays: value.list("relays"),
        pool,
        mtu: value.parsed("mtu"),
        ntp: value.list("ntp"),
        search: value.list("search"),
    };
    if network.head.is_some() && network.local_head().is_none() && value.get("relays").is_none() {
        network.relays.extend(network.gateway);
    }
    check_addresses(&mut network, value, report);
    Some(network)
}

fn check_addresses(network: &mut Network, value: &Value, report: &mut Reporter) {
    let subnet = network.subnet;
    let hosts = || {
        let (first, last) = (
            subnet.network().to_bits() + 1,
            subnet.broadcast().to_bits() - 1,
        );
        format!(
            "hosts on {subnet} go from {} to {}",
            Ipv4Addr::from(first),
            Ipv4Addr::from(last)
        )
    };
    if let Some(pool) = network.pool.take() {
        if is_host(subnet, *pool.start()) && is_host(subnet, *pool.end()) {
            network.pool = Some(pool);
        } else {
            report.error(
                value.span_of("pool"),
                "the pool reaches outside the hosts of its subnet",
                hosts(),
            );
        }
        if value.get("head").is_none() {
            report.error(
                value.span_of("pool"),
                "a network without `head` is not served, so its pool would never be used",
                "add `head`, or remove the pool",
            );
        }
    }
    for (key, address) in [("head", network.local_head()), ("gateway", network.gateway)] {
        if let Some(address) = address.filter(|&address| !is_host(subnet, address)) {
            report.error(
                value.span_of(key),
                format!("the {key} {address} is not a host on this subnet"),
                hosts(),
            );
        }
    }
    let fixed = ["head", "gateway"]
        .into_iter()
        .filter_map(|key| value.get(key));
    for fixed in fixed.chain(value.items("relays")) {
        let in_pool = |address: &Ipv4Addr| {
            network
                .pool
                .as_ref()
                .is_some_and(|pool| pool.contains(address))
        };
        if let Some(address) = fixed.parse().filter(in_pool) {
            report.clash(
                fixed.span,
                value.span_of("pool"),
                format!("{address} is inside the pool, and would be leased to another machine"),
                "shrink or move the pool",
            );
        }
    }
}

/// Checks that a network behind a router reaches the head at its address on another network.
fn check_routed_heads(networks: &Networks, report: &mut Reporter) {
    let local: HashSet<_> = networks
        .declared
        .iter()
        .filter_map(|(network, _)| network.local_head())
        .collect();
    for (network, value) in &networks.declared {
        let Some(head) = network.head.filter(|_| network.local_head().is_none()) else {
            continue;
        };
        if !local.contains(&head) {
            report.error(value.span_of("head"), format!("the head {head} is outside {}", network.subnet), "give the head's address on this subnet or, behind a router, the `head` of another network");
        } else if value.get("gateway").is_none() {
            report.error(
                value.span_of("head"),
                format!("machines on `{}` have no route to the head", network.name),
                "add this network's `gateway`",
            );
        }
    }
}
