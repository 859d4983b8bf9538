//! The one thread that writes. Changes that queue up during a commit share the next one, so a boot
//! storm costs a few disk flushes and not one for each node.

use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::{Changes, Database, Entry, Lease};
use crate::lifecycle::{Record, Records};

/// How many timeline entries may wait for the disk. Past this, new ones are dropped and counted.
const QUEUE_LIMIT: usize = 50_000;
/// So many are written without a pause, so that a storm does not reach the limit.
const LONG_QUEUE: usize = QUEUE_LIMIT / 2;
/// How long a change that nobody waits for may stay in memory, and the pause after a failure.
const PAUSE: Duration = Duration::from_secs(1);

/// Whoever has the records in memory. It hears how a write went before anyone who waits for it.
pub trait WriteObserver: Send + Sync {
    fn stored(&self, records: &Records, serial: u64);
    /// Takes back the changes after the serial number `saved`, none of which is on disk.
    fn undo(&self, saved: u64);
}

/// The database, with the queue of changes that are on their way to it.
pub struct Store {
    pub database: Database,
    queue: Mutex<Queue>,
    urgent: Condvar,
    observer: OnceLock<Weak<dyn WriteObserver>>,
    outcome: watch::Sender<Outcome>,
}

#[derive(Default)]
struct Queue {
    changes: Changes,
    /// Counts the changes that must be on disk before they are acknowledged.
    serial: u64,
    dropped: u64,
}

#[derive(Clone, Default)]
struct Outcome {
    saved: u64,
    tried: u64,
    error: Option<String>,
}

impl Store {
    pub fn start(database: Database) -> Arc<Self> {
        let store = Arc::new(Self {
            database,
            queue: Mutex::default(),
            urgent: Condvar::new(),
            observer: OnceLock::new(),
            outcome: watch::Sender::default(),
        });
        let weak = Arc::downgrade(&store);
        std::thread::spawn(move || {
            while let Some(store) = Weak::upgrade(&weak) {
                store.write_once();
            }
        });
        store
    }

    pub fn report_to(&self, observer: Weak<dyn WriteObserver>) {
        let _ = self.observer.set(observer);
    }

    pub fn set_record(&self, name: &str, record: &Record) {
        self.set_record_lazily(name, record);
        self.hurry();
    }

    /// Queues a change that may be lost in a crash, such as the time of a heartbeat.
    pub fn set_record_lazily(&self, name: &str, record: &Record) {
        let records = &mut self.queue.lock().changes.records;
        records.insert(name.to_owned(), Box::new(record.clone()));
    }

    pub fn set_lease(&self, address: Ipv4Addr, lease: Option<Lease>) {
        self.queue.lock().changes.leases.insert(address, lease);
        self.hurry();
    }

    pub fn note(&self, entry: Entry) {
        let mut queue = self.queue.lock();
        match queue.changes.timeline.len() {
            ..QUEUE_LIMIT => queue.changes.timeline.push(entry),
            _ => queue.dropped += 1,
        }
        if queue.changes.timeline.len() == LONG_QUEUE {
            self.urgent.notify_one();
        }
    }

    /// The number of the last change that was not lazy.
    pub fn serial(&self) -> u64 {
        self.queue.lock().serial
    }

    /// Waits until all that is queued, apart from lazy changes, is on disk. A change to a record
    /// may have been undone before that, which only its [`WriteObserver`] can tell.
    pub async fn saved(&self) -> Result<()> {
        self.saved_up_to(self.serial()).await
    }

    pub async fn saved_up_to(&self, serial: u64) -> Result<()> {
        let mut outcomes = self.outcome.subscribe();
        let outcome = outcomes.wait_for(|outcome| outcome.tried >= serial).await?;
        match &outcome.error {
            Some(error) if outcome.saved < serial => Err(anyhow!("{error}")),
            _ => Ok(()),
        }
    }

    /// Waits for the lazy changes and the timeline too.
    pub async fn flush(&self) -> Result<()> {
        self.hurry();
        self.saved().await
    }

    /// Why the last write failed, if it did.
    pub fn fault(&self) -> Option<String> {
        self.outcome.borrow().error.clone()
    }

    pub fn dropped_entries(&self) -> u64 {
        self.queue.lock().dropped
    }

    fn hurry(&self) {
        self.queue.lock().serial += 1;
        self.urgent.notify_one();
    }

    fn write_once(&self) {
        let last = self.outcome.borrow().clone();
        let mut queue = self.queue.lock();
        if queue.serial == last.tried && queue.changes.timeline.len() < LONG_QUEUE {
            self.urgent.wait_for(&mut queue, PAUSE);
        }
        let (changes, serial) = (std::mem::take(&mut queue.changes), queue.serial);
        drop(queue);

        let error = self.database.commit(&changes).err();
        let error = error.map(|error| format!("cannot write the state database: {error:#}"));
        let observer = self.observer.get().and_then(Weak::upgrade);
        if let Some(error) = &error {
            if last.error.is_none() {
                tracing::error!("{error}");
            }
            observer.inspect(|observer| observer.undo(last.saved));
            self.requeue(changes);
        } else if let Some(observer) = observer {
            observer.stored(&changes.records, serial);
        }
        self.outcome.send_replace(Outcome {
            saved: if error.is_none() { serial } else { last.saved },
            tried: serial,
            error,
        });
    }

    /// Puts changes that could not be written back, below any newer ones.
    fn requeue(&self, failed: Changes) {
        let mut queue = self.queue.lock();
        queue.dropped += failed.timeline.len() as u64;
        for (name, record) in failed.records {
            queue.changes.records.entry(name).or_insert(record);
        }
        for (address, lease) in failed.leases {
            queue.changes.leases.entry(address).or_insert(lease);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failed_write_is_not_acknowledged_and_is_made_once_the_disk_works() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::start(Database::open(state.path()).unwrap());
        let other = rusqlite::Connection::open(state.path().join("state.db")).unwrap();
        let refuse = "CREATE TRIGGER full BEFORE INSERT ON nodes
                      BEGIN SELECT RAISE(ABORT, 'disk is full'); END";
        other.execute_batch(refuse).unwrap();

        store.set_record("n01", &Record::default());
        let error = store.saved().await.unwrap_err();
        assert!(error.to_string().contains("disk is full"));
        assert!(store.fault().is_some());

        other.execute_batch("DROP TRIGGER full").unwrap();
        store.flush().await.unwrap();
        assert!(
            Database::read_records(state.path())
                .unwrap()
                .contains_key("n01")
        );
        assert_eq!(store.fault(), None);
    }
}
