//! A limited number of permits, shared fairly among requesters.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::task;

tokio::task_local!(static REQUESTER: Requester);

/// One command, or one duty of the daemon, by the task that began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Requester(Option<task::Id>);

impl Requester {
    pub fn current() -> Self {
        let named = REQUESTER.try_with(|requester| *requester);
        named.unwrap_or_else(|_| Self::alone())
    }

    /// This task by itself, whatever it is a part of.
    pub fn alone() -> Self {
        Self(task::try_id())
    }

    /// Runs `work` as this requester, so that work spread over many tasks waits as one.
    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        REQUESTER.scope(self, work).await
    }
}

/// A semaphore that no one requester can fill at the cost of the others.
pub struct FairQueue {
    permits: Semaphore,
    keeps_room: bool,
    /// The pause between the entries of a requester that has many permits.
    pace: Duration,
    lanes: Mutex<HashMap<Requester, Weak<Lane>>>,
    freed: Notify,
}

/// One requester's requests. Only the one at the front competes with other requesters'.
#[derive(Default)]
struct Lane {
    front: tokio::sync::Mutex<()>,
    held: AtomicUsize,
}

/// Leave to go on, which is given back when it is dropped.
pub struct Permit<'a> {
    queue: &'a FairQueue,
    lane: Arc<Lane>,
    permit: Option<SemaphorePermit<'a>>,
}

impl FairQueue {
    /// A queue that serves its requesters in rotation.
    pub fn new(permits: usize) -> Self {
        Self {
            permits: Semaphore::new(permits),
            keeps_room: false,
            pace: Duration::ZERO,
            lanes: Mutex::default(),
            freed: Notify::new(),
        }
    }

    /// A queue for permits that may be held for long. No requester takes more than it leaves free,
    /// so the first gets half, the second a quarter, and a new one does not wait.
    pub fn keeping_room(permits: usize) -> Self {
        Self {
            keeps_room: true,
            ..Self::new(permits)
        }
    }

    /// Spaces out a busy requester's entries, for work whose start is costly.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    pub async fn enter(&self) -> Result<Permit<'_>> {
        let lane = self.lane_of(Requester::current());
        let front = lane.front.lock().await;
        if lane.has_many() && !self.pace.is_zero() {
            tokio::time::sleep(self.pace).await;
        }
        loop {
            let freed = self.freed.notified();
            let room = self.permits.available_permits().max(1);
            if !self.keeps_room || lane.held.load(SeqCst) < room {
                break;
            }
            freed.await;
        }
        let permit = Some(self.permits.acquire().await?);
        lane.held.fetch_add(1, SeqCst);
        drop(front);
        Ok(Permit {
            queue: self,
            lane,
            permit,
        })
    }

    fn lane_of(&self, requester: Requester) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        if let Some(lane) = lanes.get(&requester).and_then(Weak::upgrade) {
            return lane;
        }
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| lane.strong_count() > 0);
        }
        let lane = Arc::default();
        lanes.insert(requester, Arc::downgrade(&lane));
        lane
    }
}

impl Lane {
    fn has_many(&self) -> bool {
        self.held.load(SeqCst) > 2
    }
}

impl Permit<'_> {
    pub fn is_one_of_many(&self) -> bool {
        self.lane.has_many()
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.lane.held.fetch_sub(1, SeqCst);
        self.permit = None;
        self.queue.freed.notify_waiters();
    }
}
