//! What the mirror keeps for its clients: their sessions, and the queues for their reads.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fair_queue::FairQueue;

/// How long after reading a top-level index a client gets the files that go with it.
const SESSION: Duration = Duration::from_secs(600);
const SESSIONS_LIMIT: usize = 100_000;
const READS_PER_REPO: usize = 8;
const READS_PER_CLIENT: usize = 2;

/// Each client's session with a repo, and the queues for reads that requests cause.
pub struct Clients {
    sessions: Mutex<HashMap<(Ipv4Addr, String), (String, Instant)>>,
    /// The queue for the admin's files, which may be on a file server that hangs.
    pub reads: FairQueue,
    /// The queue for snapshots' file lists.
    pub loads: FairQueue,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            sessions: Mutex::default(),
            reads: FairQueue::new(READS_PER_REPO, READS_PER_CLIENT),
            loads: FairQueue::new(1, 1),
        }
    }
}

impl Clients {
    pub fn session(&self, key: &(Ipv4Addr, String)) -> Option<String> {
        let sessions = self.sessions.lock();
        let (id, began) = sessions.get(key)?;
        (began.elapsed() < SESSION).then(|| id.clone())
    }

    pub fn begin(&self, key: (Ipv4Addr, String), id: &str) {
        let mut sessions = self.sessions.lock();
        if sessions.len() < SESSIONS_LIMIT || sessions.contains_key(&key) {
            sessions.insert(key, (id.to_owned(), Instant::now()));
        }
    }

    pub fn forget_old(&self) {
        self.reads.forget_idle();
        self.loads.forget_idle();
        self.sessions
            .lock()
            .retain(|_, (_, began)| began.elapsed() < SESSION);
    }
}
