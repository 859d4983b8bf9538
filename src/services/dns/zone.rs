//! The names of one inventory, and who may ask for others.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::rdata::{A, NS, PTR, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::BinDecodable;
use ipnet::Ipv4Net;

use super::answer::Answer;
use super::forward::Forwarder;
use crate::inventory::Cluster;

/// The life of a record, in seconds. It is short, so that a changed inventory reaches caches soon.
pub const TTL: u32 = 60;
/// The life of a negative answer. A scheduler that asked for a node too early should not remember
/// that for long.
const NEGATIVE_TTL: u32 = 5;

/// Every name and address that we have authority for.
pub struct Zone {
    /// Every name that exists.
    names: HashMap<Wire, Entry>,
    /// The tops of the trees we have authority for: the domain, and the reverse zones.
    apexes: HashSet<Name>,
    /// The reverse names of addresses that are ours although the /24 around them is not.
    lone: HashSet<Name>,
    head: Name,
    soa: SOA,
    /// The networks we serve, each with our address there.
    served: Vec<(Ipv4Net, Ipv4Addr)>,
    forwarder: Option<Forwarder>,
}

/// A name as a packet has it, in lower case.
type Wire = Box<[u8]>;

fn wire(name: &Name) -> Wire {
    let labels = name.iter().flat_map(|label| {
        let letters = label.iter().map(u8::to_ascii_lowercase);
        [label.len() as u8].into_iter().chain(letters)
    });
    labels.chain([0]).collect()
}

/// The one record of a name.
pub enum Plain<'a> {
    Address(Ipv4Addr),
    Pointer(&'a [u8]),
}

enum Entry {
    Address(Ipv4Addr),
    /// The head, whose address depends on who asks.
    Head,
    Pointer(Wire),
    /// A name that exists only because names below it do.
    Empty,
}

impl Zone {
    /// Builds the zone. Reads `/etc/resolv.conf` if the inventory does not say where to forward.
    pub fn new(cluster: &Cluster) -> Self {
        let site = &cluster.site;
        let domain = below(&Name::root(), &site.domain).unwrap_or_else(Name::root);
        let named = |host: &str| below(&domain, host);
        let head = named(&site.head_name).unwrap_or_else(|| domain.clone());
        let contact = named("hostmaster").unwrap_or_else(|| domain.clone());
        let mut zone = Self {
            names: HashMap::new(),
            apexes: HashSet::new(),
            lone: HashSet::new(),
            // No secondary server reads the serial or the three timers after it.
            soa: SOA::new(head.clone(), contact, 1, 3600, 600, 86400, NEGATIVE_TTL),
            head: head.clone(),
            served: (site.networks.iter())
                .filter_map(|network| Some((network.subnet, network.head?)))
                .collect(),
            forwarder: Forwarder::new(cluster),
        };
        zone.apexes.insert(domain.clone());
        for network in &site.networks {
            let tops = if network.subnet.prefix_len() > 24 {
                &mut zone.lone
            } else {
                &mut zone.apexes
            };
            tops.extend(reverse_zones(network.subnet));
        }

        // Of two claims to a name or an address, the first holds.
        for node in cluster.nodes() {
            if let Some(name) = named(&node.name) {
                zone.add_host(name, node.address);
            }
        }
        for address in cluster.heads() {
            zone.add_pointer(address, head.clone());
        }
        let declared = cluster.node(&site.head_name);
        if declared.is_none_or(|node| cluster.heads().any(|head| head == node.address)) {
            zone.names.remove(&wire(&head));
            zone.add(head, Entry::Head);
        }
        for node in cluster.nodes() {
            for alias in node.aliases.iter().filter_map(|alias| named(alias)) {
                zone.add(alias, Entry::Address(node.address));
            }
            for interface in &node.interfaces {
                let name = interface.hostname.as_deref().and_then(named);
                if let Some((name, address)) = name.zip(interface.address) {
                    zone.add_host(name, address);
                }
            }
        }
        for (host, address) in managers(cluster) {
            if let Some(name) = named(&host) {
                zone.add_host(name, address);
            }
        }
        for apex in &zone.apexes {
            zone.names.entry(wire(apex)).or_insert(Entry::Empty);
        }
        zone
    }

    fn add_host(&mut self, name: Name, address: Ipv4Addr) {
        // A pointer to another machine's name would not resolve back.
        if self.add(name.clone(), Entry::Address(address)) {
            self.add_pointer(address, name);
        }
    }

    fn add_pointer(&mut self, address: Ipv4Addr, target: Name) {
        let name = Name::from(address);
        if self.apex_of(&name).is_none() {
            self.lone.insert(name.clone());
        }
        self.add(name, Entry::Pointer(wire(&target)));
    }

