//! Which nodes our own templates treat alike.
//!
//! Those templates print a node's name, addresses and MACs, which no filter refuses, and decide
//! nothing by them. So what they make of one node shows what they would make of all that differ from
//! it only in those values. A site's template may do anything, and is rendered for every node.

use std::mem::{Discriminant, discriminant};
use std::net::Ipv4Addr;

use crate::inventory::{Cluster, HardwareAddress, Interface, InterfaceKind, Node, Settings};

/// A node without its own values. Their lengths stay, since files have limits.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness<'a> {
    settings: *const Settings,
    profile: Option<&'a str>,
    name: usize,
    address: Address<'a>,
    macs: Vec<Discriminant<HardwareAddress>>,
    ports: Vec<Port<'a>>,
    has_places: [bool; 3],
}

#[derive(PartialEq, Eq, Hash)]
struct Address<'a> {
    network: Option<&'a str>,
    digits: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Port<'a> {
    name: &'a str,
    kind: &'a InterfaceKind,
    address: Option<Address<'a>>,
    hostname: Option<usize>,
    mac: Option<Discriminant<HardwareAddress>>,
    mtu: Option<u16>,
}

impl<'a> Likeness<'a> {
    pub fn of(cluster: &'a Cluster, node: &'a Node) -> Self {
        // Every field is named, so that a new one cannot be forgotten. No template sees the last three.
        let Node {
            name,
            address,
            macs,
            interfaces,
            rack,
            chassis,
            slot,
            profile,
            settings,
            aliases: _,
            switch: _,
            manager: _,
        } = node;
        let digits = |octet: u8| octet.max(1).ilog10() + 1;
        let place = |address: Ipv4Addr| Address {
            network: cluster.network_of(address).map(|network| &*network.name),
            digits: address.octets().map(digits).iter().sum(),
        };
        let port = |interface: &'a Interface| Port {
            name: &interface.name,
            kind: &interface.kind,
            address: interface.address.map(place),
            hostname: interface.hostname.as_ref().map(String::len),
            mac: interface.mac.as_ref().map(discriminant),
            mtu: interface.mtu,
        };
        Self {
            settings: &raw const **settings,
            profile: profile.as_deref(),
            name: name.len(),
            address: place(*address),
            macs: macs.iter().map(discriminant).collect(),
            ports: interfaces.iter().map(port).collect(),
            has_places: [rack.is_some(), chassis.is_some(), slot.is_some()],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap};
    use std::path::Path;

    use super::*;
    use crate::inventory::load;
    use crate::render::{Disclosure, Document, Subject, Templates};

    /// The node's files, with its own values masked, and their sizes before that.
    fn masked(cluster: &Cluster, node: &Node, templates: &Templates) -> Vec<(usize, String)> {
        let ports = node.interfaces.iter();
        let macs = (node.macs.iter().copied()).chain(ports.clone().filter_map(|port| port.mac));
        let macs = macs.flat_map(|mac| [mac.to_string(), mac.to_string().replace(':', "-")]);
        let addresses = ports.filter_map(|port| port.address).chain([node.address]);
        let mut values = Vec::from_iter(macs.chain(addresses.map(|one| one.to_string())));
        values.push(node.name.clone());
        let is_inner = |c: char| c.is_ascii_alphanumeric();
        let mask = |text: String, value: &String| {
            let mut masked = text.clone();
            for (start, _) in text.match_indices(value) {
                let end = start + value.len();
                if !text[..start].ends_with(is_inner) && !text[end..].starts_with(is_inner) {
                    masked.replace_range(start..end, &"?".repeat(value.len()));
                }
            }
            masked
        };
        let (subject, hidden) = (
            Subject::preview(cluster, node, None),
            Disclosure::Placeholders,
        );
        let mut texts = Vec::new();
        for document in Document::all_for(cluster, node).unwrap_or_default() {
            match document {
                // Its script has hashes of the files.
                Document::Config => {
                    let files = subject.configuration(templates, hidden).unwrap().files;
                    texts.extend(files.into_values().map(|file| file.text));
                }
                _ => texts.push(subject.render(templates, document, hidden).unwrap()),
            }
        }
        let mask_all = |text: String| (text.len(), values.iter().fold(text, mask).replace('?', ""));
        texts.into_iter().map(mask_all).collect()
    }

    #[test]
    fn alike_nodes_get_the_same_files_but_for_their_own_values() {
        let templates = Templates::new(&BTreeMap::new()).unwrap();
        for site in ["four", "mixed", "campus", "modern"] {
            let path = format!("{}/inventory/{site}.yaml", env!("CARGO_MANIFEST_DIR"));
            let (_, cluster) = load(Path::new(&path), Path::new("/state")).unwrap();
            let mut groups: HashMap<_, Vec<_>> = HashMap::new();
            for node in cluster.nodes() {
                let group = groups.entry(Likeness::of(&cluster, node));
                group.or_default().push(node);
            }
            assert!(groups.len() < cluster.nodes().len() / 4, "{site}");
            for group in groups.values().filter(|group| group.len() > 1) {
                let [first, last] = [group[0], group[group.len() - 1]];
                let [one, other] = [first, last].map(|node| masked(&cluster, node, &templates));
                assert_eq!(one, other, "{} and {}", first.name, last.name);
            }
        }
    }
}
