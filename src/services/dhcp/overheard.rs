//! Compares what another DHCP server tells a client with what we would.

use std::net::Ipv4Addr;

use dhcproto::Encodable;
use dhcproto::v4::borrowed::Message;
use dhcproto::v4::{DhcpOption, MessageType, Opcode, OptionCode};

use super::options;
use super::request::{Kind, Request};
use crate::inventory::{Cluster, HardwareAddress, Node};
use crate::services::Comparison;
use crate::text::printable;

const COMPARED: [(OptionCode, &str); 6] = [
    (OptionCode::SubnetMask, "netmask"),
    (OptionCode::Router, "router"),
    (OptionCode::DomainNameServer, "DNS server"),
    (OptionCode::InterfaceMtu, "MTU"),
    (OptionCode::DomainName, "domain"),
    (OptionCode::NtpServers, "time server"),
];

/// Compares an overheard packet with our own answer. `None` if it shows nothing of the server's.
pub fn compare(cluster: &Cluster, packet: &[u8]) -> Option<Comparison> {
    let message = Message::new(packet).ok()?;
    if message.opcode() == Opcode::BootRequest {
        // A switch hides a reply that is not broadcast, but the request names what was offered.
        let request = Request::parse(packet).ok()?;
        let is_choosing = request.kind == Kind::Request && request.options.server().is_some();
        return Some(
            by_address(
                cluster,
                request.client,
                request.address().filter(|_| is_choosing)?,
            )
            .0,
        );
    }
    let given = Some(message.yiaddr()).filter(|address| !address.is_unspecified())?;
    let kind = option(&message, OptionCode::MessageType);
    let grants = [MessageType::Offer, MessageType::Ack].map(|kind| vec![u8::from(kind)]);
    if message.hlen() != 6 || kind.is_some_and(|kind| !grants.contains(&kind)) {
        return None;
    }
    let client = HardwareAddress::Ethernet(message.chaddr().try_into().ok()?);
    let (mut comparison, node) = by_address(cluster, client, given);
    if let Some(node) = node {
        comparison
            .differences
            .extend(by_options(cluster, node, &message));
    }
    Some(comparison)
}

fn by_address(
    cluster: &Cluster,
    client: HardwareAddress,
    given: Ipv4Addr,
) -> (Comparison, Option<&Node>) {
    let node = cluster.client_with_mac(client);
    let (subject, difference) = match (node, cluster.node_at(given)) {
        (Some(node), _) if node.address == given => (node.name.clone(), None),
        (Some(node), _) => (
            node.name.clone(),
            Some(format!("gets {given}, and would get {}", node.address)),
        ),
        (None, Some(owner)) => (
            owner.name.clone(),
            Some(format!(
                "its address goes to {client}, which is not its `mac`"
            )),
        ),
        (None, None) => {
            let has_pool = cluster
                .network_of(given)
                .is_some_and(|network| network.pool.is_some());
            let ours = if has_pool {
                "one from the pool"
            } else {
                "none"
            };
            (
                client.to_string(),
                Some(format!(
                    "is not in the inventory: gets an address, and would get {ours}"
                )),
            )
        }
    };
    let differences = Vec::from_iter(difference);
    (
        Comparison {
            subject,
            differences,
        },
        node,
    )
}

fn by_options(cluster: &Cluster, node: &Node, message: &Message) -> Vec<String> {
    let network = cluster.network_of(node.address);
    let Some((network, head)) = network.and_then(|network| Some((network, network.head?))) else {
        return vec!["gets an address, and would get none: its network has no `head`".into()];
    };
    let mut ours = options::describing(&cluster.site, network, head, Some(node));
    ours.push(DhcpOption::SubnetMask(network.subnet.netmask()));
    let mut differences = Vec::new();
    for (code, what) in COMPARED {
        // A server sends only what it is asked for, so an option that is absent tells nothing.
        let Some(theirs) = option(message, code).map(|value| shown(code, &value)) else {
            continue;
        };
        let own = ours.iter().find(|option| OptionCode::from(*option) == code);
        let own = own.and_then(|option| Some(shown(code, option.to_vec().ok()?.get(2..)?)));
        if own.as_ref() != Some(&theirs) {
            differences.push(format!(
                "{what} is {theirs}, and would be {}",
                own.as_deref().unwrap_or("none")
            ));
        }
    }
    let file = option(message, OptionCode::BootfileName).unwrap_or(message.fname().to_vec());
    if !file.is_empty() && node.is_ours() {
        let file = shown(OptionCode::BootfileName, &file);
        differences.push(format!(
            "boots {file}, and would be booted by provision, since it is not `boot: external`"
        ));
    }
    differences
}

fn option(message: &Message, code: OptionCode) -> Option<Vec<u8>> {
    (message.opts().find(|option| option.code() == code)).map(|option| option.data().to_vec())
}

fn shown(code: OptionCode, value: &[u8]) -> String {
    match (code, value) {
        (OptionCode::InterfaceMtu, &[high, low]) => u16::from_be_bytes([high, low]).to_string(),
        (OptionCode::DomainName | OptionCode::BootfileName, _) => {
            printable(String::from_utf8_lossy(value).trim_end_matches('\0'), 200)
        }
        _ => {
            let addresses = value
                .as_chunks()
                .0
                .iter()
                .map(|&octets| Ipv4Addr::from_octets(octets).to_string());
            Vec::from_iter(addresses).join(" ")
        }
    }
}
