//! Every node's record in memory, and the inventory they are judged by. Both change under one
//! lock, so no request meets an arming that the inventory in service has made void.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::view::View;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Hint, Newcomer, Peers, Record, Sighting};
use crate::store::{Entry, Store};

pub struct Fleet {
    view: ArcSwap<View>,
    /// Records of nodes that left the inventory stay, so that a rollback loses no key.
    records: Mutex<HashMap<String, Record>>,
    /// Each node's last annotation, so that a repeated packet is not written again.
    annotations: Mutex<HashMap<String, (String, Timestamp)>>,
    store: Arc<Store>,
    started: Timestamp,
    /// Some node's phase has changed.
    pub changed: Notify,
}

impl Fleet {
    pub fn new(view: View, records: HashMap<String, Record>, store: Arc<Store>) -> Self {
        Self {
            view: ArcSwap::from_pointee(view),
            records: Mutex::new(records),
            annotations: Mutex::default(),
            store,
            started: Timestamp::now(),
            changed: Notify::new(),
        }
    }

    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    pub fn record(&self, name: &str) -> Record {
        self.records.lock().get(name).cloned().unwrap_or_default()
    }

    pub fn peers<'a>(&self, cluster: &'a Cluster, newcomers: &[Newcomer]) -> Peers<'a> {
        Peers::of(cluster, &self.records.lock(), newcomers)
    }

    /// The nodes that have a record which passes `test`.
    pub fn matching<'a>(
        &self,
        cluster: &'a Cluster,
        test: impl Fn(&Node, &Record) -> bool,
    ) -> Vec<&'a Node> {
        let records = self.records.lock();
        let passes = |node: &&Node| records.get(&node.name).is_some_and(|one| test(node, one));
        cluster.nodes().iter().filter(passes).collect()
    }

    /// For a look at many records, or at one without a copy. All changes wait meanwhile.
    pub fn read<T>(&self, look: impl FnOnce(&HashMap<String, Record>) -> T) -> T {
        look(&self.records.lock())
    }

    pub fn armed_images(&self) -> HashSet<String> {
        let records = self.records.lock();
        let armings = records.values().filter_map(|record| record.arming.as_ref());
        let one_offs = records.values().filter_map(Record::one_off);
        let images = armings.map(|arming| &arming.image);
        (images.chain(one_offs.map(|entry| &entry.image)).cloned()).collect()
    }

    /// Changes a node's record, and queues it for the disk if it differs. `None` if the node has
    /// left the inventory.
    pub fn update<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Record, &Cluster, &Node, Timestamp) -> T,
    ) -> Option<T> {
        let mut records = self.records.lock();
        let view = self.view.load();
        let node = view.cluster.node(name)?;
        let record = records.entry(node.name.clone()).or_default();
        let (before, now) = (record.clone(), Timestamp::now());
        record.review(&view.cluster, node, self.started, now);
        let result = change(record, &view.cluster, node, now);
        self.save(name, before, record, now);
        Some(result)
    }

    /// Like [`Self::update`], but also for a node that has left the inventory.
    pub fn amend<T>(&self, name: &str, change: impl FnOnce(&mut Record) -> T) -> T {
        let mut records = self.records.lock();
        let record = records.entry(name.to_owned()).or_default();
        let before = record.clone();
        let result = change(record);
        self.save(name, before, record, Timestamp::now());
        result
    }

    /// Those that have left the inventory too.
    pub fn names_where(&self, holds: impl Fn(&str, &Record) -> bool) -> Vec<String> {
        let records = self.records.lock();
        let found = records.iter().filter(|(name, record)| holds(name, record));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// Puts another inventory in service, and returns the nodes that this disarmed.
    pub fn switch(&self, view: View) -> Vec<String> {
        let records = self.records.lock();
        self.view.store(Arc::new(view));
        self.changed.notify_one();
        self.review_all(records)
    }

    /// Lets time pass: armings expire, idle windows close, silent nodes go offline.
    pub fn review(&self) {
        self.review_all(self.records.lock());
    }

    fn review_all(&self, mut records: MutexGuard<HashMap<String, Record>>) -> Vec<String> {
        let (view, now) = (self.view.load(), Timestamp::now());
        let mut disarmed = Vec::new();
        for (name, record) in records.iter_mut() {
            let node = view.cluster.node(name);
            let due = match node {
                Some(node) => record.review_is_due(&view.cluster, node, self.started, now),
                None => record.is_armed() || record.window.is_some(),
            };
            if !due {
                continue;
            }
            let before = record.clone();
            match node {
                Some(node) => record.review(&view.cluster, node, self.started, now),
                None => record.disarm("it left the inventory", now),
            }
            if before.is_armed() && !record.is_armed() {
                disarmed.push(name.clone());
            }
            self.save(name, before, record, now);
        }
        disarmed
    }

    fn save(&self, name: &str, mut before: Record, record: &Record, now: Timestamp) {
        if before == *record {
            return;
        }
        if let Some(text) = record.news_since(&before) {
            tracing::info!("{name}: {text}");
            self.note(name, false, text, now);
        }
        if (before.phase, before.hold(), before.owed_resume)
            != (record.phase, record.hold(), record.owed_resume)
        {
            self.changed.notify_one();
        }
        before.last_heard = record.last_heard;
        before.hint.clone_from(&record.hint);
        before.trail.clone_from(&record.trail);
        match before == *record {
            true => self.store.set_record_lazily(name, record),
            false => self.store.set_record(name, record),
        }
    }

    pub fn saw(&self, name: &str, sighting: &Sighting) {
        self.update(name, |record, _, _, _| record.saw(sighting));
        self.annotate(name, sighting.to_string());
    }

    /// Sets what `status` shows beside the node's state, until the node next gets further.
    pub fn hint(&self, name: &str, hint: Hint) {
        self.update(name, |record, _, _, _| record.hint = Some(hint));
    }

    /// Adds to the timeline something that anyone could have caused.
    pub fn annotate(&self, name: &str, text: String) {
        let now = Timestamp::now();
        let mut annotations = self.annotations.lock();
        let repeated = |(last, at): &(String, Timestamp)| {
            *last == text && now.duration_since(*at).as_mins() == 0
        };
        if !annotations.get(name).is_some_and(repeated) {
            annotations.insert(name.to_owned(), (text.clone(), now));
            self.note(name, true, text, now);
        }
    }

    /// Adds to the timeline something that we did.
    pub fn tell(&self, name: &str, text: String) {
        tracing::info!("{name}: {text}");
        self.note(name, false, text, Timestamp::now());
    }

    fn note(&self, name: &str, sighting: bool, text: String, at: Timestamp) {
        self.store.note(Entry {
            node: name.to_owned(),
            at,
            sighting,
            text,
        });
    }
}
