//! From a client's request to a file: which snapshot answers, and when one is taken on the way.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::catalog::Current;
use super::flight::Content;
use super::refresh::Reason;
use super::snapshot::{Entry, Snapshot};
use super::trust::Keyring;
use super::turns::Turns;
use super::{Mirror, deb, local, path};
use crate::inventory::{Repo, RepoKind, RepoSource};

/// How long after reading a top-level index a client gets the files that go with it.
const SESSION: Duration = Duration::from_secs(600);
const SESSIONS_LIMIT: usize = 100_000;
/// How long a request waits for a newer snapshot of a `dir`. dnf gives up after 30 seconds.
pub const FOLDER_PATIENCE: Duration = Duration::from_secs(20);
const READS_PER_REPO: usize = 8;
const READS_PER_CLIENT: usize = 2;

pub struct Wanted<'a> {
    pub repo: &'a Repo,
    /// `None` for the current one.
    pub snapshot: Option<&'a str>,
    /// From [`path::clean`].
    pub path: &'a str,
    pub client: Ipv4Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    NotFound,
    /// The cause is in [`Mirror::warnings`].
    Unavailable,
}

/// A file that a snapshot has, or that upstream may have.
pub struct Found {
    pub snapshot: Arc<Snapshot>,
    entry: Option<Entry>,
}

pub struct Readers {
    sessions: Mutex<HashMap<(Ipv4Addr, String), (String, Instant)>>,
    /// For the admin's files, which may be on a file server that hangs.
    reads: Turns,
    /// For snapshots' file lists.
    loads: Turns,
}

impl Default for Readers {
    fn default() -> Self {
        Self {
            sessions: Mutex::default(),
            reads: Turns::new(READS_PER_REPO, READS_PER_CLIENT),
            loads: Turns::new(1, 1),
        }
    }
}

impl Found {
    pub fn checksum(&self) -> Option<&str> {
        Some(self.entry.as_ref()?.digest.hex())
    }

    pub fn size(&self) -> Option<u64> {
        self.entry.as_ref()?.size
    }

    /// The snapshot's time, which unlike upstream's differs whenever the content does.
    pub fn modified(&self) -> Timestamp {
        self.snapshot.summary.created
    }
}

impl Mirror {
    pub async fn find(self: &Arc<Self>, wanted: &Wanted<'_>) -> Result<Found, Miss> {
        let Wanted { repo, path, .. } = *wanted;
        if let Some(id) = wanted.snapshot {
            return self.find_in(wanted, id).await;
        }
        let top = repo.kind != RepoKind::Files
            && matches!(path::split(path).1, "InRelease" | "Release" | "repomd.xml");
        let session = (wanted.client, repo.name.clone());
        if !top && let Some(id) = self.readers.session(&session) {
            match self.find_in(wanted, &id).await {
                Err(Miss::NotFound) => {}
                found => return found,
            }
        }
        let mut current = self.catalog.current(&repo.name);
        if self
            .catch_up(wanted, current.as_ref().ok().and_then(Option::as_ref), top)
            .await?
        {
            current = self.catalog.current(&repo.name);
        }
        let current = current.map_err(|error| self.troubled(&repo.name, &error))?;
        let current = current.ok_or(Miss::NotFound)?;
        if top {
            self.readers.begin(session, &current.id);
        }
        match (self.find_in(wanted, &current.id).await, current.previous) {
            (Err(Miss::NotFound), Some(previous)) if is_named_by_hash(path) => {
                self.find_in(wanted, &previous).await
            }
            (found, _) => found,
        }
    }

    /// The inventory's key, unless the snapshot has its own. A booting node asks for this, and must
    /// not have to wait for a first snapshot or for the uplink.
    pub async fn unsnapshotted_key(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
    ) -> Result<Option<String>, Miss> {
        let repo = wanted.repo;
        let Some(key) = repo.key.clone() else {
            return Ok(None);
        };
        let id = wanted
            .snapshot
            .map(String::from)
            .or_else(|| self.current_id(&repo.name).ok()?);
        if let Some(id) = id
            && self
                .loaded(wanted, &id)
                .await
                .is_ok_and(|snapshot| snapshot.lists(Repo::KEY_FILE))
        {
            return Ok(None);
        }
        let turn = self.readers.reads.wait(&repo.name, wanted.client).await?;
        let armored = turn.run(move || Keyring::read(&key)?.armored()).await?;
        armored
            .map(Some)
            .map_err(|error| self.troubled(&repo.name, &error))
    }

    /// Starts the download if the file is not here yet.
    pub async fn open(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
        found: &Found,
    ) -> Result<Content, Miss> {
        let (entry, snapshot) = (found.entry.as_ref(), &found.snapshot);
        let digest = entry.map(|entry| &entry.digest);
        let cleared =
            entry.filter(|entry| self.is_cleared(wanted.repo, snapshot, wanted.path, entry));
        match cleared.and_then(|entry| self.stored(&entry.digest)) {
            Some(content) => Ok(content),
            None => self.board(wanted, snapshot, digest).await,
        }
    }

