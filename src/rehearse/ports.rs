//! The emulated machines' network ports, and the switches that they are plugged into.

use anyhow::{Context, Result};

use super::program::{program, run};
use crate::inventory::{BOOT_PORT, HardwareAddress, Interface, InterfaceKind, Network, Node};

/// Keeps the node's Ethernet ports, bonds and VLANs. A machine's ports have other names than the
/// real ones, so each is found by a MAC. `number` tells this node from the others.
pub fn substitute(node: &mut Node, number: u8, mut note: impl FnMut(String)) {
    node.interfaces.retain(|it| {
        let is_infiniband = it.kind == InterfaceKind::Infiniband;
        if is_infiniband {
            note(format!("no `{}`, as InfiniBand is not emulated", it.name));
        }
        !is_infiniband
    });
    let named = node.interfaces.iter().flat_map(|it| match &it.kind {
        InterfaceKind::Bond { ports, .. } => ports.clone(),
        InterfaceKind::Vlan { parent, .. } => vec![parent.clone()],
        _ => Vec::new(),
    });
    for name in Vec::from_iter(named) {
        if name != BOOT_PORT && node.interfaces.iter().all(|it| it.name != name) {
            node.interfaces.push(Interface {
                name,
                kind: InterfaceKind::Ethernet,
                address: None,
                hostname: None,
                mac: None,
                mtu: None,
            });
        }
    }
    let ports = node.interfaces.iter_mut();
    for (port, count) in ports
        .filter(|it| it.kind == InterfaceKind::Ethernet)
        .zip(0..)
    {
        port.mac = Some(HardwareAddress::Ethernet([
            0x52, 0x54, 0, 0xfd, count, number,
        ]));
        note(format!(
            "a virtio NIC with another name and MAC for `{}`, on the boot network's switch",
            port.name
        ));
    }
}

/// The MAC of each of the machine's NICs, with the boot port's first.
pub fn macs(node: &Node) -> impl Iterator<Item = HardwareAddress> {
    let further = node.interfaces.iter().filter_map(|it| it.mac);
    node.macs.iter().copied().chain(further)
}

/// The switch's port for one NIC of one machine.
pub fn tap(machine: usize, nic: usize) -> String {
    format!("tap{machine}-{nic}")
}

fn ip(arguments: &str) -> Result<()> {
    run(program("ip").args(arguments.split(' '))).map(drop)
}

/// Makes a bridge for each network that nodes boot on, with a port for each of their NICs.
pub fn wire(networks: &[&Network], nodes: &[Node]) -> Result<()> {
    ip("link set lo up")?;
    for (number, network) in networks.iter().enumerate() {
        let (bridge, mtu) = (format!("net{number}"), network.mtu.unwrap_or(1500));
        let head = network.head.context("the network has no `head`")?;
        let prefix = network.subnet.prefix_len();
        // Left to itself, a bridge changes its MAC as ports come and go.
        let mac = format!("02:00:00:fe:fe:{number:02x}");
        ip(&format!("link add {bridge} address {mac} up type bridge"))?;
        ip(&format!("address add {head}/{prefix} brd + dev {bridge}"))?;
        let machines = nodes.iter().enumerate();
        for (machine, node) in machines.filter(|(_, it)| network.subnet.contains(&it.address)) {
            for tap in (0..macs(node).count()).map(|nic| tap(machine, nic)) {
                ip(&format!("tuntap add {tap} mode tap"))?;
                ip(&format!("link set {tap} mtu {mtu} master {bridge} up"))?;
            }
        }
    }
    Ok(())
}
