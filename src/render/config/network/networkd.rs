//! systemd-networkd's files.

use super::link::{BOOT_INFINIBAND, Link, cidr, line};
use crate::inventory::InterfaceKind;
use crate::render::config::{Action, Configuration, File, lines};

pub fn add(config: &mut Configuration, links: &[Link]) {
    config.set("NETWORK_TOOL", "networkd");
    for link in links {
        let name = &link.name;
        // The first file that matches a port wins, and netplan's start with 10.
        let order = if link.is_boot_port() { "04" } else { "05" };
        let stem = format!("/etc/systemd/network/{order}-provision-{name}");
        config.add(format!("{stem}.network"), link.file(network(link)));
        if let Some(rules) = infiniband_rules(link) {
            config.add(
                format!("/etc/udev/rules.d/90-provision-{name}.rules"),
                rules,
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

/// The udev rules that do for an InfiniBand port what networkd 252 cannot: find it by its GUID, and
/// set connected mode.
fn infiniband_rules(link: &Link) -> Option<File> {
    let rule =
        |test: &str, effect: &str| format!(r#"ACTION=="add", SUBSYSTEM=="net", {test}, {effect}"#);
    let connected = (link.is_connected_mode()).then_some(r#"ATTR{mode}="connected""#);
    if link.name != BOOT_INFINIBAND {
        let by = |key| format!(r#"{key}=="{}""#, link.name);
        let rules = [by("KERNEL"), by("NAME")].map(|test| Some(rule(&test, connected?)));
        let rules = Option::<Vec<_>>::from_iter(rules)?;
        return Some(File::new(lines(rules)).then(Action::Reboot("network".into())));
    }
    let by_guid = r#"ATTR{type}=="32", ATTR{address}=="*:@BOOT_MAC@""#;
    // A rename is an event of its own, and udev forgets a property that no rule gives again.
    let mark = format!(r#"SUBSYSTEM=="net", {by_guid}, ENV{{PROVISION_BOOT_PORT}}="1""#);
    let mode = connected.map(|effect| rule(by_guid, effect));
    Some(link.file(lines([mark].into_iter().chain(mode))))
}

fn network(link: &Link) -> String {
    let mut text = match &link.mac {
        _ if link.name == BOOT_INFINIBAND => "[Match]\nProperty=PROVISION_BOOT_PORT=1\n".into(),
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
