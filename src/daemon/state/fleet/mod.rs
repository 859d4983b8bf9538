//! Every node's record in memory, and the inventory they are judged by. Both change under one
//! lock, so no request meets an arming that the inventory in service has made void.

mod bindings;
mod clock;
mod storing;
mod ticket;
mod timeline;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::bindings::{HeldView, Rebinding};
use self::clock::Clock;
pub use self::storing::Failure;
use self::ticket::Ticket;
use self::timeline::Timeline;
use super::view::View;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{
    Cause, Changed, Gate, Hint, Ledger, Peers, Record, Records, UnknownClient, WireEvent,
};
use crate::services::throttle::Throttle;
use crate::store::{Store, Withdrawals};

/// The inventory in service and all nodes' records. Every change to a record goes through here.
pub struct Fleet {
    view: ArcSwap<View>,
    /// Held for the whole of an apply or a change of bindings, so that there is one at a time.
    switching: tokio::sync::Mutex<()>,
    known: Mutex<Known>,
    timeline: Timeline,
    log_limit: Throttle,
    store: Arc<Store>,
    /// What admins took back while the database could not be written.
    pub withdrawals: Withdrawals,
    /// Wakes `BatchSync` when a node's phase or the inventory has changed.
    pub changed: Notify,
    has_news: AtomicBool,
}

struct Known {
    ledger: Ledger,
    clock: Clock,
    ticket: Ticket,
}

impl Fleet {
    pub fn new(
        view: View,
        records: Records,
        store: Arc<Store>,
        withdrawals: Withdrawals,
    ) -> Result<Arc<Self>> {
        let fleet = Arc::new(Self {
            view: ArcSwap::from_pointee(view),
            switching: Default::default(),
            log_limit: Throttle::new(100),
            known: Mutex::new(Known {
                ledger: Ledger::new(records),
                clock: Clock::new(),
                ticket: Ticket::default(),
            }),
            timeline: Timeline::new(store.clone()),
            store,
            withdrawals,
            changed: Notify::new(),
            has_news: AtomicBool::new(false),
        });
        let keeper: Weak<Self> = Arc::downgrade(&fleet);
        fleet.store.report_to(keeper);
        for withdrawal in fleet.withdrawals.all() {
            (fleet.withdraw(withdrawal)).context("cannot take up what was cancelled")?;
        }
        Ok(fleet)
    }