    async fn find_in(self: &Arc<Self>, wanted: &Wanted<'_>, id: &str) -> Result<Found, Miss> {
        let Wanted { repo, path, .. } = *wanted;
        let snapshot = self.loaded(wanted, id).await?;
        let entry = self.entry(&snapshot, path);
        match entry.map_err(|error| self.troubled(&repo.name, &error))? {
            None if !snapshot.admits(path) => Err(Miss::NotFound),
            entry => Ok(Found { snapshot, entry }),
        }
    }

    async fn loaded(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
        id: &str,
    ) -> Result<Arc<Snapshot>, Miss> {
        let repo = wanted.repo;
        if let Some(snapshot) = self.catalog.cached(&repo.name, id) {
            return Ok(snapshot);
        }
        let (mirror, name, id) = (self.clone(), repo.name.clone(), id.to_owned());
        let turn = self.readers.loads.wait(&name, wanted.client).await?;
        let loaded = turn.run(move || mirror.catalog.load(&name, &id)).await?;
        loaded
            .map_err(|error| self.troubled(&repo.name, &error))?
            .ok_or(Miss::NotFound)
    }

    /// A request takes a snapshot if there is none, if a `dir` has changed, or if it is the first
    /// for a suite. Nothing that was served from a `url` changes by that. Returns whether it tried.
    async fn catch_up(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
        current: Option<&Current>,
        top: bool,
    ) -> Result<bool, Miss> {
        let Wanted {
            repo, path, client, ..
        } = *wanted;
        // Once the inventory tells which suites are wanted, no client can add to them.
        let undecided = repo.any_suite && repo.suites.is_empty();
        let suite = deb::suite_of(path).filter(|_| {
            top && undecided && matches!(repo.source, RepoSource::Url(_) | RepoSource::Host)
        });
        let reason = suite.map_or(Reason::Routine, |suite| Reason::Suite(suite.into()));
        let Some(current) = current else {
            return self.refresh(repo, client, reason).await.map(|()| true);
        };
        // If a look fails, the current snapshot is still good.
        match (&repo.source, suite) {
            (RepoSource::Dir(folder), _) if top || repo.kind == RepoKind::Files => {
                if !self.waits(&repo.name).hang() {
                    let look = self.follow_folder(wanted, folder, &current.id);
                    let _ = tokio::time::timeout(FOLDER_PATIENCE, look).await;
                }
                Ok(true)
            }
            (_, Some(suite)) => {
                let snapshot = self.loaded(wanted, &current.id).await?;
                let lacks = !snapshot.summary.suites.iter().any(|known| known == suite);
                if lacks {
                    let _ = self.refresh(repo, client, reason).await;
                }
                Ok(lacks)
            }
            _ => Ok(false),
        }
    }

    /// Without an index, only the file that is asked for has to be up to date.
    async fn follow_folder(
        self: &Arc<Self>,
        wanted: &Wanted<'_>,
        folder: &Path,
        current: &str,
    ) -> Result<(), Miss> {
        let Wanted { repo, client, .. } = *wanted;
        if repo.kind != RepoKind::Files {
            return self.refresh(repo, client, Reason::Routine).await;
        }
        let snapshot = self.loaded(wanted, current).await?;
        let ours = (snapshot.files.get(wanted.path)).and_then(|entry| entry.stamp.as_ref());
        let (folder, path) = (folder.to_owned(), wanted.path.to_owned());
        let (turn, waits) = (
            self.readers.reads.wait(&repo.name, client).await?,
            self.waits(&repo.name),
        );
        let found = turn.run(move || waits.during(|| local::stamp_of(&folder, &path)));
        let reason = match found.await? {
            Some((stamp, changed)) if ours != Some(&stamp) => Reason::Changed(changed),
            None if ours.is_some() => Reason::Routine,
            _ => return Ok(()),
        };
        self.refresh(repo, client, reason).await
    }
}

impl Readers {
    fn session(&self, key: &(Ipv4Addr, String)) -> Option<String> {
        let sessions = self.sessions.lock();
        let (id, began) = sessions.get(key)?;
        (began.elapsed() < SESSION).then(|| id.clone())
    }

    fn begin(&self, key: (Ipv4Addr, String), id: &str) {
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

fn is_named_by_hash(path: &str) -> bool {
    let (folder, name) = path::split(path);
    let digits = name.bytes().take_while(u8::is_ascii_hexdigit).count();
    digits >= 32 && (folder.contains("by-hash/") || folder.ends_with("repodata"))
}