    /// Gives a name its record, unless it has one. Returns whether it was free.
    fn add(&mut self, mut name: Name, entry: Entry) -> bool {
        match self.names.entry(wire(&name)).or_insert(Entry::Empty) {
            free @ Entry::Empty => *free = entry,
            _ => return false,
        }
        while !self.is_top(&name) {
            name = name.base_name();
            self.names.entry(wire(&name)).or_insert(Entry::Empty);
        }
        true
    }

    fn is_top(&self, name: &Name) -> bool {
        name.is_root() || self.apexes.contains(name) || self.lone.contains(name)
    }

    /// Where the SOA for one of our names is.
    fn apex_of(&self, name: &Name) -> Option<Name> {
        let mut name = name.clone();
        while !self.is_top(&name) {
            name = name.base_name();
        }
        if self.lone.contains(&name) {
            return Some(name.base_name());
        }
        self.apexes.contains(&name).then_some(name)
    }

    /// Our answer for a name, or `None` if it is not ours. `local` is the address that was asked.
    pub(super) fn answer(
        &self,
        name: &Name,
        kind: RecordType,
        client: Ipv4Addr,
        local: Ipv4Addr,
    ) -> Option<Answer> {
        let key = wire(name);
        let (entry, plain) = (self.names.get(&key), self.plain(&key, client, local));
        let mut data = Vec::from_iter(plain.and_then(|plain| match plain {
            Plain::Address(address) => Some(RData::A(A(address))),
            Plain::Pointer(target) => Some(RData::PTR(PTR(Name::from_bytes(target).ok()?))),
        }));
        if self.apexes.contains(name) {
            data.push(RData::SOA(self.soa.clone()));
            data.push(RData::NS(NS(self.head.clone())));
        }
        let records: Vec<_> = (data.into_iter())
            .filter(|data| kind == RecordType::ANY || kind == data.record_type())
            .map(|data| Record::from_rdata(name.clone(), TTL, data))
            .collect();
        let mut soa = None;
        if records.is_empty() {
            let (apex, data) = (self.apex_of(name)?, RData::SOA(self.soa.clone()));
            soa = Some(Record::from_rdata(apex, NEGATIVE_TTL, data));
        }
        Some(Answer {
            code: entry.map_or(ResponseCode::NXDomain, |_| ResponseCode::NoError),
            authoritative: true,
            records,
            soa,
        })
    }

    pub(super) fn plain(
        &self,
        name: &[u8],
        client: Ipv4Addr,
        local: Ipv4Addr,
    ) -> Option<Plain<'_>> {
        match self.names.get(name)? {
            Entry::Address(address) => Some(Plain::Address(*address)),
            Entry::Head => Some(Plain::Address(self.head_for(client).unwrap_or(local))),
            Entry::Pointer(target) => Some(Plain::Pointer(target)),
            Entry::Empty => None,
        }
    }

    /// The forwarder, if there is one and this client may use it.
    pub(super) fn forwarder_for(&self, client: Ipv4Addr) -> Option<&Forwarder> {
        let allowed = client.is_loopback() || self.head_for(client).is_some();
        self.forwarder.as_ref().filter(|_| allowed)
    }

    fn head_for(&self, client: Ipv4Addr) -> Option<Ipv4Addr> {
        let mut served = self.served.iter();
        served.find_map(|(subnet, head)| subnet.contains(&client).then_some(*head))
    }
}

fn below(parent: &Name, host: &str) -> Option<Name> {
    let host = host.to_ascii_lowercase();
    let name = Name::from_labels(host.split('.').map(str::as_bytes).chain(parent.iter()));
    name.inspect_err(|error| tracing::warn!("{host:?} is left out of DNS: {error}"))
        .ok()
}

/// The reverse zones of a subnet. They end at whole octets: a /22 is four zones, and a /26 is 64
/// single names.
fn reverse_zones(subnet: Ipv4Net) -> impl Iterator<Item = Name> {
    let octets = subnet.prefix_len().div_ceil(8);
    let labels = usize::from(octets) + ["in-addr", "arpa"].len();
    let zones = subnet.trunc().subnets(octets * 8).into_iter().flatten();
    zones.map(move |zone| Name::from(zone.network()).trim_to(labels))
}

fn managers(cluster: &Cluster) -> Vec<(String, Ipv4Addr)> {
    let mut managers = Vec::new();
    for chassis in &cluster.site.chassis {
        if let Some(manager) = &chassis.manager {
            managers.push((format!("{}-mm", chassis.name), manager.address));
        }
    }
    let of_chassis: HashSet<_> = managers.iter().map(|&(_, address)| address).collect();
    for node in cluster.nodes() {
        if let Some(manager) = &node.manager
            && !(node.chassis.is_some() && of_chassis.contains(&manager.address))
        {
            managers.push((format!("{}-bmc", node.name), manager.address));
        }
    }
    managers
}
