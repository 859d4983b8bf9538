//! What managers last said of their nodes' power.

use std::collections::HashMap;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::inventory::Node;
use crate::lifecycle::{Cause, ManagerSays, Phase, Record, State};

/// The last reading of each node.
#[derive(Default)]
pub struct PowerReadings(Mutex<HashMap<String, PowerReading>>);

/// One answer of a node's manager, and when it was asked.
#[derive(Clone)]
pub struct PowerReading {
    pub asked: Timestamp,
    pub says: ManagerSays,
    /// The node had gone quiet by then.
    pub was_quiet: bool,
}

impl PowerReadings {
    /// A node's last reading, unless it has been heard since, or has only since become overdue.
    pub fn fresh(&self, node: &Node, record: &Record) -> Option<PowerReading> {
        let reading = self.0.lock().get(&node.name).cloned()?;
        let is_fresh =
            reading.asked >= record.since() && Some(reading.asked) >= record.last_heard();
        (is_fresh && (reading.was_quiet || !is_quiet(node, record))).then_some(reading)
    }

    pub fn set(&self, name: &str, reading: PowerReading) {
        self.0.lock().insert(name.to_owned(), reading);
    }

    /// Drops a node's reading, because we have changed its power.
    pub fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

/// Whether we wait in vain to hear from a node.
pub fn is_quiet(node: &Node, record: &Record) -> bool {
    record.cause() == Some(Cause::NotStarted)
        || match record.state(node, Timestamp::now()).0 {
            State::Stalled => record.phase() != Phase::HandingOver,
            state => state == State::Offline,
        }
}