    /// Locks the records, and first lets them follow any jump of the clock.
    fn lock(&self) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock();
        if let Some(from) = known.clock.read() {
            let to = known.clock.now;
            tracing::warn!("the clock was set from {from:.0} to {to:.0}; time limits follow it");
            known.ledger.clock_was_set(from, to);
            for (name, record) in known.ledger.records() {
                self.store.set_record_lazily(name, record);
            }
        }
        known
    }

    /// Since when we have been listening, by a clock that has not jumped.
    pub fn awake(&self) -> Timestamp {
        self.lock().clock.steady_since
    }

    /// The inventory in service.
    pub fn view(&self) -> Arc<View> {
        self.view.load_full()
    }

    /// A copy of a node's record.
    pub fn record(&self, name: &str) -> Record {
        self.lock().ledger.record(name)
    }

    /// Whether any machine has told us a serial number.
    pub fn knows_serials(&self) -> bool {
        self.lock().ledger.has_serials()
    }

    /// Asks the gate, and changes nothing. `None` if the node has left the inventory.
    pub fn judge<T>(&self, name: &str, reader: impl FnOnce(&Record, &Gate) -> T) -> Option<T> {
        let (Known { ledger, clock, .. }, view) = (&*self.lock(), self.view.load());
        let (cluster, now) = (&*view.cluster, clock.now);
        let node = cluster.node(name)?;
        Some(reader(
            &ledger.record(name),
            &Gate {
                cluster,
                node,
                ledger,
                now,
            },
        ))
    }

    pub fn has_window(&self, name: &str) -> bool {
        // This does not depend on the clock, so packets need not read it.
        let known = self.known.lock();
        (known.ledger.records().get(name)).is_some_and(|one| one.window().is_some())
    }

    pub fn peers<'a>(&self, cluster: &'a Cluster, unknown: &[UnknownClient]) -> Peers<'a> {
        Peers::of(cluster, self.lock().ledger.records(), unknown)
    }

    /// The nodes that have a record which passes `test`.
    pub fn matching<'a>(
        &self,
        cluster: &'a Cluster,
        test: impl Fn(&Node, &Record) -> bool,
    ) -> Vec<&'a Node> {
        let known = self.lock();
        let records = known.ledger.records();
        let passes = |node: &&Node| records.get(&node.name).is_some_and(|one| test(node, one));
        cluster.nodes().iter().filter(passes).collect()
    }

    /// Reads many records, or one without a copy. All changes wait meanwhile.
    pub fn read<T>(&self, reader: impl FnOnce(&Records) -> T) -> T {
        reader(self.lock().ledger.records())
    }

    /// Changes a node's record, and queues it for the disk if it differs. `None` if the node has
    /// left the inventory.
    pub fn update<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Record, &Cluster, &Node, Timestamp) -> T,
    ) -> Option<T> {
        self.update_gated(name, |record, gate| {
            change(record, gate.cluster, gate.node, gate.now)
        })
    }

    /// Like [`Self::update`], for a change that must ask the gate.
    pub fn update_gated<T>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Record, &Gate) -> T,
    ) -> Option<T> {
        self.change(&mut self.lock(), name, change)
    }

    fn change<T>(
        &self,
        known: &mut Known,
        name: &str,
        change: impl FnOnce(&mut Record, &Gate) -> T,
    ) -> Option<T> {
        let (view, started, now) = (self.view.load(), known.clock.steady_since, known.clock.now);
        let (cluster, node) = (&*view.cluster, view.cluster.node(name)?);
        let (result, changed) = known.ledger.change(name, |record, ledger| {
            record.review(cluster, node, started, now);
            change(
                record,
                &Gate {
                    cluster,
                    node,
                    ledger,
                    now,
                },
            )
        });
        self.queue(known, name, changed);
        Some(result)
    }

    /// Like [`Self::update`], but also for a node that has left the inventory.
    pub fn amend<T>(&self, name: &str, change: impl FnOnce(&mut Record) -> T) -> T {
        let known = &mut *self.lock();
        let (result, changed) = known.ledger.change(name, |record, _| change(record));
        self.queue(known, name, changed);
        result
    }

    /// The names whose records pass a test, even those that have left the inventory.
    pub fn names_where(&self, holds: impl Fn(&str, &Record) -> bool) -> Vec<String> {
        let known = self.lock();
        let records = known.ledger.records();
        let found = records.iter().filter(|(name, record)| holds(name, record));
        found.map(|(name, _)| name.clone()).collect()
    }

    /// Puts another inventory in service, and returns the nodes that this disarmed.
    pub fn switch(&self, view: View) -> Vec<String> {
        let mut known = self.lock();
        self.view.store(Arc::new(view));
        self.changed.notify_one();
        self.has_news.store(true, Ordering::Relaxed);
        self.review_all(&mut known)
    }

    /// Whether the inventory, or more of a record than its times, has changed since the last call.
    pub fn take_news(&self) -> bool {
        self.has_news.swap(false, Ordering::Relaxed)
    }

    /// Queues for the disk when each node was last heard, which a hello alone does not.
    pub fn store_heartbeats(&self) {
        let known = self.lock();
        for (name, record) in known.ledger.records() {
            if record.last_heard() > Some(known.clock.steady_since) {
                self.store.set_record_lazily(name, record);
            }
        }
    }

    /// Lets time pass: armings expire, idle windows close, silent nodes go offline.
    pub fn review(&self) {
        self.review_all(&mut self.lock());
    }

    fn review_all(&self, known: &mut Known) -> Vec<String> {
        let (view, started, now) = (self.view.load(), known.clock.steady_since, known.clock.now);
        let cluster = &*view.cluster;
        let records = known.ledger.records().iter();
        let due = records.filter(|(name, record)| match cluster.node(name) {
            Some(node) => record.review_is_due(cluster, node, started, now),
            None => record.is_armed() || record.window().is_some() || record.power().is_some(),
        });
        let mut due = Vec::from_iter(due.map(|(name, _)| name.clone()));
        due.retain(|name| {
            let (disarmed, changed) = known.ledger.change(name, |record, _| {
                let was_armed = record.is_armed();
                match cluster.node(name) {
                    Some(node) => record.review(cluster, node, started, now),
                    None => record.left_the_inventory(now),
                }
                was_armed && !record.is_armed()
            });
            self.queue(known, name, changed);
            disarmed
        });
        due
    }

    /// Queues a changed record for the disk.
    fn queue(&self, known: &Known, name: &str, changed: Option<Changed>) {
        let Some(Changed {
            before,
            matters,
            is_news,
        }) = changed
        else {
            return;
        };
        self.has_news.fetch_or(is_news, Ordering::Relaxed);
        let record = &known.ledger.records()[name];
        if let Some(text) = record.news_since(&before) {
            self.timeline.add(name, false, text, known.clock.now);
        }
        if (before.phase(), before.hold(), before.owed_resume())
            != (record.phase(), record.hold(), record.owed_resume())
        {
            self.changed.notify_one();
        }
        match matters {
            true => self.store.set_record(name, record),
            false => self.store.set_record_lazily(name, record),
        }
    }

    /// Notes a wire event in a node's record and its timeline.
    pub fn saw(&self, name: &str, event: &WireEvent) {
        self.update(name, |record, _, _, _| record.saw(event));
        self.annotate(name, event.to_string());
    }

    /// Sets what `status` shows beside the node's state, until the node next gets further.
    pub fn hint(&self, name: &str, hint: Hint) {
        self.update(name, |record, _, _, _| record.set_hint(hint));
    }

    /// Adds to the timeline something that anyone could have caused.
    pub fn annotate(&self, name: &str, text: String) {
        self.timeline.add(name, true, text, Timestamp::now());
    }

    /// Adds to the timeline something that we did.
    pub fn log_event(&self, name: &str, text: String) {
        self.timeline.add(name, false, text, Timestamp::now());
    }

    /// Shows why we could not serve a node: in the log, in its timeline and in `status`.
    pub fn report_fault(&self, node: &Node, cause: Cause, text: String) {
        if self.log_limit.admits((&node.name, &text), Instant::now()) {
            tracing::warn!("{}: {text}", node.name);
        }
        self.annotate(&node.name, text.clone());
        self.hint(&node.name, cause.because(text));
    }
}
