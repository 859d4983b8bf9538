//! What is written about each node, at a rate that one node cannot turn into a flood.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::store::{Entry, Store};

const MINUTE: Duration = Duration::from_secs(60);
/// The limit for each node, on steps and on wire events. They count apart, since anyone can cause
/// the latter.
const LINES_A_MINUTE: u32 = 300;

/// Writes the nodes' timelines.
pub struct Timeline {
    store: Arc<Store>,
    /// By node, its steps and its wire events.
    recent: Mutex<HashMap<String, [Recent; 2]>>,
}

/// A node's lines of one kind in its current minute.
#[derive(Clone, Copy)]
struct Recent {
    began: Instant,
    count: u32,
    /// The hash of the last one.
    last: Option<u64>,
}

impl Timeline {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            recent: Mutex::default(),
        }
    }

    /// Adds a line. A step goes to the log too, and a wire event that is repeated is not written
    /// again.
    pub fn add(&self, name: &str, from_wire: bool, text: String, at: Timestamp) {
        let Some(text) = self.admit(name, from_wire, text) else {
            return;
        };
        if !from_wire {
            tracing::info!("{name}: {text}");
        }
        self.store.note(Entry {
            node: name.to_owned(),
            at,
            from_wire,
            text,
        });
    }

    fn admit(&self, name: &str, from_wire: bool, text: String) -> Option<String> {
        let fresh = Recent {
            began: Instant::now(),
            count: 0,
            last: None,
        };
        let mut all = self.recent.lock();
        let hash = Some(all.hasher().hash_one(&text));
        let kinds = match all.get_mut(name) {
            Some(kinds) => kinds,
            None => all.entry(name.to_owned()).or_insert([fresh; 2]),
        };
        let recent = &mut kinds[usize::from(from_wire)];
        if fresh.began - recent.began >= MINUTE {
            *recent = fresh;
        }
        if from_wire && recent.last == hash {
            return None;
        }
        recent.last = hash;
        recent.count = recent.count.saturating_add(1);
        match recent.count {
            ..LINES_A_MINUTE => Some(text),
            LINES_A_MINUTE => {
                Some("(too many lines; the rest of this minute's are dropped)".into())
            }
            _ => None,
        }
    }
}
