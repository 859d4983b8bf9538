//! What is written about each node, at a rate that one node cannot turn into a flood.

use std::collections::HashMap;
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
    recent: Mutex<HashMap<(String, bool), Recent>>,
}

/// A node's lines of one kind in its current minute.
struct Recent {
    began: Instant,
    count: u32,
    last: String,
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
        let fresh = || Recent {
            began: Instant::now(),
            count: 0,
            last: String::new(),
        };
        let mut all = self.recent.lock();
        let recent = all
            .entry((name.to_owned(), from_wire))
            .or_insert_with(fresh);
        if recent.began.elapsed() >= MINUTE {
            *recent = fresh();
        }
        if from_wire && recent.last == text {
            return None;
        }
        recent.last.clone_from(&text);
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
