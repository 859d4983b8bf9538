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

/// A repo, or one client's share of it.
type Line = (String, Option<Ipv4Addr>);

pub struct Turns {
    per_repo: usize,
    per_client: usize,
    lines: Mutex<HashMap<Line, Arc<Semaphore>>>,
}

/// Lasts until it is dropped.
pub struct Turn {
    _permits: [OwnedSemaphorePermit; 2],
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
        let permit = |client, size| {
            let mut lines = self.lines.lock();
            let line = lines.entry((repo.to_owned(), client));
            let line = line.or_insert_with(|| Arc::new(Semaphore::new(size)));
            line.clone().acquire_owned()
        };
        let both = async {
            let own = permit(Some(client), self.per_client).await.ok()?;
            let _permits = [own, permit(None, self.per_repo).await.ok()?];
            Some(Turn { _permits })
        };
        let turn = tokio::time::timeout(PATIENCE, both).await;
        turn.ok().flatten().ok_or(Miss::Unavailable)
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
