//! The one queue for slow work that a request causes. Each repo has its own, and each client a
//! share of that, so neither a repo that hangs nor a greedy client holds up the others.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Miss;

/// We cannot tell a client that has hung up from one that only stopped sending.
const PATIENCE: Duration = Duration::from_secs(300);

/// A queue for one repo's turns.
#[derive(PartialEq, Eq, Hash)]
enum Line {
    All,
    /// Clients' turns beyond their first. They get only half, so that a few cannot take all.
    Further,
    FirstOf(Ipv4Addr),
    FurtherOf(Ipv4Addr),
}

pub struct Turns {
    per_repo: usize,
    per_client: usize,
    lines: Mutex<HashMap<(String, Line), Arc<Semaphore>>>,
}

/// Lasts until it is dropped.
pub struct Turn {
    _permits: Vec<OwnedSemaphorePermit>,
}

impl Turns {
    pub fn new(per_repo: usize, per_client: usize) -> Self {
        Self {
            per_repo,
            per_client,
            lines: Mutex::default(),
        }
    }

    /// The request itself waits, so no more can wait than there are connections, and one that is
    /// closed leaves nothing behind.
    pub async fn wait(&self, repo: &str, client: Ipv4Addr) -> Result<Turn, Miss> {
        let first = [Line::FirstOf(client), Line::All];
        let further = [Line::FurtherOf(client), Line::Further, Line::All];
        let turn = tokio::select! {
            biased;
            turn = self.pass(repo, first.into()) => turn,
            turn = self.pass(repo, further.into()) => turn,
            () = tokio::time::sleep(PATIENCE) => None,
        };
        turn.ok_or(Miss::Unavailable)
    }

    async fn pass(&self, repo: &str, lines: Vec<Line>) -> Option<Turn> {
        let mut permits = Vec::new();
        for line in lines {
            let size = match line {
                Line::All => self.per_repo,
                Line::Further => self.per_repo / 2,
                Line::FirstOf(_) => 1,
                Line::FurtherOf(_) => self.per_client - 1,
            };
            let semaphore = (self.lines.lock().entry((repo.to_owned(), line)))
                .or_insert_with(|| Arc::new(Semaphore::new(size)))
                .clone();
            permits.push(semaphore.acquire_owned().await.ok()?);
        }
        Some(Turn { _permits: permits })
    }

    pub fn forget_idle(&self) {
        (self.lines.lock()).retain(|_, line| Arc::strong_count(line) > 1);
    }
}

impl Turn {
    /// Runs `work` on a thread of the mirror's. It keeps the turn even if the request goes away.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Miss> {
        let done = super::runtime().spawn_blocking(move || {
            let _turn = self;
            work()
        });
        done.await.map_err(|_| Miss::Unavailable)
    }
}
