//! Every node's record in memory, and the inventory they are judged by. Both change under one
//! lock, so no request meets an arming that the inventory in service has made void.

mod clock;
mod timeline;

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use self::clock::Clock;
use self::timeline::Timeline;
use super::view::View;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Hint, Newcomer, Peers, Record, Records, Sighting};
use crate::store::Store;

pub struct Fleet {
    view: ArcSwap<View>,
    known: Mutex<Known>,
    timeline: Timeline,
    store: Arc<Store>,
    /// Some node's phase has changed.
    pub changed: Notify,
}

struct Known {
    /// Records of nodes that left the inventory stay, so that a rollback loses no key.
    records: Records,
    clock: Clock,
}

impl Fleet {
    pub fn new(view: View, records: Records, store: Arc<Store>) -> Self {
        Self {
            view: ArcSwap::from_pointee(view),
            known: Mutex::new(Known {
                records,
                clock: Clock::new(),
            }),
            timeline: Timeline::new(store.clone()),
            store,
            changed: Notify::new(),
        }
    }

    /// Nobody sees a record before it has followed a jump of the clock.
    fn lock(&self) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock();
        if let Some(from) = known.clock.read() {
            let to = known.clock.now;
            tracing::warn!("the clock was set from {from:.0} to {to:.0}; time limits follow it");
            for (name, record) in &mut known.records {
                record.clock_was_set(from, to);
                self.store.set_record_lazily(name, record);
            }
        }
        known
    }

    /// Since when we have been listening, by a clock that has not jumped.
    pub fn awake(&self) -> Timestamp {
        self.lock().clock.steady_since
    }

    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    pub fn record(&self, name: &str) -> Record {
        self.read(|records| {
            records
                .get(name)
                .map(|one| (**one).clone())
                .unwrap_or_default()
        })
    }

    pub fn has_window(&self, name: &str) -> bool {
        self.read(|records| records.get(name).is_some_and(|one| one.window.is_some()))
    }

    pub fn peers<'a>(&self, cluster: &'a Cluster, newcomers: &[Newcomer]) -> Peers<'a> {
        Peers::of(cluster, &self.lock().records, newcomers)
    }

    /// The nodes that have a record which passes `test`.
    pub fn matching<'a>(
        &self,
        cluster: &'a Cluster,
        test: impl Fn(&Node, &Record) -> bool,
    ) -> Vec<&'a Node> {
        let records = &self.lock().records;
        let passes = |node: &&Node| records.get(&node.name).is_some_and(|one| test(node, one));
        cluster.nodes().iter().filter(passes).collect()
    }

    /// For a look at many records, or at one without a copy. All changes wait meanwhile.
    pub fn read<T>(&self, look: impl FnOnce(&Records) -> T) -> T {
        look(&self.lock().records)
    }

    pub fn armed_images(&self) -> HashSet<String> {
        let records = &self.lock().records;
        let armings = records.values().filter_map(|record| record.arming.as_ref());
        let one_offs = records.values().filter_map(|record| record.one_off());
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
        let Known { records, clock } = &mut *self.lock();
        let view = self.view.load();
        let node = view.cluster.node(name)?;
        let record = records.entry(node.name.clone()).or_default();
        let (before, now) = (Record::clone(record), clock.now);
        record.review(&view.cluster, node, clock.steady_since, now);
        let result = change(record, &view.cluster, node, now);
        self.save(name, before, record, now);
        Some(result)
    }

    /// Like [`Self::update`], but also for a node that has left the inventory.
    pub fn amend<T>(&self, name: &str, change: impl FnOnce(&mut Record) -> T) -> T {
        let Known { records, clock } = &mut *self.lock();
        let record = records.entry(name.to_owned()).or_default();
        let before = Record::clone(record);
        let result = change(record);
        self.save(name, before, record, clock.now);
        result
    }

    /// Those that have left the inventory too.
    pub fn names_where(&self, holds: impl Fn(&str, &Record) -> bool) -> Vec<String> {
        let records = &self.lock().records;
        let found = records.iter().filter(|(name, record)| holds(name, record));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// Puts another inventory in service, and returns the nodes that this disarmed.
    pub fn switch(&self, view: View) -> Vec<String> {
        let mut known = self.lock();
        self.view.store(Arc::new(view));
        self.changed.notify_one();
        self.review_all(&mut known)
    }

    /// Lets time pass: armings expire, idle windows close, silent nodes go offline.
    pub fn review(&self) {
        self.review_all(&mut self.lock());
    }

    fn review_all(&self, Known { records, clock }: &mut Known) -> Vec<String> {
        let (view, started, now) = (self.view.load(), clock.steady_since, clock.now);
        let mut disarmed = Vec::new();
        for (name, record) in records.iter_mut() {
            let node = view.cluster.node(name);
            let due = match node {
                Some(node) => record.review_is_due(&view.cluster, node, started, now),
                None => record.is_armed() || record.window.is_some(),
            };
            if !due {
                continue;
            }
            let before = Record::clone(record);
            match node {
                Some(node) => record.review(&view.cluster, node, started, now),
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
            self.timeline.add(name, false, text, now);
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
        self.timeline.add(name, true, text, Timestamp::now());
    }

    /// Adds to the timeline something that we did.
    pub fn tell(&self, name: &str, text: String) {
        self.timeline.add(name, false, text, Timestamp::now());
    }
}
