//! What the other nodes say about one: a fault that all share is not the node's own.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::unknown_client::UnknownClient;
use crate::inventory::{Cluster, HardwareAddress, Node};
use crate::lifecycle::{Cause, Hint, Phase, Record, Records};

/// How far apart two MACs of one board may be, since its ports have consecutive ones.
const SAME_BOARD: u64 = 7;

/// What all nodes' records show together, by chassis and by probe.
#[derive(Default)]
pub struct Peers<'a> {
    chassis: HashMap<&'a str, PeerCounts>,
    /// On how many nodes each probe ran, and on how many it passed.
    probes: HashMap<&'a str, (usize, usize)>,
    /// By node, the unknown client that is most likely it.
    stand_ins: HashMap<&'a str, Hint>,
}

/// How many nodes of a chassis are silent.
#[derive(Default)]
struct PeerCounts {
    silent: usize,
    /// When one of the others was last heard.
    last: Option<Timestamp>,
}

impl Record {
    pub(super) fn old_system_runs(&self) -> bool {
        self.last_heard > Some(self.since) && !self.offline
    }

    /// Whether its system has never signed in, or has gone silent.
    pub fn is_out_of_touch(&self) -> bool {
        self.offline || self.last_heard.is_none()
    }

    /// Since when we have waited in vain for any packet from it.
    pub(super) fn silent_since(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::Armed if self.old_system_runs() => None,
            Phase::Armed => self.cause.is_none().then_some(self.since),
            Phase::Checking | Phase::HandingOver | Phase::Ready | Phase::Unhealthy => {
                self.last_heard.filter(|_| self.offline)
            }
            _ => None,
        }
    }

    fn last_sign_of_life(&self) -> Option<Timestamp> {
        let own_step = matches!(
            self.phase,
            Phase::Booting | Phase::Installing | Phase::Rebooting | Phase::Failed
        );
        self.last_heard.max(own_step.then_some(self.since))
    }
}

impl<'a> Peers<'a> {
    /// Sums up all records, and matches unknown clients to the armed nodes that are silent.
    pub fn of(cluster: &'a Cluster, records: &Records, unknown: &[UnknownClient]) -> Self {
        let mut peers = Self::default();
        let mut awaited = Awaited::default();
        for node in cluster.nodes() {
            let Some(record) = records.get(&node.name).filter(|one| one.is_managed(node)) else {
                continue;
            };
            let silent = record.silent_since().filter(|_| record.hint.is_none());
            if let Some(chassis) = &node.chassis {
                let counts = peers.chassis.entry(chassis).or_default();
                match silent {
                    Some(_) => counts.silent += 1,
                    None => counts.last = counts.last.max(record.last_sign_of_life()),
                }
            }
            if let Some(since) = silent.filter(|_| record.phase == Phase::Armed)
                && !unknown.is_empty()
            {
                awaited.add(cluster, node, since);
            }
            if let Some(report) = record.report.as_ref().filter(|_| record.arming.is_none()) {
                for probe in node.settings.probes.keys() {
                    let (ran, passed) = peers.probes.entry(probe).or_default();
                    let has_passed = report.probes.contains(probe);
                    *ran += usize::from(has_passed || report.failed_probes.contains_key(probe));
                    *passed += usize::from(has_passed);
                }
            }
        }
        // The surest evidence comes last, and so stays.
        let mut claims = Vec::from_iter(unknown.iter().filter_map(|client| {
            let (link, node) = awaited.claimed_by(cluster, client)?;
            Some((link, client.mac, node))
        }));
        claims.sort_by_key(|&(link, mac, _)| (link, mac));
        for (link, mac, node) in claims {
            let text = format!("the undeclared MAC {mac} asks to boot{}", link.words());
            (peers.stand_ins).insert(&node.name, Cause::UndeclaredMac.because(text));
        }
        peers
    }

    /// A hint, if an unknown client seems to be this node.
    pub(super) fn stand_in(&self, node: &Node) -> Option<Hint> {
        self.stand_ins.get(&*node.name).cloned()
    }

    /// A hint, if several nodes of its chassis are silent and none was heard after `since`.
    pub(super) fn silent_chassis(&self, node: &Node, since: Timestamp) -> Option<Hint> {
        let chassis = node.chassis.as_deref()?;
        let counts = self.chassis.get(chassis)?;
        (counts.silent > 1 && counts.last < Some(since)).then(|| {
            Cause::ChassisSilent.because(format!("nothing in the chassis {chassis} is heard"))
        })
    }

    pub(super) fn fails_everywhere(&self, probe: &str) -> bool {
        matches!(self.probes.get(probe), Some((2.., 0)))
    }
}

/// Why an unknown client is taken for a node, the weakest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    OnlyOneAwaited,
    NearMac,
    SwitchPort,
}

impl Link {
    fn words(self) -> &'static str {
        match self {
            Self::OnlyOneAwaited => ", and no other node is awaited on its network",
            Self::NearMac => ", and is probably another port of this machine",
            Self::SwitchPort => " from its switch port",
        }
    }
}

/// The armed nodes that have not been heard.
#[derive(Default)]
struct Awaited<'a> {
    since: HashMap<&'a str, Timestamp>,
    by_mac: BTreeMap<u64, &'a Node>,
    by_network: HashMap<&'a str, Vec<&'a Node>>,
}

impl<'a> Awaited<'a> {
    fn add(&mut self, cluster: &'a Cluster, node: &'a Node, since: Timestamp) {
        self.since.insert(&node.name, since);
        (self.by_mac).extend(node.macs.iter().map(|mac| (number(mac), node)));
        if let Some(network) = cluster.network_of(node.address) {
            self.by_network.entry(&network.name).or_default().push(node);
        }
    }

    fn claimed_by(&self, cluster: &'a Cluster, client: &UnknownClient) -> Option<(Link, &'a Node)> {
        let on_port = (client.switch.as_ref()).and_then(|port| cluster.node_on_port(port));
        let mac = number(&client.mac);
        let near =
            (self.by_mac).range(mac.saturating_sub(SAME_BOARD)..=mac.saturating_add(SAME_BOARD));
        let nearest = near.min_by_key(|(known, _)| known.abs_diff(mac));
        let on_network = self.by_network.get(&*client.network).map(Vec::as_slice);
        let (link, node) = match (on_port, nearest, on_network) {
            (Some(node), ..) => (Link::SwitchPort, node),
            (_, Some((_, node)), _) => (Link::NearMac, *node),
            (.., Some([node])) => (Link::OnlyOneAwaited, *node),
            _ => return None,
        };
        // Its firmware may be quicker than its manager's answer, from which the wait counts.
        let waited = self
            .since
            .get(&*node.name)?
            .duration_since(client.last_seen);
        (waited.as_mins() < 1).then_some((link, node))
    }
}

fn number(mac: &HardwareAddress) -> u64 {
    (mac.bytes().iter()).fold(0, |number, &byte| (number << 8) | u64::from(byte))
}
