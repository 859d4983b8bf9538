//! The files of Fedora 12's network scripts.

use ipnet::Ipv4Net;

use super::link::{Link, line};
use crate::inventory::{BOOT_PORT, InterfaceKind};
use crate::render::config::{Configuration, File, lines};

pub fn add(config: &mut Configuration, links: &[Link]) {
    config.set("NETWORK_TOOL", "ifcfg");
    let mut aliases = Vec::new();
    for link in links {
        let device = match &link.kind {
            // These scripts read the port and the id from the name.
            InterfaceKind::Vlan { parent, vlan } => format!("{}.{vlan}", device_name(parent)),
            _ => device_name(&link.name).to_owned(),
        };
        let mut text =
            format!("DEVICE={device}\nONBOOT=yes\nBOOTPROTO=none\nNM_CONTROLLED=no\nPEERDNS=no\n");
        text += &line("HWADDR", link.mac.as_ref());
        if let Some(net) = link
            .address
            .and_then(|(address, prefix)| Ipv4Net::new(address, prefix).ok())
        {
            text += &format!("IPADDR={}\nNETMASK={}\n", net.addr(), net.netmask());
        }
        text += &line("GATEWAY", link.gateway);
        text += &line("MTU", link.mtu);
        text.extend(
            link.bond
                .iter()
                .map(|bond| format!("MASTER={bond}\nSLAVE=yes\n")),
        );
        match &link.kind {
            InterfaceKind::Ethernet => {}
            InterfaceKind::Infiniband => {
                text += "TYPE=InfiniBand\n";
                text += &line("CONNECTED_MODE", link.is_connected_mode().then_some("yes"));
            }
            InterfaceKind::Bond { mode, .. } => {
                text += &format!("BONDING_OPTS=\"mode={mode} miimon=100\"\n");
                aliases.push(format!("alias {device} bonding"));
            }
            InterfaceKind::Vlan { .. } => text += "VLAN=yes\n",
        }
        let mut file = link.file(text);
        if matches!(link.kind, InterfaceKind::Vlan { .. }) {
            // `ifup` takes the file's name, which only the node knows.
            file.if_new = file.if_changed.clone();
        }
        config.add(
            format!("/etc/sysconfig/network-scripts/ifcfg-{device}"),
            file,
        );
    }
    if !aliases.is_empty() {
        config.add(
            "/etc/modprobe.d/provision-bonds.conf",
            File::new(lines(aliases)),
        );
    }
}

fn device_name(name: &str) -> &str {
    if name == BOOT_PORT {
        "@BOOT_PORT@"
    } else {
        name
    }
}
