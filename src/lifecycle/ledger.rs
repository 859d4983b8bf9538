//! All nodes' records, with the way back to what is on disk, and whose machine each MAC and serial
//! number is.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::identity::Mark;
use super::{Phase, Record, Records};

/// The records in memory. Each change can be undone until it has reached the disk.
#[derive(Default)]
pub struct Ledger {
    /// The current records. Those of nodes that left the inventory stay, so that a rollback loses
    /// no key.
    records: Records,
    /// For each record that has changes on their way to the disk, what is there now.
    on_disk: Records,
    /// By MAC or serial number, the nodes whose machines have it.
    holders: HashMap<Mark, BTreeSet<String>>,
    has_serials: bool,
}

/// A change that was made to a record.
pub struct Changed {
    pub before: Box<Record>,
    /// It is more than an observation, and is undone unless it reaches the disk.
    pub matters: bool,
    /// It is more than the times of a hello and a report, which no status shows.
    pub is_news: bool,
}

impl Ledger {
    pub fn new(stored: Records) -> Self {
        let mut ledger = Self::default();
        for (name, record) in stored {
            ledger.put(&name, record);
        }
        ledger
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    /// A copy of a node's record, which is blank if it has none yet.
    pub fn record(&self, name: &str) -> Record {
        (self.records.get(name)).map_or_else(Record::default, |one| (**one).clone())
    }

    /// Whether any machine has told us a serial number.
    pub fn has_serials(&self) -> bool {
        self.has_serials
    }

    /// The nodes whose machines have this mark.
    pub(super) fn holders(&self, mark: &Mark) -> impl Iterator<Item = &String> + use<'_> {
        self.holders.get(mark).into_iter().flatten()
    }

    /// Changes a record. Returns the closure's result, and the change if there is one to store. One
    /// more hello is not, and reaches the disk with the record's next change.
    pub fn change<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Record, &Self) -> T,
    ) -> (T, Option<Changed>) {
        let old = self.records.get(name).map(|one| &**one);
        let mut record = old.cloned().unwrap_or_default();
        let result = change(&mut record, self);
        if old == Some(&record) {
            return (result, None);
        }
        let before = self.put(name, Box::new(record));
        let record = &self.records[name];
        if before == *record {
            return (result, None);
        }
        let mut observed = before.clone();
        observed.observe_like(record);
        let matters = observed != *record;
        if matters && !self.on_disk.contains_key(name) {
            self.on_disk.insert(name.to_owned(), observed);
        }
        let is_news = matters || (&before.hint, &before.trace) != (&record.hint, &record.trace);
        let was_heard = |record: &Record| record.last_heard > Some(record.since);
        let is_heartbeat = !is_news
            && before.examined.at == record.examined.at
            && was_heard(&before)
            && was_heard(record);
        let changed = Changed {
            before,
            matters,
            is_news,
        };
        (result, (!is_heartbeat).then_some(changed))
    }

    /// Makes a change that [`Self::undo`] leaves, since the caller keeps it by other means.
    pub fn assume<T>(
        &mut self,
        name: &str,
        change: impl Fn(&mut Record, &Self) -> T,
    ) -> (T, Option<Changed>) {
        let on_disk = self.on_disk.remove(name);
        let result = self.change(name, &change);
        self.on_disk.remove(name);
        if let Some(mut on_disk) = on_disk {
            change(&mut on_disk, self);
            self.on_disk.insert(name.to_owned(), on_disk);
        }
        result
    }

    /// Notes that these versions have reached the disk.
    pub fn stored(&mut self, written: &Records) {
        for (name, written) in written {
            if let Some(on_disk) = self.on_disk.get_mut(name) {
                on_disk.clone_from(written);
                on_disk.observe_like(&self.records[name]);
                if *on_disk == self.records[name] {
                    self.on_disk.remove(name);
                }
            }
        }
    }

    /// Returns each record to what is on disk, after a failed write. Gives the names of those that
    /// it reset.
    pub fn undo(&mut self) -> Vec<String> {
        let mut names = Vec::new();
        for (name, mut record) in std::mem::take(&mut self.on_disk) {
            record.observe_like(&self.records[&name]);
            self.put(&name, record);
            names.push(name);
        }
        names
    }

    pub fn clock_was_set(&mut self, from: Timestamp, to: Timestamp) {
        for record in self.records.values_mut().chain(self.on_disk.values_mut()) {
            record.clock_was_set(from, to);
        }
    }

    /// Replaces a record and indexes its machine. Returns the record that was there.
    fn put(&mut self, name: &str, record: Box<Record>) -> Box<Record> {
        let before = self.records.insert(name.to_owned(), record);
        let (before, record) = (before.unwrap_or_default(), &self.records[name]);
        if (&before.report, &before.erased_machine) != (&record.report, &record.erased_machine) {
            for mark in before.machine().marks() {
                let holders = self.holders.entry(mark.clone()).or_default();
                holders.remove(name);
                if holders.is_empty() {
                    self.holders.remove(&mark);
                }
            }
            for mark in record.machine().marks() {
                self.has_serials |= matches!(mark, Mark::Serial(_));
                let holders = self.holders.entry(mark).or_default();
                holders.insert(name.to_owned());
            }
        }
        before
    }
}

impl Record {
    /// Copies what is only seen on the wire, and may be lost in a crash.
    fn observe_like(&mut self, other: &Self) {
        self.last_heard = other.last_heard;
        self.hint.clone_from(&other.hint);
        self.trace.clone_from(&other.trace);
        // Without the time of a report that said nothing new, the node is only asked again.
        if (self.phase == Phase::Ready || self.stays_unhealthy()) && self.report == other.report {
            self.examined.at = other.examined.at;
        }
    }
}
