//! How far each booting node has got with its image. Nothing here is stored.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::lifecycle::{Cause, Hint, Record};
use crate::swarm::Transfer;

/// A transfer that gains nothing for so long is stuck.
const STUCK: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Transfers(Mutex<HashMap<String, Progress>>);

/// What was last seen of a node's transfer.
#[derive(Clone)]
pub struct Progress {
    pub transfer: Transfer,
    /// How many peers it was offered, or `None` if it fetches from the head alone.
    pub peers: Option<usize>,
    /// The token of its boot window.
    window: String,
    heard: Instant,
    gained: Instant,
}

impl Transfers {
    /// Returns what was seen before in the same boot window.
    pub fn note(
        &self,
        node: &str,
        window: &str,
        transfer: Transfer,
        peers: Option<usize>,
    ) -> Option<Progress> {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let before = all.remove(node).filter(|seen| seen.window == window);
        let same = (before.as_ref()).filter(|seen| seen.transfer.received == transfer.received);
        let seen = Progress {
            transfer,
            peers,
            window: window.to_owned(),
            heard: now,
            gained: same.map_or(now, |seen| seen.gained),
        };
        all.insert(node.to_owned(), seen);
        before
    }

    /// The transfer of the boot that the node is in.
    pub fn of(&self, node: &str, record: &Record) -> Option<Progress> {
        let window = record.window().filter(|_| !record.is_loading())?;
        let all = self.0.lock();
        let seen = all.get(node).filter(|seen| seen.window == window.token);
        seen.cloned()
    }

    /// Forgets the transfer of an earlier attempt.
    pub fn forget(&self, node: &str) {
        self.0.lock().remove(node);
    }
}

impl Progress {
    /// What is wrong at `now`, if it is stuck.
    pub fn fault(&self, now: Instant) -> Option<Hint> {
        let text = match self.peers {
            _ if self.transfer.is_done() || now - self.gained < STUCK => return None,
            None => "its image has stopped arriving from the head",
            Some(_) if now - self.heard >= STUCK => "it went silent while it fetched its image",
            Some(0) => "its swarm is stuck: it has no peers, and gets nothing from the head",
            Some(_) => "its swarm is stuck: neither its peers nor the head send it anything",
        };
        Some(Cause::ImageStuck.because(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unfinished_transfer_that_gains_nothing_is_stuck() {
        let fault = |received, peers, silent: bool| {
            let gained = Instant::now();
            let seen = Progress {
                transfer: Transfer {
                    size: 10,
                    received,
                    from_peers: 0,
                },
                peers,
                window: String::new(),
                heard: if silent { gained } else { gained + STUCK },
                gained,
            };
            assert_eq!(seen.fault(gained + STUCK / 2), None);
            seen.fault(gained + STUCK).map(|hint| hint.text)
        };
        assert_eq!(fault(10, Some(3), true), None);
        assert!(fault(9, Some(3), true).unwrap().contains("went silent"));
        assert!(fault(9, Some(3), false).unwrap().contains("its peers"));
        assert!(fault(9, Some(0), false).unwrap().contains("no peers"));
        assert!(fault(9, None, true).unwrap().contains("from the head"));
    }
}
