//! The one queue for slow work that a request causes. Each repo has its own, and each client a
//! share of that, so neither a repo that hangs nor a greedy client holds up the others.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::request::Miss;
use super::runtime::runtime;

/// The longest wait for a permit. We cannot tell a client that has hung up from one that only
/// stopped sending.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

/// One of the semaphores that a repo's permits come from.
#[derive(PartialEq, Eq, Hash)]
enum Lane {
    All,
    /// Clients' permits beyond their first. They get only half, so that a few cannot take all.
    Further,
    FirstOf(Ipv4Addr),
    FurtherOf(Ipv4Addr),
}

/// Limits how much work runs at once for each repo, and for each of its clients.
pub struct FairQueue {
    per_repo: usize,
    per_client: usize,
    lanes: Mutex<HashMap<(String, Lane), Arc<Semaphore>>>,
}

/// The right to run one piece of work, until this is dropped.
pub struct QueuePermit {
    _permits: Vec<OwnedSemaphorePermit>,
}

impl FairQueue {
    pub fn new(per_repo: usize, per_client: usize) -> Self {
        Self {
            per_repo,
            per_client,
            lanes: Mutex::default(),
        }
    }

    /// Waits for a permit. The request itself waits, so no more can wait than there are
    /// connections, and one that is closed leaves nothing behind.
    pub async fn wait(&self, repo: &str, client: Ipv4Addr) -> Result<QueuePermit, Miss> {
        let first = [Lane::FirstOf(client), Lane::All];
        let further = [Lane::FurtherOf(client), Lane::Further, Lane::All];
        let permit = tokio::select! {
            biased;
            permit = self.pass(repo, first.into()) => permit,
            permit = self.pass(repo, further.into()) => permit,
            () = tokio::time::sleep(WAIT_TIMEOUT) => None,
        };
        permit.ok_or(Miss::Unavailable)
    }

    async fn pass(&self, repo: &str, lanes: Vec<Lane>) -> Option<QueuePermit> {
        let mut permits = Vec::new();
        for lane in lanes {
            let size = match lane {
                Lane::All => self.per_repo,
                Lane::Further => self.per_repo / 2,
                Lane::FirstOf(_) => 1,
                Lane::FurtherOf(_) => self.per_client - 1,
            };
            let semaphore = (self.lanes.lock().entry((repo.to_owned(), lane)))
                .or_insert_with(|| Arc::new(Semaphore::new(size)))
                .clone();
            permits.push(semaphore.acquire_owned().await.ok()?);
        }
        Some(QueuePermit { _permits: permits })
    }

    pub fn forget_idle(&self) {
        (self.lanes.lock()).retain(|_, lane| Arc::strong_count(lane) > 1);
    }
}

impl QueuePermit {
    /// Runs `work` on a thread of the mirror's. It keeps the permit even if the request goes away.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Miss> {
        let done = runtime().spawn_blocking(move || {
            let _permit = self;
            work()
        });
        done.await.map_err(|_| Miss::Unavailable)
    }
}
