//! Which nodes may fetch pieces from the head now. If all did, each piece would take so long that
//! nobody had one to pass on.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

/// The most nodes that feed a sound swarm. Of a small one, every third node does.
pub const FEEDERS: usize = 8;
/// The limit once starved nodes are counted in. So many fill the link of a head that is much faster
/// than theirs.
pub const MOST: usize = 64;
/// A turn ends when no piece was asked for in this time. So a head whose link is busy with other
/// things takes on more nodes, and the swarm gets its share.
const LAPSE: Duration = Duration::from_millis(1500);

/// When each node that has a turn last asked for a piece.
#[derive(Default)]
pub struct Turns {
    feeders: HashMap<Ipv4Addr, Instant>,
    starved: HashMap<Ipv4Addr, Instant>,
}

impl Turns {
    /// Whether `node`, which is one of `nodes`, gets the piece that it asks for.
    pub fn admit(&mut self, node: Ipv4Addr, nodes: usize, is_starved: bool, now: Instant) -> bool {
        let take = |turns: &mut HashMap<_, Instant>, limit| {
            turns.retain(|other, asked| *other != node && now - *asked < LAPSE);
            turns.len() < limit && turns.insert(node, now).is_none()
        };
        take(&mut self.feeders, FEEDERS.min(nodes.div_ceil(3)))
            || is_starved && take(&mut self.starved, MOST - FEEDERS)
    }
}
