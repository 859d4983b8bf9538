//! What the files say, whichever tool wrote them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::Ipv4Net;

use crate::inventory::scalars::WORD;
use crate::inventory::{HardwareAddress, ManagerKind};
use crate::nodeset;
use crate::text::printable;

/// What the readers have collected so far, with what they had to leave out.
#[derive(Default)]
pub struct Parsed {
    pub machines: Vec<ParsedNode>,
    /// The managers of chassis, by the chassis's name.
    pub chassis: BTreeMap<String, ParsedManager>,
    pub subnets: BTreeMap<Ipv4Net, Subnet>,
    pub gateways: Vec<Ipv4Addr>,
    pub domain: Option<String>,
    pub lost: Vec<String>,
    pub notes: Vec<String>,
    /// The names of attributes that have no counterpart, each with the nodes that have it.
    ignored: BTreeMap<String, Vec<String>>,
}

/// A node as the files describe it.
#[derive(Clone, Debug, PartialEq)]
pub struct ParsedNode {
    pub name: String,
    pub address: Ipv4Addr,
    pub macs: Vec<HardwareAddress>,
    pub aliases: Vec<String>,
    pub profile: Option<String>,
    pub rack: Option<u32>,
    pub manager: Option<ParsedManager>,
    /// A key of [`Parsed::chassis`], and the slot.
    pub bay: Option<(String, u32)>,
    /// Keys that a profile can have too, with their values as YAML.
    pub settings: BTreeMap<&'static str, String>,
}

/// A BMC or management module as the files describe it.
#[derive(Clone, Debug, PartialEq)]
pub struct ParsedManager {
    pub kind: ManagerKind,
    pub address: Ipv4Addr,
    pub port: Option<u16>,
    pub user: Option<String>,
}

/// What the files say of a subnet.
#[derive(Clone, Debug, Default)]
pub struct Subnet {
    pub name: Option<String>,
    pub mtu: Option<u16>,
    /// Its gateway is the head, whatever address that has.
    pub routed_by_head: bool,
}

impl Parsed {
    pub fn lose(&mut self, owner: &str, why: impl Display) {
        self.lost.push(printable(&format!("{owner}: {why}"), 400));
    }

    pub fn ignore(&mut self, what: &str, node: Option<&str>) {
        let nodes = self.ignored.entry(printable(what, 80)).or_default();
        nodes.extend(node.map(|node| printable(&node.to_lowercase(), 80)));
    }

    /// Starts a node, or reports that it has no usable address. A prefix gives a subnet.
    pub fn machine(&mut self, name: &str, address: Option<&str>) -> Option<ParsedNode> {
        let Some(written) = address else {
            self.lose(name, "left out, because it has no address");
            return None;
        };
        let (address, prefix) = written.split_once('/').unzip();
        let Some(address) = ipv4(address.unwrap_or(written)) else {
            let why = format!("left out, because `{written}` is not one IPv4 address");
            self.lose(name, why);
            return None;
        };
        self.subnet(name, address, prefix);
        Some(ParsedNode {
            name: name.to_owned(),
            address,
            macs: Vec::new(),
            aliases: Vec::new(),
            profile: None,
            rack: None,
            manager: None,
            bay: None,
            settings: BTreeMap::new(),
        })
    }

    /// Records the subnet around an address. `mask` is dotted, or a prefix's length.
    pub fn subnet(&mut self, owner: &str, inside: Ipv4Addr, mask: Option<&str>) -> Option<Ipv4Net> {
        let mask = mask?.trim().trim_start_matches('/');
        let subnet = match ipv4(mask) {
            Some(mask) => Ipv4Net::with_netmask(inside, mask).ok(),
            None => number(mask).and_then(|length| Ipv4Net::new(inside, length).ok()),
        };
        let Some(subnet) = subnet.filter(|subnet| (1..=30).contains(&subnet.prefix_len())) else {
            self.lose(owner, format!("`{mask}` is not a netmask from /1 to /30"));
            return None;
        };
        self.subnets.entry(subnet.trunc()).or_default();
        Some(subnet.trunc())
    }

    /// Sets a subnet's MTU. The first that it is given holds.
    pub fn set_mtu(&mut self, owner: &str, subnet: Ipv4Net, written: &str) {
        let Some(mtu) = number(written).filter(|&mtu: &u16| mtu >= 576) else {
            return self.lose(owner, format!("`{written}` is not an MTU"));
        };
        let first = *self
            .subnets
            .entry(subnet)
            .or_default()
            .mtu
            .get_or_insert(mtu);
        if first != mtu {
            let why = format!("its MTU {mtu} is left out, because {subnet} has {first}");
            self.lose(owner, why);
        }
    }

