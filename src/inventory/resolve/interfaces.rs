//! A node's further network interfaces. They are inherited like settings, and hold formulas.

use std::collections::{HashMap, HashSet};

use super::claims::{Claim, Claims};
use super::formula::Variables;
use super::values::entries;
use crate::inventory::format::scalars::{ADDRESS, HOST, MAC};
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{BOOT_PORT, ETHERNET_MTU, Interface, InterfaceKind, Node, PortType};

const MAX_INTERFACES: usize = 64;

pub fn resolve(
    declared: &Value,
    node: &Node,
    boot_mtu: Option<u16>,
    variables: &Variables,
    claims: &mut Claims,
    report: &mut Reporter,
) -> Vec<Interface> {
    let entries = Vec::from_iter(entries(declared));
    if let Some(excess) = entries.get(MAX_INTERFACES) {
        let message = format!("a node can have {MAX_INTERFACES} interfaces");
        report.error(excess.span, message, "remove some");
        return Vec::new();
    }
    let read = |entry: &&Entry| interface(entry, node, variables, claims, report);
    let interfaces = Vec::from_iter(entries.iter().map(read));
    let mut bonds = HashMap::new();
    for port in interfaces.iter().flat_map(ports) {
        *bonds.entry(port.as_str()).or_default() += 1;
    }
    let mut vlans = HashSet::new();
    for (entry, interface) in entries.iter().zip(&interfaces) {
        let twice = match &interface.kind {
            InterfaceKind::Vlan { parent, vlan } => !vlans.insert((parent, vlan)),
            _ => false,
        };
        let repeated = twice.then_some(("is the same VLAN as another", "remove one"));
        let too_large = exceeds_parent(interface, &interfaces, boot_mtu).then_some((
            "has a larger MTU than what it is on",
            "raise the `mtu` of its parent's network, or lower its own",
        ));
        let misfit = misfit(interface, &interfaces, &bonds);
        if let Some((fault, fix)) = repeated.or(misfit).or(too_large) {
            let message = format!("the interface `{}` {fault}", interface.name);
            report.error(entry.span, message, fix);
        } else if let Some((fault, fix)) = misread(interface, &interfaces)
            .or_else(|| unused(entry, interface, &interfaces, boot_mtu))
        {
            let message = format!("the interface `{}` {fault}", interface.name);
            report.refusal(entry.span, message, fix);
        }
    }
    interfaces
}

/// A key of its own that would be ignored, and the fix.
fn unused(
    entry: &Entry,
    interface: &Interface,
    all: &[Interface],
    boot_mtu: Option<u16>,
) -> Option<(&'static str, &'static str)> {
    let has = |key| entry.value.get(key).is_some();
    if has("hostname") && !has("address") {
        return Some((
            "has a `hostname` and no address",
            "add its `address`, or remove the name",
        ));
    }
    let bond = all
        .iter()
        .find(|one| ports(one).contains(&interface.name))?;
    let boot_mtu = boot_mtu.filter(|_| ports(bond).iter().any(|port| port == BOOT_PORT));
    let taken = bond.mtu.or(boot_mtu).unwrap_or(ETHERNET_MTU);
    (interface.mtu? != taken).then_some((
        "takes the MTU of its bond, and not its own",
        "give the `mtu` to the bond",
    ))
}

fn is_named_infiniband(name: &str) -> bool {
    name.starts_with("ib")
}

/// A name that stands for a device which would be set up as something else, and the fix.
fn misread(interface: &Interface, all: &[Interface]) -> Option<(&'static str, &'static str)> {
    let is_infiniband =
        |name: &String| is_named_infiniband(name) && all.iter().all(|other| other.name != *name);
    let suffix = interface.name.rsplit_once('.').map(|(_, suffix)| suffix);
    let is_child = suffix.is_some_and(|suffix| u16::from_str_radix(suffix, 16).is_ok());
    Some(match &interface.kind {
        InterfaceKind::Bond { ports, .. } if ports.iter().any(is_infiniband) => (
            "has an InfiniBand port, and only Ethernet can be bonded",
            "give each InfiniBand port an address of its own; if the port is Ethernet, list it with `type: ethernet`",
        ),
        InterfaceKind::Vlan { parent, .. } if is_infiniband(parent) => (
            "is on an InfiniBand port, which has no VLANs",
            "give it another `parent`; if the port is Ethernet, list it with `type: ethernet`",
        ),
        InterfaceKind::Infiniband if is_child => (
            "names an InfiniBand partition, and no partition key is set up",
            "give the address to the port itself, or make the partition with `files`",
        ),
        InterfaceKind::Ethernet if is_child && interface.mac.is_none() => (
            "is named like a VLAN, and would be taken for a port",
            "add `vlan` and `parent`",
        ),
        _ => return None,
    })
}

fn ports(interface: &Interface) -> &[String] {
    match &interface.kind {
        InterfaceKind::Bond { ports, .. } => ports,
        _ => &[],
    }
}

/// Whether a VLAN's MTU is larger than its parent's. A parent with no address and no MTU of its own
/// takes its VLANs' largest.
fn exceeds_parent(interface: &Interface, all: &[Interface], boot_mtu: Option<u16>) -> bool {
    let InterfaceKind::Vlan { parent, .. } = &interface.kind else {
        return false;
    };
    let boot_bond = all
        .iter()
        .find(|one| ports(one).iter().any(|port| port == BOOT_PORT));
    let limit = match all.iter().find(|one| one.name == *parent) {
        _ if parent == BOOT_PORT || boot_bond.is_some_and(|bond| bond.name == *parent) => {
            boot_bond.and_then(|bond| bond.mtu).or(boot_mtu)
        }
        Some(parent) if parent.address.is_some() || parent.mtu.is_some() => parent.mtu,
        _ => return false,
    };
    interface.mtu > limit.or(Some(ETHERNET_MTU))
}

