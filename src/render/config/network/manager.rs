//! NetworkManager's keyfiles.

use super::link::{Link, cidr, line};
use crate::inventory::InterfaceKind;
use crate::render::config::script::short_hash;
use crate::render::config::{Action, Configuration, File};

pub fn add(config: &mut Configuration, links: &[Link]) {
    config.set("NETWORK_TOOL", "manager");
    // resolv.conf is ours, and a port that is not declared stays down.
    let settings = File::new("[main]\ndns=none\nno-auto-default=*\n");
    let settings = settings.then(Action::Reboot("network".into()));
    config.add("/etc/NetworkManager/conf.d/provision.conf", settings);
    for link in links {
        let path = format!(
            "/etc/NetworkManager/system-connections/provision-{}.nmconnection",
            link.name
        );
        config.add(path, link.file(connection(link)).mode("600"));
    }
}

/// A connection's id. A VLAN can name a port that is found by its MAC only through this.
fn uuid(name: &str) -> String {
    format!("70726f76-6973-4000-8000-{}", &short_hash(name)[..12])
}

fn connection(link: &Link) -> String {
    let name = &link.name;
    let mtu = line("mtu", link.mtu);
    let wired = format!(
        "[ethernet]\n{}{mtu}",
        line("mac-address", link.mac.as_ref())
    );
    let (kind, sections) = match &link.kind {
        InterfaceKind::Ethernet => ("ethernet", wired),
        InterfaceKind::Infiniband => {
            let mode = if link.is_connected_mode() {
                "connected"
            } else {
                "datagram"
            };
            // Of an address, only the GUID in its last eight bytes is compared.
            let address = |guid| format!("00:00:00:00:fe:80:00:00:00:00:00:00:{guid}");
            let mac = line("mac-address", link.mac.as_ref().map(address));
            (
                "infiniband",
                format!("[infiniband]\n{mac}transport-mode={mode}\n{mtu}"),
            )
        }
        InterfaceKind::Bond { mode, .. } => {
            let mac = line(
                "cloned-mac-address",
                link.holds_boot_port().then_some("@BOOT_MAC@"),
            );
            (
                "bond",
                format!("{wired}{mac}\n[bond]\nmode={mode}\nmiimon=100\n"),
            )
        }
        InterfaceKind::Vlan { parent, vlan } => (
            "vlan",
            format!("{wired}\n[vlan]\nid={vlan}\nparent={}\n", uuid(parent)),
        ),
    };
    // Above the installer's own profiles, and the boot port's above all.
    let priority = if link.is_boot_port() { 200 } else { 100 };
    let mut text = format!(
        "[connection]\nid=provision-{name}\nuuid={}\ntype={kind}\nautoconnect-priority={priority}\n",
        uuid(name)
    );
    text += &line("interface-name", link.mac.is_none().then_some(name));
    if let Some(bond) = &link.bond {
        return format!("{text}master={bond}\nslave-type=bond\n\n{sections}");
    }
    let method = if link.address.is_some() {
        "manual"
    } else {
        "disabled"
    };
    let (address, gateway) = (line("address1", cidr(link)), line("gateway", link.gateway));
    format!(
        "{text}\n{sections}\n[ipv4]\nmethod={method}\n{address}{gateway}\n[ipv6]\nmethod=disabled\n"
    )
}