    pub fn add_gateway(&mut self, owner: &str, written: &str) {
        match ipv4(written) {
            Some(gateway) => self.gateways.push(gateway),
            None => self.lose(
                owner,
                format!("its gateway `{written}` is not an IPv4 address"),
            ),
        }
    }

    /// Sets the domain. The first holds.
    pub fn set_domain(&mut self, domain: &str) {
        let first = self.domain.get_or_insert_with(|| domain.to_owned());
        if !first.eq_ignore_ascii_case(domain) {
            self.ignore(&format!("the second domain {domain}"), None);
        }
    }

    pub fn note(&mut self, text: String) {
        self.notes.push(printable(&text, 400));
    }

    pub fn add_mac(&mut self, machine: &mut ParsedNode, written: &str) {
        // An InfiniBand address has 20 bytes, of which the port's GUID is the last eight.
        let bytes = Vec::from_iter(written.split(':'));
        let guid = (bytes.len() == 20).then(|| bytes[12..].join(":"));
        match guid
            .as_deref()
            .unwrap_or(written)
            .parse::<HardwareAddress>()
        {
            Ok(mac) if mac.is_unicast() => machine.macs.push(mac),
            _ => {
                let cause = match written.replace(',', ".").parse::<f64>() {
                    Ok(_) => {
                        "; if a spreadsheet took it for a number, make the column text and type it again"
                    }
                    Err(_) => "",
                };
                let why = format!("`{written}` is not a machine's MAC address{cause}");
                self.lose(&machine.name, why);
            }
        }
    }

    pub fn add_manager(&mut self, machine: &mut ParsedNode, kind: ManagerKind, address: &str) {
        machine.manager = ipv4(address).map(|address| ParsedManager {
            kind,
            address,
            port: None,
            user: None,
        });
        if machine.manager.is_none() {
            let why = format!("its BMC is left out, because `{address}` is not an IPv4 address");
            self.lose(&machine.name, why);
        }
    }

    /// The notes, and what was ignored. Attributes that the same nodes have share a line.
    pub fn all_notes(&self) -> Vec<String> {
        let mut by_nodes = BTreeMap::<String, Vec<&str>>::new();
        for (what, nodes) in &self.ignored {
            let nodes = nodeset::fold(nodes.iter().map(String::as_str));
            by_nodes.entry(nodes).or_default().push(what);
        }
        let ignored = by_nodes.iter().map(|(nodes, what)| match &**nodes {
            "" => format!("not carried over: {}", what.join(", ")),
            _ => {
                let nodes = printable(nodes, 200);
                format!("not carried over for {nodes}: {}", what.join(", "))
            }
        });
        self.notes.iter().cloned().chain(ignored).collect()
    }

    pub fn set_kernel_args(&mut self, machine: &mut ParsedNode, words: Vec<&str>) {
        let (plain, others): (Vec<_>, Vec<_>) =
            (words.into_iter()).partition(|word| (WORD.read)(word).is_some());
        if !others.is_empty() {
            self.ignore(
                "a kernel argument that is not a plain word",
                Some(&machine.name),
            );
        }
        let words = Vec::from_iter(plain.into_iter().map(super::yaml::text));
        (machine.settings).insert("kernel_args", format!("[{}]", words.join(", ")));
    }
}

/// The words of a kernel's command line. A quoted value may have spaces, and half of it is no argument.
pub fn arguments(line: &str) -> Vec<&str> {
    let mut in_quotes = false;
    let words = line.split(|c: char| {
        in_quotes ^= c == '"';
        c.is_whitespace() && !in_quotes
    });
    words.filter(|word| !word.is_empty()).collect()
}

/// Reads an address. People pad the numbers with zeros so that a sheet sorts, and mean decimal by
/// it.
pub fn ipv4(text: &str) -> Option<Ipv4Addr> {
    let numbers = text.trim().split('.').map(|number| number.parse().ok());
    let octets: Vec<u8> = numbers.collect::<Option<_>>()?;
    Some(Ipv4Addr::from_octets(octets.try_into().ok()?))
}

/// A whole number, which a spreadsheet may write as `24.0` or `2.4E+01`.
fn number<T: FromStr>(text: &str) -> Option<T> {
    text.trim().parse::<f64>().ok()?.to_string().parse().ok()
}

/// A rack's number, from `2`, `2.0` or `rack2`. In `B2` the letter counts, so it has no number.
pub fn rack(text: &str) -> Option<u32> {
    let text = text.to_lowercase();
    let bare = text.strip_prefix("rack").or(text.strip_prefix('r'));
    number(bare.unwrap_or(&text).trim_start_matches([' ', '-', '_']))
}
