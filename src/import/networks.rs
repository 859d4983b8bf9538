//! Puts every address in a network.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::options::ImportOptions;
use super::parsed::{Parsed, Subnet};
use crate::inventory::{Network, is_host, scalars};

/// The networks of the new inventory, in order, and without overlaps.
pub struct SettledNetworks(pub Vec<Network>);

impl SettledNetworks {
    /// Chooses the networks: only those that have one of `addresses`, or the head.
    pub fn new(addresses: &[Ipv4Addr], options: &ImportOptions, parsed: &mut Parsed) -> Self {
        let addresses = Vec::from_iter(addresses.iter().copied().chain(options.head));
        let mut subnets = BTreeMap::<Ipv4Net, Subnet>::new();
        let told = options.subnets.iter().map(|subnet| {
            let known = parsed.subnets.get(&subnet.trunc());
            (subnet.trunc(), known.cloned().unwrap_or_default())
        });
        // A subnet sorts before those inside it, so the widest wins.
        for (subnet, details) in Vec::from_iter(told)
            .into_iter()
            .chain(parsed.subnets.clone())
        {
            match overlapping(&subnets, subnet) {
                Some(other) if other != subnet => parsed
                    .notes
                    .push(format!("{subnet} overlaps {other}, which is used")),
                _ => drop(subnets.insert(subnet, details)),
            }
        }
        let mut homeless = BTreeMap::<u8, Vec<Ipv4Addr>>::new();
        for &address in &addresses {
            if overlapping(&subnets, address.into()).is_none() {
                homeless
                    .entry(address.octets()[0])
                    .or_default()
                    .push(address);
            }
        }
        for subnet in homeless
            .values()
            .filter_map(|addresses| narrowest(addresses))
        {
            if overlapping(&subnets, subnet).is_none() {
                parsed.notes.push(format!(
                    "no netmask is given, so {subnet} is a guess; --subnet sets it"
                ));
                subnets.insert(subnet, Subnet::default());
            }
        }
        let homes = addresses
            .iter()
            .filter_map(|&address| overlapping(&subnets, address.into()));
        let used = HashSet::<Ipv4Net>::from_iter(homes);
        let gateways = gateways(&subnets, &used, options, parsed);
        subnets.retain(|subnet, _| used.contains(subnet));

        let (alone, mut names) = (subnets.len() == 1, HashSet::new());
        let networks = subnets.into_iter().map(|(subnet, details)| {
            let chosen = details.name.and_then(|name| (scalars::NAME.read)(&name));
            let gateway = gateways.get(&subnet).copied();
            Network {
                name: match chosen.filter(|name| names.insert(name.to_lowercase())) {
                    Some(name) => name,
                    None if alone => "mgmt".to_owned(),
                    None => format!("net-{}", subnet.network()),
                },
                subnet,
                head: (options.head).filter(|head| subnet.contains(head) || gateway.is_some()),
                gateway,
                mtu: details.mtu,
                ..Network::default()
            }
        });
        Self(networks.collect())
    }

    pub fn of(&self, address: Ipv4Addr) -> Option<&Network> {
        let after = (self.0).partition_point(|network| network.subnet.network() <= address);
        (self.0[..after].last()).filter(|network| is_host(network.subnet, address))
    }
}

/// Of each subnet that is `used`, the first that the files name.
fn gateways(
    subnets: &BTreeMap<Ipv4Net, Subnet>,
    used: &HashSet<Ipv4Net>,
    options: &ImportOptions,
    parsed: &mut Parsed,
) -> BTreeMap<Ipv4Net, Ipv4Addr> {
    let mut named = std::mem::take(&mut parsed.gateways);
    let routed = (parsed.subnets.iter()).filter(|(_, details)| details.routed_by_head);
    for subnet in Vec::from_iter(routed.map(|(subnet, _)| *subnet)) {
        match options.head.filter(|head| subnet.contains(head)) {
            Some(head) => named.push(head),
            None if used.iter().any(|one| one.contains(&subnet) || subnet.contains(one)) => parsed.note(format!(
                "the gateway of {subnet} is the old head, and --head is not there; add `gateway`"
            )),
            None => {}
        }
    }
    let (mut gateways, mut seen) = (BTreeMap::new(), HashSet::new());
    for gateway in named.into_iter().filter(|&gateway| seen.insert(gateway)) {
        let why = match overlapping(subnets, gateway.into()) {
            Some(subnet) if !used.contains(&subnet) => continue,
            Some(subnet) if is_host(subnet, gateway) => {
                match *gateways.entry(subnet).or_insert(gateway) {
                    first if first == gateway => continue,
                    first => format!("{subnet} has {first}"),
                }
            }
            _ => "it is no host of a subnet; name its subnet with --subnet".to_owned(),
        };
        parsed.lose(
            &format!("the gateway {gateway}"),
            format!("left out, because {why}"),
        );
    }
    gateways
}

fn overlapping(subnets: &BTreeMap<Ipv4Net, Subnet>, other: Ipv4Net) -> Option<Ipv4Net> {
    let (&last, _) = subnets
        .range(..=Ipv4Net::from(other.broadcast()))
        .next_back()?;
    (last.broadcast() >= other.network()).then_some(last)
}

/// The smallest subnet of the usual sizes in which they are all hosts.
fn narrowest(addresses: &[Ipv4Addr]) -> Option<Ipv4Net> {
    let subnets = (8..=24)
        .rev()
        .filter_map(|prefix| Ipv4Net::new(*addresses.first()?, prefix).ok());
    (subnets.map(|subnet| subnet.trunc()))
        .find(|&subnet| addresses.iter().all(|&address| is_host(subnet, address)))
}
