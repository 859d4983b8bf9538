//! The names by which SSH reaches nodes, and the `known_hosts` lines that vouch for them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use super::HostKeys;
use crate::inventory::{Cluster, Node};

/// What the inventory says about those lines.
#[derive(Default)]
pub struct KnownHosts {
    /// The hosts for which the CA is trusted. With `*`, the head could pose as any machine.
    patterns: String,
    /// The nodes that cannot show a certificate, each with all its names.
    listed: Vec<(String, String)>,
}

/// Whether its OpenSSH knows neither certificates nor Ed25519.
pub fn has_old_ssh(cluster: &Cluster, node: &Node) -> bool {
    cluster.family_of(node).has_old_ssh
}

/// Every name and address of `node`, with its full name first.
pub fn host_names(cluster: &Cluster, node: &Node) -> Vec<String> {
    let domain = &cluster.site.domain;
    let names = short_names(node).flat_map(|name| [format!("{name}.{domain}"), name]);
    let addresses = addresses(node).map(|address| address.to_string());
    names.chain(addresses).collect()
}

fn short_names(node: &Node) -> impl Iterator<Item = String> {
    let further = node.interfaces.iter().flat_map(|one| &one.hostname);
    let names = [&node.name].into_iter().chain(&node.aliases);
    names.chain(further).cloned()
}

fn addresses(node: &Node) -> impl Iterator<Item = Ipv4Addr> {
    let further = node.interfaces.iter().filter_map(|one| one.address);
    [node.address].into_iter().chain(further)
}

impl KnownHosts {
    pub fn new<'a>(cluster: &Cluster, nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut patterns = BTreeSet::from([format!("*.{}", cluster.site.domain)]);
        let mut listed = Vec::new();
        for node in nodes.into_iter().filter(|node| node.is_ours()) {
            // So that the line stays short, and true when more nodes of a kind are added.
            let any_number = |name: String| name.replace(|c: char| c.is_ascii_digit(), "?");
            patterns.extend(short_names(node).map(any_number));
            patterns.extend(addresses(node).map(|address| neighbours(cluster, address)));
            if has_old_ssh(cluster, node) {
                listed.push((node.name.clone(), host_names(cluster, node).join(",")));
            }
        }
        let patterns = Vec::from_iter(patterns).join(",");
        Self { patterns, listed }
    }

    pub fn text(&self, keys: &HostKeys) -> String {
        let mut text = format!("@cert-authority {} {}\n", self.patterns, keys.ca);
        for (node, names) in &self.listed {
            let public = keys.public(node);
            for key in public.iter().flat_map(|key| key.to_openssh()) {
                text += &format!("{names} {key}\n");
            }
        }
        for key in keys.revoked().iter().flat_map(|key| key.to_openssh()) {
            text += &format!("@revoked * {key}\n");
        }
        text
    }

    /// The nodes that need a line of their own, and have no key yet.
    pub fn missing(&self, keys: &HostKeys) -> Vec<&str> {
        let nodes = self.listed.iter().map(|(node, _)| node.as_str());
        nodes.filter(|node| keys.public(node).is_empty()).collect()
    }
}

/// The widest pattern around `address` that stays inside its network.
fn neighbours(cluster: &Cluster, address: Ipv4Addr) -> String {
    let network = cluster.network_of(address);
    let [a, b, c, _] = address.octets();
    match network.map_or(32, |network| network.subnet.prefix_len()) {
        ..=8 => format!("{a}.*"),
        9..=16 => format!("{a}.{b}.*"),
        17..=24 => format!("{a}.{b}.{c}.*"),
        _ => address.to_string(),
    }
}
