//! systemd-networkd's files.

use super::link::{Link, cidr, line};
use crate::inventory::{BOOT_PORT, InterfaceKind};
use crate::render::config::{Action, Configuration, File, lines};

pub fn add(config: &mut Configuration, links: &[Link]) {
    config.set("NETWORK_TOOL", "networkd");
    for link in links {
        let name = &link.name;
        // The first file that matches a port wins, and netplan's start with 10.
        let order = if name == BOOT_PORT { "04" } else { "05" };
        let stem = format!("/etc/systemd/network/{order}-provision-{name}");
        config.add(format!("{stem}.network"), link.file(network(link)));
        if link.is_connected_mode() {
            config.add(
                format!("/etc/udev/rules.d/90-provision-{name}.rules"),
                connected_mode(name),
            );
        }
        let (kind, section) = match &link.kind {
            InterfaceKind::Bond { mode, .. } => {
                let mac = line("MACAddress", link.holds_boot_port().then_some("@BOOT_MAC@"));
                (
                    "bond",
                    format!("{mac}\n[Bond]\nMode={mode}\nMIIMonitorSec=100ms\n"),
                )
            }
            InterfaceKind::Vlan { vlan, .. } => ("vlan", format!("\n[VLAN]\nId={vlan}\n")),
            _ => continue,
        };
        let device = format!("[NetDev]\nName={name}\nKind={kind}\n{section}");
        config.add(format!("{stem}.netdev"), link.file(device));
    }
}

/// The udev rule that sets connected mode, since networkd 252 ignores its own setting for that.
fn connected_mode(name: &str) -> File {
    let rule = |key| {
        format!(r#"ACTION=="add", SUBSYSTEM=="net", {key}=="{name}", ATTR{{mode}}="connected""#)
    };
    File::new(lines(["KERNEL", "NAME"].map(rule))).then(Action::Reboot("network".into()))
}

fn network(link: &Link) -> String {
    let mut text = match &link.mac {
        // Bonds and VLANs take over a port's MAC, but have no permanent one.
        Some(mac) => format!("[Match]\nPermanentMACAddress={mac}\n"),
        None => format!("[Match]\nName={}\n", link.name),
    };
    let required = if link.address.is_some() { "yes" } else { "no" };
    text += &format!("\n[Link]\nRequiredForOnline={required}\n");
    text += &line("MTUBytes", link.mtu);
    text += "\n[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n";
    text += &line("Address", cidr(link));
    text += &line("Gateway", link.gateway);
    text += &line("Bond", link.bond.as_ref());
    text.extend(link.vlans.iter().map(|vlan| line("VLAN", Some(vlan))));
    text
}
