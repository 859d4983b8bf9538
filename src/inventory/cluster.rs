//! The compiled inventory, indexed for the questions that packets ask.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use super::{
    Anchor, Channel, HardwareAddress, Manager, Network, Node, Role, Settings, Site, SwitchPort,
    System,
};

/// The groups of one kind by name, each with the positions of its nodes.
pub(super) type Groups = BTreeMap<String, Vec<usize>>;

/// A site and its nodes. It does not change once it is compiled.
#[derive(Debug, Default)]
pub struct Cluster {
    pub site: Site,
    nodes: Vec<Node>,
    by_name: HashMap<String, usize>,
    by_mac: HashMap<HardwareAddress, usize>,
    by_address: HashMap<Ipv4Addr, usize>,
    /// The node on each switch port, or `None` where several nodes share a port.
    by_port: BTreeMap<Anchor, Option<usize>>,
    /// Managers that get their address from us, each as an unmanaged node.
    managers_by_mac: HashMap<HardwareAddress, Node>,
    /// Managers that are found by their switch ports, in the same form.
    managers_by_port: HashMap<Anchor, Node>,
    /// The host names of managers that are declared twice, as an older release allowed.
    shared_managers: HashMap<(Ipv4Addr, Option<u16>), Vec<String>>,
    /// The nodes whose MACs were learned, and whether those belong to a manager's slot.
    pub(super) learned: HashMap<String, bool>,
    /// The names of empty slots, which a range may cover.
    pub(super) absent: HashSet<String>,
    /// The groups by kind, from the first selection that needs them.
    pub(super) group_index: OnceLock<HashMap<&'static str, Groups>>,
}

impl Cluster {
    /// Indexes nodes that have been validated against each other and against the site.
    pub fn new(site: Site, nodes: Vec<Node>) -> Self {
        let numbered = || nodes.iter().enumerate();
        let mut by_port = BTreeMap::new();
        for (i, port) in numbered().filter_map(|(i, node)| Some((i, node.switch.as_ref()?))) {
            let entry = by_port.entry(Anchor::switch_port(port));
            entry.and_modify(|shared| *shared = None).or_insert(Some(i));
        }
        let mut cluster = Self {
            by_port,
            managers_by_mac: HashMap::new(),
            managers_by_port: HashMap::new(),
            by_name: numbered().map(|(i, node)| (node.name.clone(), i)).collect(),
            by_address: numbered().map(|(i, node)| (node.address, i)).collect(),
            by_mac: numbered()
                .flat_map(|(i, node)| node.macs.iter().map(move |mac| (*mac, i)))
                .collect(),
            shared_managers: HashMap::new(),
            learned: HashMap::new(),
            absent: HashSet::new(),
            group_index: OnceLock::new(),
            site,
            nodes,
        };
        cluster.managers_by_mac = (cluster.managers())
            .filter_map(|(name, one)| Some((one.options.mac?, as_client(name, one))))
            .collect();
        cluster.managers_by_port = (cluster.managers())
            .filter_map(|(name, one)| {
                let port = Anchor::manager_port(one.options.switch.as_ref()?);
                Some((port, as_client(name, one)))
            })
            .collect();
        let mut named: HashMap<_, Vec<_>> = HashMap::new();
        for (name, manager) in cluster.managers() {
            named.entry(manager.endpoint()).or_default().push(name);
        }
        named.retain(|_, names| names.len() > 1);
        named.shrink_to_fit();
        cluster.shared_managers = named;
        let elsewhere = cluster.batch_host();
        if let Some(batch) = &mut cluster.site.batch {
            batch.address = batch.address.or(elsewhere);
        }
        cluster
    }

    /// The address of the batch server, if that is one of the nodes and not the head.
    fn batch_host(&self) -> Option<Ipv4Addr> {
        let server = self.site.batch.as_ref()?.server.as_ref()?;
        let address = self.node(&server.to_lowercase())?.address;
        let mut networks = self.site.networks.iter();
        networks
            .all(|network| network.head != Some(address))
            .then_some(address)
    }