/// Why it cannot work beside the others, and the fix. `bonds` counts those that each port is in.
fn misfit(
    interface: &Interface,
    all: &[Interface],
    bonds: &HashMap<&str, usize>,
) -> Option<(&'static str, &'static str)> {
    let named = |name: &str| all.iter().find(|other| other.name == name);
    let kind_of = |name: &str| named(name).map_or(&InterfaceKind::Ethernet, |other| &other.kind);
    let ports = ports(interface);
    let has_address = interface.address.is_some();
    Some(match &interface.kind {
        _ if interface.name == BOOT_PORT => (
            "is the port that the node boots from, which its `address` and network set up",
            "name it only in `ports` and `parent`",
        ),
        _ if has_address && bonds.contains_key(&*interface.name) => (
            "is a port of a bond, and has an address",
            "give the address to the bond",
        ),
        _ if has_address && ports.iter().any(|port| port == BOOT_PORT) => (
            "takes over the node's own address from `boot`",
            "remove its `address`",
        ),
        _ if ports.iter().any(|port| bonds[port.as_str()] > 1) => (
            "has a port that is listed twice",
            "put each port in one bond, once",
        ),
        _ if (ports.iter()).any(|port| *kind_of(port) != InterfaceKind::Ethernet) => (
            "has a port that is not Ethernet",
            "bond only Ethernet ports",
        ),
        InterfaceKind::Vlan { parent, .. } => match kind_of(parent) {
            _ if parent != BOOT_PORT && bonds.contains_key(parent.as_str()) => {
                ("is on a port of a bond", "make the bond its `parent`")
            }
            InterfaceKind::Infiniband | InterfaceKind::Vlan { .. } => (
                "is on neither an Ethernet port nor a bond",
                "give it another `parent`",
            ),
            _ => return None,
        },
        _ => return None,
    })
}

fn interface(
    entry: &Entry,
    node: &Node,
    variables: &Variables,
    claims: &mut Claims,
    report: &mut Reporter,
) -> Interface {
    let (name, value) = (&*entry.key, &entry.value);
    let subject = format!("{name} of node {}", node.name);
    let claim = |span| Claim(subject.as_str().into(), span);
    let mut interface = Interface {
        name: name.into(),
        kind: kind(entry, report),
        address: None,
        hostname: None,
        mac: None,
        mtu: value.parsed("mtu"),
    };
    if let Some(formula) = value.get("mac") {
        interface.mac = variables.apply(formula, &MAC, &subject, report);
        // It may also be one that the node can boot from.
        if let Some(mac) = interface.mac.filter(|mac| !node.macs.contains(mac)) {
            claims.mac(mac, claim(formula.span), report);
        }
    }
    let formula = value.as_text().map(|_| value).or(value.get("address"));
    let Some(formula) = formula else {
        return interface;
    };
    interface.address = variables.apply(formula, &ADDRESS, &subject, report);
    if let Some(address) = interface.address {
        let role = node.settings.role;
        let network = claims.node_address(address, role, claim(formula.span), report);
        if let Some(network) = network.filter(|network| network.subnet.contains(&node.address)) {
            report.error(
                formula.span,
                format!("{subject} is on `{}`, like the port that it boots from, so the head would not know its requests", network.name),
                "give it a network of its own, or bond the two with `ports: [boot, …]`",
            );
        }
        interface.mtu = interface.mtu.or(network.and_then(|network| network.mtu));
    }
    interface.hostname = match value.get("hostname") {
        Some(formula) => variables.apply(formula, &HOST, &subject, report),
        None => {
            let usual = format!("{}-{}", node.name, name.replace(['.', '_'], "-"));
            let hostname = (HOST.read)(&usual);
            if hostname.is_none() {
                let message =
                    format!("{subject} would be `{usual}` in DNS, which is not a host name");
                report.error(entry.span, message, "give it a `hostname`");
            }
            hostname
        }
    };
    if let Some(hostname) = &interface.hostname {
        claims.name(hostname, claim(value.span_of("hostname")), report);
    }
    interface
}

fn kind(entry: &Entry, report: &mut Reporter) -> InterfaceKind {
    let value = &entry.value;
    let ports: Vec<String> = value.list("ports");
    let by_name = if is_named_infiniband(&entry.key) {
        PortType::Infiniband
    } else {
        PortType::Ethernet
    };
    let (kind, what, foreign) = if !ports.is_empty() {
        let mode = value.text("mode").unwrap_or("active-backup").into();
        let kind = InterfaceKind::Bond { ports, mode };
        (kind, "a bond", "type mac vlan parent")
    } else if let Some(vlan) = value.parsed("vlan") {
        let parent = value.text("parent").unwrap_or(BOOT_PORT).into();
        let kind = InterfaceKind::Vlan { parent, vlan };
        (kind, "a VLAN", "type mac mode")
    } else {
        match value.parsed("type").unwrap_or(by_name) {
            PortType::Infiniband => (
                InterfaceKind::Infiniband,
                "an InfiniBand port",
                "mac mode parent",
            ),
            PortType::Ethernet => (InterfaceKind::Ethernet, "an Ethernet port", "mode parent"),
        }
    };
    if value.as_map().iter().all(|key| !key.value.is_invalid()) {
        for key in foreign.split(' ').filter(|key| value.get(key).is_some()) {
            report.error(
                value.span_of(key),
                format!("`{}` is {what}, on which `{key}` has no effect", entry.key),
                "remove it; `ports` makes a bond, and `vlan` a VLAN",
            );
        }
    }
    kind
}
