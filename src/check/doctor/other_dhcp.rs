//! Whether another DHCP server answers on a boot network. We ask as a PXE ROM would, so that proxy
//! servers answer too, and take no lease.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use dhcproto::Encodable;
use dhcproto::v4::{self, Architecture, DhcpOption, Flags, MessageType, Opcode, OptionCode};

use super::context::DoctorContext;
use super::parallel::in_parallel;
use super::wire::Wire;
use crate::api::Remark;
use crate::inventory::HardwareAddress;
use crate::services::dhcp::Server;

/// How long we listen for offers. dnsmasq pings an address for three seconds before it offers it.
const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_SERVERS: usize = 16;
const LEAST_BOOTP_SIZE: usize = 300;

pub fn check(context: &DoctorContext) -> Vec<Remark> {
    if context.cluster.site.services.dhcp_port.is_none() {
        return vec![Remark::skipped("our DHCP service is turned off")];
    }
    if context.cluster.site.services.dhcp_proxy {
        return vec![Remark::skipped("we are a proxy to the site's DHCP server")];
    }
    let heads = context.cluster.heads();
    let devices: BTreeSet<_> = heads.flat_map(Server::device_of).collect();
    if devices.is_empty() {
        return vec![Remark::skipped("no interface has a `head` address")];
    }
    let timeout = TIMEOUT.min(context.time_left());
    let remarks = in_parallel(&devices, |device| {
        match servers_on(device, timeout) {
        Err(error) => vec![Remark::skipped(format!("cannot ask on {device}: {error}"))],
        Ok(servers) if servers.is_empty() => {
            vec![Remark::ok(format!("no other server answers on {device}"))]
        }
        Ok(servers) => Vec::from_iter(servers.into_iter().map(|(address, mac)| {
            Remark::problem(
                format!("another DHCP server, {address} (from {mac}), answers on {device}, and nodes may take its offers"),
                "turn it off, or move it or the nodes to another VLAN; the switch's MAC table shows its port",
            )
        })),
    }
    });
    remarks.concat()
}

fn servers_on(device: &str, timeout: Duration) -> Result<BTreeMap<Ipv4Addr, HardwareAddress>> {
    let wire = Wire::open(device, libc::ETH_P_IP as u16)?;
    wire.hear_only_udp_port(v4::CLIENT_PORT)?;
    let mut discover = v4::Message::default();
    discover
        .set_chaddr(&wire.mac)
        .set_flags(Flags::default().set_broadcast());
    for option in [
        DhcpOption::MessageType(MessageType::Discover),
        DhcpOption::ClassIdentifier(b"PXEClient:Arch:00000:UNDI:002001".to_vec()),
        DhcpOption::ClientSystemArchitecture(Architecture::from(0)),
    ] {
        discover.opts_mut().insert(option);
    }
    let mut servers = BTreeMap::new();
    wire.ask(&broadcast(discover.to_vec()?), timeout, |sender, packet| {
        if let Some(server) = offering_server(packet, discover.xid())
            && servers.len() < MOST_SERVERS
        {
            servers.insert(server, sender);
        }
    })?;
    Ok(servers)
}

/// Wraps a message in IP and UDP, as from a client that has no address yet.
fn broadcast(mut message: Vec<u8>) -> Vec<u8> {
    message.resize(message.len().max(LEAST_BOOTP_SIZE), 0);
    let udp_length = message.len() as u16 + 8;
    let mut ip = [
        0x4500,
        udp_length + 20,
        0,
        0,
        0x4011,
        0,
        0,
        0,
        0xffff,
        0xffff,
    ];
    let sum: u32 = ip.iter().copied().map(u32::from).sum();
    ip[5] = !((sum % 0xffff) as u16);
    let udp = [v4::CLIENT_PORT, v4::SERVER_PORT, udp_length, 0];
    let headers = ip.into_iter().chain(udp).flat_map(u16::to_be_bytes);
    headers.chain(message).collect()
}

fn offering_server(packet: &[u8], xid: u32) -> Option<Ipv4Addr> {
    let header = usize::from(packet.first()? & 0xf) * 4;
    let reply = v4::borrowed::Message::new(packet.get(header + 8..)?).ok()?;
    if reply.opcode() != Opcode::BootReply || reply.xid() != xid {
        return None;
    }
    // Through a relay, the sender is not the server.
    let named = (reply.opts()).find(|option| option.code() == OptionCode::ServerIdentifier);
    let named = named.and_then(|option| option.data().first_chunk::<4>().copied());
    let sender = packet.get(12..)?.first_chunk::<4>().copied();
    named.or(sender).map(Ipv4Addr::from)
}