    /// The nodes, in natural order of their names. Empty slots (`absent`) are not among them.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(|&i| &self.nodes[i])
    }

    pub fn node_with_mac(&self, mac: HardwareAddress) -> Option<&Node> {
        self.by_mac.get(&mac).map(|&i| &self.nodes[i])
    }

    /// A node, or a manager that gets its address from us.
    pub fn client_with_mac(&self, mac: HardwareAddress) -> Option<&Node> {
        self.node_with_mac(mac).or(self.managers_by_mac.get(&mac))
    }

    /// The one node that is plugged in there.
    pub fn node_on_port(&self, port: &SwitchPort) -> Option<&Node> {
        let position = *self.by_port.get(&Anchor::switch_port(port))?;
        position.map(|i| &self.nodes[i])
    }

    /// The manager that is plugged in there, as a DHCP client.
    pub fn manager_on_port(&self, port: &SwitchPort) -> Option<&Node> {
        self.managers_by_port.get(&Anchor::manager_port(port))
    }

    /// The selection that stands for the node or chassis of a DHCP client.
    pub fn owner_of(&self, client: &Node) -> String {
        match client.name.rsplit_once('-') {
            _ if self.node(&client.name).is_some() => client.name.clone(),
            Some((chassis, "mm")) => format!("@chassis:{chassis}"),
            other => other.map_or(&*client.name, |(node, _)| node).to_owned(),
        }
    }

    /// Every manager, with its host name.
    pub fn managers(&self) -> impl Iterator<Item = (String, &Manager)> {
        let of_chassis = (self.site.chassis.iter()).map(|one| (&one.name, "mm", &one.manager));
        let of_nodes = (self.nodes.iter()).map(|one| (&one.name, "bmc", &one.manager));
        (of_chassis.chain(of_nodes)).filter_map(|(owner, suffix, manager)| {
            (manager.as_ref()).map(|manager| (format!("{owner}-{suffix}"), manager))
        })
    }

    pub fn node_at(&self, address: Ipv4Addr) -> Option<&Node> {
        self.by_address.get(&address).map(|&i| &self.nodes[i])
    }

    pub fn network_of(&self, address: Ipv4Addr) -> Option<&Network> {
        let mut networks = self.site.networks.iter();
        networks.find(|network| network.subnet.contains(&address))
    }

    /// A node's manager: its own, or else its chassis's.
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

    /// Whether the daemon holds the node's serial console, and logs it.
    pub fn logs_console(&self, node: &Node) -> bool {
        (self.manager_of(node)).is_some_and(|manager| manager.options.console.log)
    }

    /// The host name of another manager that is really this node's.
    pub fn sharing_manager(&self, node: &Node) -> Option<&String> {
        let names = (self.shared_managers).get(&self.manager_of(node)?.endpoint())?;
        let owner = match node.manager {
            Some(_) => &node.name,
            None => node.chassis.as_ref()?,
        };
        let is_anothers = |name: &&String| name.rsplit_once('-').is_some_and(|one| one.0 != owner);
        names.iter().find(is_anothers)
    }

    pub fn has_learned_macs(&self, node: &Node) -> bool {
        self.learned.contains_key(&node.name)
    }

    pub fn has_slots_macs(&self, node: &Node) -> bool {
        self.learned.get(&node.name) == Some(&true)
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

    /// The best way for `node`'s system to speak the node protocol.
    pub fn channel_of(&self, node: &Node) -> Channel {
        match self.site.services.https_port {
            None => Channel::Clear,
            Some(_) if self.family_of(node).has_old_tls => Channel::Signed,
            Some(_) => Channel::Tls,
        }
    }

    /// Where `node` speaks the node protocol, with no trailing slash.
    pub fn protocol_url(&self, node: &Node) -> Option<String> {
        let head = self.network_of(node.address)?.head?;
        match (self.channel_of(node), self.site.services.https_port) {
            (Channel::Tls, Some(443)) => Some(format!("https://{head}")),
            (Channel::Tls, Some(port)) => Some(format!("https://{head}:{port}")),
            _ => self.head_url(node),
        }
    }
}

fn as_client(name: String, manager: &Manager) -> Node {
    Node {
        name,
        address: manager.address,
        macs: Vec::from_iter(manager.options.mac),
        aliases: Vec::new(),
        interfaces: Vec::new(),
        rack: None,
        chassis: None,
        slot: None,
        switch: None,
        manager: None,
        profile: None,
        settings: Arc::new(Settings {
            role: Role::Unmanaged,
            ..Settings::default()
        }),
    }
}
