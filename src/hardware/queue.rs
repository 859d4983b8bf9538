//! A limited number of places, shared fairly among those who ask.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::task;

tokio::task_local!(static ASKER: Asker);

/// One command, or one duty of the daemon, by the task that began it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Asker(Option<task::Id>);

impl Asker {
    pub fn current() -> Self {
        let named = ASKER.try_with(|asker| *asker);
        named.unwrap_or_else(|_| Self::alone())
    }

    /// This task by itself, whatever it is a part of.
    pub fn alone() -> Self {
        Self(task::try_id())
    }

    /// For work that is spread over many tasks, and must wait as one.
    pub async fn asks<T>(self, work: impl Future<Output = T>) -> T {
        ASKER.scope(self, work).await
    }
}

pub struct Queue {
    places: Semaphore,
    keeps_room: bool,
    /// Between the entries of an asker that has many places.
    pace: Duration,
    lines: Mutex<HashMap<Asker, Weak<Line>>>,
    freed: Notify,
}

/// One asker's requests. Only the one at the front competes with other askers'.
#[derive(Default)]
struct Line {
    front: tokio::sync::Mutex<()>,
    held: AtomicUsize,
}

pub struct Place<'a> {
    queue: &'a Queue,
    line: Arc<Line>,
    permit: Option<SemaphorePermit<'a>>,
}

impl Queue {
    /// Askers take turns.
    pub fn new(places: usize) -> Self {
        Self {
            places: Semaphore::new(places),
            keeps_room: false,
            pace: Duration::ZERO,
            lines: Mutex::default(),
            freed: Notify::new(),
        }
    }

    /// For places that may be held for long. No asker takes more than it leaves free, so the first
    /// gets half, the second a quarter, and a newcomer does not wait.
    pub fn keeping_room(places: usize) -> Self {
        Self {
            keeps_room: true,
            ..Self::new(places)
        }
    }

    /// For work whose start is costly.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    pub async fn enter(&self) -> Result<Place<'_>> {
        let line = self.line_of(Asker::current());
        let front = line.front.lock().await;
        if line.has_many() && !self.pace.is_zero() {
            tokio::time::sleep(self.pace).await;
        }
        loop {
            let freed = self.freed.notified();
            let room = self.places.available_permits().max(1);
            if !self.keeps_room || line.held.load(SeqCst) < room {
                break;
            }
            freed.await;
        }
        let permit = Some(self.places.acquire().await?);
        line.held.fetch_add(1, SeqCst);
        drop(front);
        Ok(Place {
            queue: self,
            line,
            permit,
        })
    }

    fn line_of(&self, asker: Asker) -> Arc<Line> {
        let mut lines = self.lines.lock();
        if let Some(line) = lines.get(&asker).and_then(Weak::upgrade) {
            return line;
        }
        if lines.len() == lines.capacity() {
            lines.retain(|_, line| line.strong_count() > 0);
        }
        let line = Arc::default();
        lines.insert(asker, Arc::downgrade(&line));
        line
    }
}

impl Line {
    fn has_many(&self) -> bool {
        self.held.load(SeqCst) > 2
    }
}

impl Place<'_> {
    pub fn is_one_of_many(&self) -> bool {
        self.line.has_many()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.line.held.fetch_sub(1, SeqCst);
        self.permit = None;
        self.queue.freed.notify_waiters();
    }
}
