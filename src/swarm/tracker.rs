//! The nodes that share one file: what each has, and whether its peers serve it well enough.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::Transfer;
use super::mesh::{Mesh, Place};
use super::torrent::piece_length;
use super::turns::Turns;

/// For each so many nodes, they wait a second longer between requests, up to a limit.
const NODES_FOR_A_SECOND: usize = 48;
const LONGEST_PAUSE: usize = 5;
/// A node's pace is judged over so many pauses, and it is dropped after so many without a word.
const PAUSES: u32 = 4;
/// How long a node that has the torrent may take to start its engine.
const START: Duration = Duration::from_secs(120);
/// A node is starved if the fastest one gets so many times what its peers give it.
const STARVED: f64 = 4.0;

/// What an engine tells the tracker.
#[derive(Clone, Copy, Deserialize)]
pub struct Announce {
    pub port: u16,
    /// The bytes that it lacks.
    pub left: u64,
}

struct Member {
    /// `None` until its engine has announced itself.
    port: Option<u16>,
    heard: Instant,
    received: u64,
    from_head: u64,
    /// When its pace was last judged, and how things stood.
    judged: (Instant, Transfer),
    is_starved: bool,
}

impl Member {
    fn new(now: Instant) -> Self {
        Self {
            port: None,
            heard: now,
            received: 0,
            from_head: 0,
            judged: (now, Transfer::default()),
            is_starved: false,
        }
    }

    fn transfer(&self, size: u64) -> Transfer {
        Transfer {
            size,
            received: self.received,
            from_peers: self.received.saturating_sub(self.from_head),
        }
    }
}

/// The tracker of one file. It stores nothing, since every node soon announces itself again.
pub struct Swarm {
    size: u64,
    members: HashMap<Ipv4Addr, Member>,
    /// The most nodes that it has had, or was to expect.
    most_members: usize,
    mesh: Mesh,
    turns: Turns,
    /// The highest pace of late in bytes a second, and when it was seen.
    fastest: (f64, Instant),
    swept: Instant,
}

impl Swarm {
    /// More nodes than this change nothing about the pause.
    pub const CROWD: usize = NODES_FOR_A_SECOND * LONGEST_PAUSE;

    pub fn new(size: u64, now: Instant) -> Self {
        Self {
            size,
            members: HashMap::new(),
            most_members: 0,
            mesh: Mesh::new(fastrand::u64(..)),
            turns: Turns::default(),
            fastest: (0.0, now),
            swept: now,
        }
    }

    /// How long a node is to wait between announcements, and after a piece was refused.
    pub fn pause(&self) -> Duration {
        Duration::from_secs(LONGEST_PAUSE.min(1 + self.most_members / NODES_FOR_A_SECOND) as u64)
    }

    /// Notes that a node is about to start its engine, and that so many `others` boot its build.
    pub fn join(&mut self, node: Ipv4Addr, others: usize, now: Instant) {
        self.members.insert(node, Member::new(now));
        self.most_members = self.most_members.max(self.members.len()).max(others);
    }

    /// Returns the node's peers, and how far it has got.
    pub fn announce(
        &mut self,
        node: Ipv4Addr,
        place: &Place,
        said: Announce,
        now: Instant,
    ) -> (Vec<SocketAddrV4>, Transfer) {
        if !self.members.contains_key(&node) {
            self.join(node, 0, now);
        }
        let period = self.pause() * PAUSES;
        let member = self.members.entry(node).or_insert(Member::new(now));
        (member.heard, member.received) = (now, self.size.saturating_sub(said.left));
        let is_new = member.port.replace(said.port).is_none();
        if is_new {
            // We do not know who gave it what it has already.
            member.from_head = member.from_head.max(member.received);
        }
        let (transfer, (since, before)) = (member.transfer(self.size), member.judged);
        if is_new {
            member.judged = (now, transfer);
        } else if now - since >= period {
            let pace = |bytes: u64, before| {
                bytes.saturating_sub(before) as f64 / (now - since).as_secs_f64()
            };
            let own = pace(transfer.received, before.received);
            if own >= self.fastest.0 || now - self.fastest.1 > 2 * period {
                self.fastest = (own, now);
            }
            let from_peers = pace(transfer.from_peers, before.from_peers);
            member.is_starved = from_peers * STARVED <= self.fastest.0;
            member.judged = (now, transfer);
        }
        member.is_starved &= !transfer.is_done();
        let is_starved = member.is_starved;
        // A peer that has all may leave at any moment, and unheard, so others are found beforehand.
        let is_done = |peer| (self.members.get(peer)).is_some_and(|it| it.received == self.size);
        let may_lose_one = !transfer.is_done() && self.mesh.near(node).iter().any(is_done);
        let peers = self.mesh.offer(node, place, is_starved || may_lose_one);
        let useful = |peer| {
            let other = self.members.get(&peer)?;
            let has_use = !transfer.is_done() || other.received < self.size;
            Some(SocketAddrV4::new(peer, other.port.filter(|_| has_use)?))
        };
        (peers.into_iter().filter_map(useful).collect(), transfer)
    }

