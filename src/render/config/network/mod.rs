//! A node's interfaces, for whichever tool its system sets them up with.
//!
//! A new interface comes up at once. A change to one that is there waits for a reboot, because
//! jobs and the way to the head may depend on it.

mod ifcfg;
mod link;
mod manager;
mod networkd;

use link::{BOOT_INFINIBAND, Link};

use super::{Configuration, Source};
use crate::inventory::{
    BOOT_PORT, ETHERNET_MTU, HardwareAddress, Installer, Interface, InterfaceKind, NetworkTool,
};

pub fn add(config: &mut Configuration, source: &Source) {
    let links = links(source);
    let is_port =
        |link: &&Link| matches!(link.kind, InterfaceKind::Ethernet) && link.name != BOOT_PORT;
    let others = links.iter().filter(is_port);
    let others = others.map(|link| link.mac.as_deref().unwrap_or(&link.name));
    config.set("OTHER_PORTS", Vec::from_iter(others).join(" "));
    let system = source.cluster.system_of(source.node);
    if system.is_some_and(|system| matches!(system.installer, Installer::Image(_))) {
        // Its builds may differ, so the node takes the files of the tool that it runs.
        add_only_with(config, "networkd", |own| networkd::add(own, &links));
        add_only_with(config, "manager", |own| manager::add(own, &links));
        return config.set("NETWORK_TOOL", "either");
    }
    match source.family.network {
        NetworkTool::Networkd => networkd::add(config, &links),
        NetworkTool::NetworkManager => manager::add(config, &links),
        NetworkTool::Ifcfg => ifcfg::add(config, &links),
    }
}

fn add_only_with(
    config: &mut Configuration,
    tool: &'static str,
    add: impl FnOnce(&mut Configuration),
) {
    let before = std::mem::take(&mut config.files);
    add(config);
    for (path, mut file) in std::mem::replace(&mut config.files, before) {
        file.only_with.push(tool);
        config.files.insert(path, file);
    }
}

/// Makes the boot port an InfiniBand one if its `mac` says so. If it has both kinds, the node takes
/// the files for the port that it was installed through.
fn add_infiniband_boot_port(links: &mut Vec<Link>, source: &Source) {
    let is_guid = |mac: &HardwareAddress| matches!(mac, HardwareAddress::Infiniband(_));
    let (macs, boot) = (&source.node.macs, &mut links[0]);
    let is_plain = boot.bond.is_none() && boot.vlans.is_empty();
    if !macs.iter().any(is_guid) || !is_plain || source.family.network == NetworkTool::Ifcfg {
        return;
    }
    let infiniband = Link {
        name: BOOT_INFINIBAND.into(),
        kind: InterfaceKind::Infiniband,
        only_with: Some("infiniband"),
        ..boot.clone()
    };
    boot.only_with = Some("ethernet");
    links.push(infiniband);
}

/// The node's links, with the boot port first, and any port that `ports` or `parent` only names.
fn links(source: &Source) -> Vec<Link> {
    let prefixed = |address| {
        Some((
            address,
            source.cluster.network_of(address)?.subnet.prefix_len(),
        ))
    };
    let network = &source.variables.network;
    let boot = Link {
        mac: Some("@BOOT_MAC@".into()),
        address: prefixed(source.node.address),
        gateway: network.gateway,
        mtu: network.mtu,
        vital: true,
        ..Link::port(BOOT_PORT)
    };
    let declared = |interface: &Interface| Link {
        kind: interface.kind.clone(),
        mac: interface.mac.map(|mac| mac.to_string()),
        address: interface.address.and_then(prefixed),
        mtu: interface.mtu,
        ..Link::port(&interface.name)
    };
    let interfaces = &source.node.interfaces;
    let mut links = Vec::from_iter([boot].into_iter().chain(interfaces.iter().map(declared)));
    for interface in interfaces {
        if let InterfaceKind::Bond { ports, .. } = &interface.kind {
            let bond = position(&mut links, &interface.name);
            for port in ports {
                let port = position(&mut links, port);
                links[port].bond = Some(interface.name.clone());
                if port == 0 {
                    links[bond].address = links[0].address.take();
                    links[bond].gateway = links[0].gateway.take();
                    links[bond].mtu = links[bond].mtu.or(links[0].mtu);
                    links[bond].vital = true;
                }
            }
        }
    }
    for interface in interfaces {
        if let InterfaceKind::Vlan { parent, vlan } = &interface.kind {
            let parent = links[0]
                .bond
                .as_ref()
                .filter(|_| parent == BOOT_PORT)
                .unwrap_or(parent)
                .clone();
            let (own, below) = (
                position(&mut links, &interface.name),
                position(&mut links, &parent),
            );
            links[below].vlans.push(interface.name.clone());
            // A VLAN cannot carry more than what it is on.
            let jumbo = interface.mtu.filter(|&mtu| mtu > ETHERNET_MTU);
            links[below].mtu = links[below].mtu.max(jumbo);
            links[own].kind = InterfaceKind::Vlan {
                parent,
                vlan: *vlan,
            };
        }
    }
    for port in 0..links.len() {
        if let Some(bond) = links[port].bond.clone() {
            let bond = position(&mut links, &bond);
            (links[port].mtu, links[port].vital) = (links[bond].mtu, links[bond].vital);
        }
    }
    add_infiniband_boot_port(&mut links, source);
    links
}

/// The position of the link of that name. If there is none, a plain port is added.
fn position(links: &mut Vec<Link>, name: &str) -> usize {
    let found = links.iter().position(|link| link.name == name);
    found.unwrap_or_else(|| {
        links.push(Link::port(name));
        links.len() - 1
    })
}
