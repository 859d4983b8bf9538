//! The compiled inventory, indexed for the questions that packets ask.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use super::{HardwareAddress, Manager, Network, Node, Site, System};

#[derive(Debug, Default)]
pub struct Cluster {
    pub site: Site,
    nodes: Vec<Node>,
    by_name: HashMap<String, usize>,
    by_mac: HashMap<HardwareAddress, usize>,
    by_address: HashMap<Ipv4Addr, usize>,
    /// The names of empty slots, which a range may cover.
    pub(super) absent: HashSet<String>,
}

impl Cluster {
    /// Indexes nodes that have been validated against each other and against the site.
    pub fn new(site: Site, nodes: Vec<Node>) -> Self {
        let numbered = || nodes.iter().enumerate();
        Self {
            by_name: numbered().map(|(i, node)| (node.name.clone(), i)).collect(),
            by_address: numbered().map(|(i, node)| (node.address, i)).collect(),
            by_mac: numbered()
                .flat_map(|(i, node)| node.macs.iter().map(move |mac| (*mac, i)))
                .collect(),
            absent: HashSet::new(),
            site,
            nodes,
        }
    }

    /// In natural order of their names. Empty slots (`absent`) are not among them.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(|&i| &self.nodes[i])
    }

    pub fn node_with_mac(&self, mac: HardwareAddress) -> Option<&Node> {
        self.by_mac.get(&mac).map(|&i| &self.nodes[i])
    }

    pub fn node_at(&self, address: Ipv4Addr) -> Option<&Node> {
        self.by_address.get(&address).map(|&i| &self.nodes[i])
    }

    pub fn network_of(&self, address: Ipv4Addr) -> Option<&Network> {
        let mut networks = self.site.networks.iter();
        networks.find(|network| network.subnet.contains(&address))
    }

    /// Its own, or else its chassis's.
    pub fn manager_of<'a>(&'a self, node: &'a Node) -> Option<&'a Manager> {
        node.manager.as_ref().or_else(|| {
            let name = node.chassis.as_ref()?;
            let mut chassis = self.site.chassis.iter();
            chassis
                .find(|chassis| chassis.name == *name)?
                .manager
                .as_ref()
        })
    }

    pub fn system_of(&self, node: &Node) -> Option<&System> {
        self.site.systems.get(node.settings.system.as_ref()?)
    }

    /// The addresses we listen on.
    pub fn heads(&self) -> impl Iterator<Item = Ipv4Addr> {
        self.site.networks.iter().filter_map(Network::local_head)
    }

    /// Where `node` reaches our HTTP service, with no trailing slash.
    pub fn head_url(&self, node: &Node) -> Option<String> {
        let head = self.network_of(node.address)?.head?;
        Some(match self.site.services.http_port? {
            80 => format!("http://{head}"),
            port => format!("http://{head}:{port}"),
        })
    }
}