    /// Whether the head sends a node the `bytes` that it asks for.
    pub fn admit(&mut self, node: Ipv4Addr, bytes: u64, now: Instant) -> bool {
        let nodes = self.members.len().max(1);
        let member = self.members.entry(node).or_insert(Member::new(now));
        // aria2 keeps a piece that we refuse for its next try, and asks no peer for it.
        let is_last =
            member.port.is_some() && self.size - member.received <= piece_length(self.size);
        let is_admitted = is_last || self.turns.admit(node, nodes, member.is_starved, now);
        if is_admitted {
            member.from_head = member.from_head.saturating_add(bytes.min(self.size));
        }
        is_admitted
    }

    /// Drops the nodes that have gone, at most once a second. Returns whether any is left.
    pub fn sweep(&mut self, now: Instant) -> bool {
        if now - self.swept >= Duration::from_secs(1) {
            self.swept = now;
            let silence = self.pause() * (PAUSES + 1);
            (self.members).retain(|_, one| now - one.heard < one.port.map_or(START, |_| silence));
            self.mesh.retain(|node| self.members.contains_key(node));
        }
        !self.members.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::super::turns::{FEEDERS, MOST};
    use super::*;

    const SIZE: u64 = 1 << 30;

    /// For 30 seconds, each of 200 nodes asks the head for a megabyte a second, and gets what
    /// `from_peers` says from the others. Returns those that the head serves in the end.
    fn served(from_peers: impl Fn(u32) -> u64) -> Vec<u32> {
        let start = Instant::now();
        let (mut swarm, mut left) = (Swarm::new(SIZE, start), [SIZE; 200]);
        let mut second = |second| {
            let now = start + Duration::from_secs(second);
            let mut is_served = |number: &u32| {
                let (node, left) = ((*number).into(), &mut left[*number as usize]);
                let is_admitted = swarm.admit(node, 1 << 20, now);
                *left -= from_peers(*number) + (u64::from(is_admitted) << 20);
                let (port, left) = (6881, *left);
                swarm.announce(node, &Place::Unknown, Announce { port, left }, now);
                is_admitted
            };
            Vec::from_iter((0..200).filter(&mut is_served))
        };
        Vec::from_iter((0..30).map(&mut second)).remove(29)
    }

    #[test]
    fn the_head_feeds_a_few_and_those_whose_peers_are_slow_or_missing() {
        assert_eq!(served(|_| 8 << 20).len(), FEEDERS);
        let slow = served(|number| if number == 150 { 1 << 20 } else { 8 << 20 });
        assert_eq!(slow[FEEDERS..], [150]);
        assert_eq!(served(|_| 0).len(), MOST);
    }

    #[test]
    fn a_silent_node_is_no_longer_offered_and_loses_its_turn() {
        let start = Instant::now();
        let mut swarm = Swarm::new(SIZE, start);
        let announce = |swarm: &mut Swarm, number: u32, now| {
            let (port, left) = (6881, u64::MAX);
            swarm.sweep(now);
            swarm.announce(number.into(), &Place::Unknown, Announce { port, left }, now)
        };
        announce(&mut swarm, 0, start);
        assert!(swarm.admit(0.into(), u64::MAX, start));
        assert!(!announce(&mut swarm, 99, start).0.is_empty());
        assert!(!swarm.admit(99.into(), 1, start));

        let (port, left) = (6881, piece_length(SIZE));
        swarm.announce(98.into(), &Place::Unknown, Announce { port, left }, start);
        assert!(swarm.admit(98.into(), left, start), "a last piece waits");

        let later = start + Duration::from_secs(6);
        assert_eq!(announce(&mut swarm, 99, later).0, []);
        assert!(swarm.admit(99.into(), 1, later));
        assert!(!swarm.sweep(later + START));
    }
}
