//! Which nodes of a swarm are offered to each other: several in a rack, and few between racks,
//! since every link out of a rack may bring it the same piece again.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use fastrand::Rng;

/// The links that a node has in its rack. aria2 sends to about four peers at a time.
const LINKS: usize = 6;
/// The links that a rack has to others. With three, the racks hang together when one is lost.
const UPLINKS: usize = 3;
/// A link goes to the best of so many random nodes, which costs the same in a swarm of any size.
const SAMPLE: usize = 3;

/// What the nodes behind one uplink have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Rack(u32),
    Switch(String),
    Unknown,
}

struct Peer {
    place: Place,
    near: Vec<Ipv4Addr>,
    far: Vec<Ipv4Addr>,
}

#[derive(Default)]
struct Rack {
    peers: Vec<Ipv4Addr>,
    /// For each link out of it, where that leads.
    uplinks: Vec<Place>,
}

/// The links between the nodes of one swarm. Each link is offered to both its ends.
pub struct Mesh {
    peers: HashMap<Ipv4Addr, Peer>,
    all: Vec<Ipv4Addr>,
    racks: HashMap<Place, Rack>,
    random: Rng,
}

impl Mesh {
    pub fn new(seed: u64) -> Self {
        Self {
            peers: HashMap::new(),
            all: Vec::new(),
            racks: HashMap::new(),
            random: Rng::with_seed(seed),
        }
    }

    /// Adds the node if it is new, makes up for links that it lacks, and returns its peers, the
    /// near ones first. One that `wants_more` gets twice as many.
    pub fn offer(&mut self, node: Ipv4Addr, place: &Place, wants_more: bool) -> Vec<Ipv4Addr> {
        let peer = self.peers.entry(node).or_insert_with(|| {
            self.all.push(node);
            let rack = self.racks.entry(place.clone()).or_default();
            rack.peers.push(node);
            Peer {
                place: place.clone(),
                near: Vec::new(),
                far: Vec::new(),
            }
        });
        let place = peer.place.clone();
        // Half at a time, so that those who come later find room.
        for _ in 0..LINKS / 2 {
            if self.peers[&node].near.len() < if wants_more { 2 * LINKS } else { LINKS } {
                self.link_near(node, &place);
            }
        }
        let rack = &self.racks[&place];
        let has_its_share = self.peers[&node].far.len() * rack.peers.len() >= UPLINKS;
        if rack.uplinks.len() < UPLINKS && !has_its_share {
            self.link_far(node, &place);
        }
        let peer = &self.peers[&node];
        [&peer.near[..], &peer.far].concat()
    }

    /// The node's peers in its own rack.
    pub fn near(&self, node: Ipv4Addr) -> &[Ipv4Addr] {
        self.peers.get(&node).map_or(&[], |peer| &peer.near)
    }

    fn link_near(&mut self, node: Ipv4Addr, place: &Place) {
        let known = &self.peers[&node].near;
        let best = (circle(&self.racks[place].peers, &mut self.random))
            .filter(|other| *other != node && !known.contains(other))
            .take(SAMPLE)
            .min_by_key(|other| self.peers[other].near.len());
        for (from, to) in best
            .into_iter()
            .flat_map(|best| [(node, best), (best, node)])
        {
            (self.peers.entry(from)).and_modify(|peer| peer.near.push(to));
        }
    }

    fn link_far(&mut self, node: Ipv4Addr, place: &Place) {
        let (known, uplinks) = (&self.peers[&node].far, &self.racks[place].uplinks);
        let best = ((0..4 * SAMPLE).filter_map(|_| self.random.choice(&self.all).copied()))
            .filter(|other| self.peers[other].place != *place && !known.contains(other))
            .take(SAMPLE)
            .min_by_key(|other| {
                let Peer { place, far, .. } = &self.peers[other];
                let theirs = self.racks[place].uplinks.len();
                (uplinks.contains(place), theirs, far.len())
            });
        for (from, to) in best
            .into_iter()
            .flat_map(|best| [(node, best), (best, node)])
        {
            let (here, there) = (&self.peers[&from].place, &self.peers[&to].place);
            (self.racks.entry(here.clone())).and_modify(|rack| rack.uplinks.push(there.clone()));
            (self.peers.entry(from)).and_modify(|peer| peer.far.push(to));
        }
    }

    /// Drops the nodes that do not pass `stays`, with their links.
    pub fn retain(&mut self, stays: impl Fn(&Ipv4Addr) -> bool) {
        self.all.retain(&stays);
        self.peers.retain(|node, peer| {
            peer.near.retain(&stays);
            peer.far.retain(&stays);
            stays(node)
        });
        self.racks.retain(|_, rack| {
            rack.peers.retain(&stays);
            let far = rack.peers.iter().flat_map(|node| &self.peers[node].far);
            rack.uplinks = far.map(|other| self.peers[other].place.clone()).collect();
            !rack.peers.is_empty()
        });
    }
}

/// A few of `nodes` at random, and then all of them, so that a small rack's last one is found too.
fn circle(nodes: &[Ipv4Addr], random: &mut Rng) -> impl Iterator<Item = Ipv4Addr> {
    let few = Vec::from_iter((0..SAMPLE).filter_map(|_| random.choice(nodes)));
    few.into_iter().chain(nodes).copied()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Lets each of `nodes` announce a few times, in racks of `size`.
    fn settle(mesh: &mut Mesh, nodes: impl Iterator<Item = u32> + Clone, size: u32) {
        for number in (0..4).flat_map(|_| nodes.clone()) {
            mesh.offer(number.into(), &Place::Rack(number / size), false);
        }
    }

    fn is_connected(mesh: &Mesh) -> bool {
        let (mut found, mut next) = (HashSet::new(), vec![mesh.all[0]]);
        while let Some(node) = next.pop() {
            if found.insert(node) {
                next.extend(mesh.peers[&node].near.iter().chain(&mesh.peers[&node].far));
            }
        }
        found.len() == mesh.all.len()
    }

    #[test]
    fn a_room_hangs_together_with_few_links_between_racks_also_after_losses() {
        for (count, size) in [(2, 1), (3, 40), (64, 1), (80, 40), (252, 14), (2000, 40)] {
            for seed in 0..5 {
                let mut mesh = Mesh::new(seed);
                settle(&mut mesh, 0..count, size);
                assert!(is_connected(&mesh), "{count} in racks of {size}");
                let far: usize = mesh.racks.values().map(|rack| rack.uplinks.len()).sum();
                assert!(far <= 2 * UPLINKS * mesh.racks.len());
                assert!(mesh.peers.values().all(|peer| peer.near.len() <= 3 * LINKS));

                let stays = |number: &u32| number % 3 == 1;
                mesh.retain(|node| stays(&node.to_bits()));
                settle(&mut mesh, (0..count).filter(stays), size);
                assert!(is_connected(&mesh), "a third of {count} in racks of {size}");
            }
        }
    }

    #[test]
    fn near_peers_come_first_and_a_starved_node_gets_more() {
        let mut mesh = Mesh::new(0);
        settle(&mut mesh, 0..80, 40);
        for number in 0..40 {
            let mut offer = |starved| mesh.offer(number.into(), &Place::Rack(0), starved);
            let peers = offer(false);
            assert!(peers.is_sorted_by_key(|peer| peer.to_bits() / 40));
            assert!(peers.len() >= LINKS && !peers.contains(&number.into()));
            offer(true);
            assert!(offer(true).len() >= 2 * LINKS);
        }
    }
}
