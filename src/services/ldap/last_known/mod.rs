//! The directory's last answer to each search, for when no server answers. A copy on disk outlives
//! the daemon.

mod file;
mod known;
mod revoked;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use jiff::Timestamp;
use moka::future::Cache;
use moka::ops::compute::Op;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, SetOnce};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use self::file::File;
pub use self::file::discard;
use self::known::Key;
pub use self::known::KnownAnswer;
use self::revoked::Revoked;
use super::filter::Filter;
use super::reply::Memory;
use super::workers::WORKERS;

const BYTES: u64 = 128 << 20;
const BOOKKEEPING_BYTES: usize = 512;
/// How long a search waits for the file to be read. sssd waits 6 s for an answer.
const LOAD_WAIT: Duration = Duration::from_secs(3);
const LEAST_PAUSE: Duration = Duration::from_secs(1);
const MOST_PAUSE: Duration = Duration::from_secs(10);
/// How many times as long as a save the pause after it is, within the bounds above.
const PAUSES_PER_SAVE: u32 = 20;

/// The remembered answers, and the task that saves them.
pub struct LastKnown {
    settings: String,
    shared: Arc<Shared>,
    _saver: JoinSet<()>,
}

struct Shared {
    answers: Cache<Key, KnownAnswer>,
    memory: Memory,
    revoked: Mutex<Revoked>,
    /// The time before which answers are dropped. It stands still in an outage.
    oldest: Mutex<Timestamp>,
    loaded: SetOnce<()>,
    changed: Notify,
    /// Why the last save failed.
    fault: Mutex<Option<String>>,
}

impl LastKnown {
    /// Opens the answers for `settings`, or takes over those of `previous`. `settings` has all that
    /// decides what an answer holds. Answers from other settings are deleted. The disk is used only
    /// in the background.
    pub fn open(
        state_dir: &Path,
        settings: String,
        memory: &Memory,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(previous) = previous.filter(|previous| previous.settings == settings) {
            return previous.clone();
        }
        let weigh =
            |_: &Key, known: &KnownAnswer| (known.answer.bytes() + BOOKKEEPING_BYTES) as u32;
        let shared = Arc::new(Shared {
            answers: Cache::builder().max_capacity(BYTES).weigher(weigh).build(),
            memory: memory.clone(),
            revoked: Mutex::default(),
            oldest: Mutex::new(Timestamp::MIN),
            loaded: SetOnce::new(),
            changed: Notify::new(),
            fault: Mutex::default(),
        });
        let file = File::new(state_dir, &hex::encode(Sha256::digest(&settings)));
        let (mut saver, keep) = (JoinSet::new(), shared.clone().keep(file));
        saver.spawn_on(keep.map(drop), WORKERS.handle());
        Arc::new(Self {
            settings,
            shared,
            _saver: saver,
        })
    }

    pub async fn get(&self, request: &[u8]) -> Option<KnownAnswer> {
        let _ = timeout(LOAD_WAIT, self.shared.loaded.wait()).await;
        let known = self.shared.answers.get(&key(request)).await?;
        self.shared.revoked.lock().amend(known, &self.shared.memory)
    }

    /// Remembers an answer. Those that are `life` older than it are of no more use.
    pub async fn insert(
        &self,
        request: &[u8],
        filter: &Filter<'_>,
        known: KnownAnswer,
        life: Duration,
    ) {
        let key = key(request);
        // A full cache keeps what is read most, so a read must be counted.
        let old = self.shared.answers.get(&key).await;
        self.shared
            .revoked
            .lock()
            .note(filter, old.as_ref(), &known);
        *self.shared.oldest.lock() = known.fetched.checked_sub(life).unwrap_or(Timestamp::MIN);
        self.shared.answers.insert(key, known).await;
        self.shared.changed.notify_one();
    }

    pub fn warning(&self) -> Option<String> {
        let fault = self.shared.fault.lock().clone()?;
        Some(format!(
            "the answers kept for a directory outage would not survive a restart: {fault}"
        ))
    }
}

impl Shared {
    async fn keep(self: Arc<Self>, mut file: File) -> Result<()> {
        let memory = self.memory.clone();
        let stored;
        (stored, file) = spawn_blocking(move || (file.load(&memory), file)).await?;
        for (key, known) in stored {
            self.answers.entry(key).or_insert(known).await;
        }
        let _ = self.loaded.set(());
        loop {
            if self.fault.lock().is_none() {
                self.changed.notified().await;
            }
            let (answers, start) = (self.answers.clone(), Instant::now());
            self.prune().await?;
            self.answers.run_pending_tasks().await;
            let outcome;
            (outcome, file) = spawn_blocking(move || (file.save(answers.iter()), file)).await?;
            *self.fault.lock() = outcome.err().map(|error| format!("{error:#}"));
            sleep((start.elapsed() * PAUSES_PER_SAVE).clamp(LEAST_PAUSE, MOST_PAUSE)).await;
        }
    }

    async fn prune(&self) -> Result<()> {
        let (revoked, oldest) = (self.revoked.lock().clone(), *self.oldest.lock());
        let answers = self.answers.clone();
        let (outdated, revoked) = spawn_blocking(move || {
            let all = answers.iter();
            let outdated = all.filter(|(_, it)| it.fetched < oldest || revoked.outdates(it));
            (Vec::from_iter(outdated.map(|(key, _)| key)), revoked)
        })
        .await?;
        for key in outdated {
            // A newer answer may have come meanwhile.
            let amend = async |entry: Option<moka::Entry<Key, KnownAnswer>>| {
                let known = entry.map(moka::Entry::into_value);
                let known = known.filter(|it| it.fetched >= oldest);
                (known.and_then(|it| revoked.amend(it, &self.memory))).map_or(Op::Remove, Op::Put)
            };
            self.answers.entry(*key).and_compute_with(amend).await;
        }
        self.revoked.lock().forget(&revoked);
        Ok(())
    }
}

fn key(request: &[u8]) -> Key {
    Sha256::digest(request).into()
}
