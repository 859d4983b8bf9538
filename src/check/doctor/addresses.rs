//! Whether the head has the addresses that the inventory gives it, and has them alone.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

use super::context::DoctorContext;
use super::parallel::in_parallel;
use super::wire::Wire;
use crate::api::Remark;
use crate::inventory::{HardwareAddress, Network};

const ARP_TIMEOUT: Duration = Duration::from_secs(1);

pub fn check(context: &DoctorContext) -> Vec<Remark> {
    let networks = context.cluster.site.networks.iter();
    let served = networks.filter(|network| network.head.is_some());
    let mut remarks = in_parallel(served, |network| match network.local_head() {
        Some(head) => on_the_wire(network, head),
        None => behind_a_router(network),
    });
    if remarks.is_empty() {
        let fix = "give the boot network a `head`";
        remarks.push(Remark::problem("no network is served", fix));
    }
    remarks
}

fn on_the_wire(network: &Network, head: Ipv4Addr) -> Remark {
    let (name, prefix) = (&network.name, network.subnet.prefix_len());
    let ipv4 = |address: Option<SockaddrStorage>| Some(address?.as_sockaddr_in()?.ip());
    let has_head = |entry: &InterfaceAddress| ipv4(entry.address) == Some(head);
    let Some(entry) = getifaddrs().into_iter().flatten().find(has_head) else {
        return Remark::problem(
            format!("no interface has {head}, the `head` of {name}"),
            format!(
                "`ip address add {head}/{prefix} dev INTERFACE`, and the same in the machine's network configuration"
            ),
        );
    };
    let device = entry.interface_name.split(':').next().unwrap_or_default();
    let actual = ipv4(entry.netmask).map_or(0, |mask| mask.to_bits().count_ones());
    if !entry.flags.contains(InterfaceFlags::IFF_UP) {
        let fix = format!("`ip link set {device} up`");
        return Remark::problem(format!("{device}, which has {head}, is down"), fix);
    }
    if !entry.flags.contains(InterfaceFlags::IFF_RUNNING) {
        let fix = "check its cable, and that the switch's port is on";
        return Remark::problem(format!("{device}, which has {head}, has no link"), fix);
    }
    if actual != u32::from(prefix) {
        let remark = Remark::problem(
            format!(
                "{device} has {head}/{actual}, but {name} is {}",
                network.subnet
            ),
            format!("give {device} the address {head}/{prefix}, or correct the `subnet`"),
        );
        return remark.only_a_warning_if(actual < u32::from(prefix));
    }
    let found = format!("{name}: {head}/{prefix} on {device}");
    match other_owner(device, head) {
        Ok(None) => Remark::ok(found),
        Ok(Some(other)) => Remark::problem(
            format!("the machine {other} on {device} also has {head}"),
            "take the address from it, or choose another `head`",
        ),
        Err(error) => Remark::ok(format!("{found} (not asked who else has it: {error})")),
    }
}

/// Asks whether another machine has `address`. An ARP probe (RFC 5227) names no sender, so it
/// changes no machine's ARP table.
fn other_owner(device: &str, address: Ipv4Addr) -> std::io::Result<Option<HardwareAddress>> {
    let wire = Wire::open(device, libc::ETH_P_ARP as u16)?;
    let request = [0, 1, 8, 0, 6, 4, 0, 1];
    let probe = [&request[..], &wire.mac, &[0; 10], &address.octets()].concat();
    // With two ports on one switch, this machine answers itself.
    let own = getifaddrs()?.filter_map(|entry| entry.address?.as_link_addr()?.addr());
    let own = Vec::from_iter(own.map(HardwareAddress::Ethernet));
    let mut owner = None;
    wire.ask(&probe, ARP_TIMEOUT, |sender, packet| {
        if packet.get(14..18) == Some(&address.octets()[..]) && !own.contains(&sender) {
            owner = Some(sender);
        }
    })?;
    Ok(owner)
}

fn behind_a_router(network: &Network) -> Remark {
    let (name, subnet) = (&network.name, network.subnet);
    let host = subnet.hosts().next().unwrap_or(subnet.addr());
    // Connecting a UDP socket only looks the route up.
    match UdpSocket::bind("0.0.0.0:0").and_then(|socket| socket.connect((host, 9))) {
        Ok(()) => Remark::ok(format!("{name}: there is a route to {subnet}")),
        Err(_) => Remark::problem(
            format!("there is no route to {subnet}, so {name} would get no answers"),
            format!("`ip route add {subnet} via ROUTER`"),
        ),
    }
}
