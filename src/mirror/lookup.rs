//! From a client's request to a file: which snapshot answers, and when one is taken on the way.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::catalog::Current;
use super::flight::Content;
use super::snapshot::{Entry, Snapshot};
use super::trust::Keyring;
use super::{Mirror, deb, local, path, runtime};
use crate::inventory::{Repo, RepoKind, RepoSource};

/// How long after reading a top-level index a client gets the files that go with it.
const SESSION: Duration = Duration::from_secs(600);
const SESSIONS_LIMIT: usize = 100_000;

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

/// When the last attempt at a snapshot failed.
type Taking = Arc<tokio::sync::Mutex<Option<Instant>>>;

#[derive(Default)]
pub struct Readers {
    sessions: Mutex<HashMap<(Ipv4Addr, String), (String, Instant)>>,
    taking: Mutex<HashMap<String, Taking>>,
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
            return self.find_in(repo, id, path).await;
        }
        let top = repo.kind != RepoKind::Files
            && matches!(path::split(path).1, "InRelease" | "Release" | "repomd.xml");
        let session = (wanted.client, repo.name.clone());
        if !top && let Some(id) = self.readers.session(&session) {
            match self.find_in(repo, &id, path).await {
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
        match (
            self.find_in(repo, &current.id, path).await,
            current.previous,
        ) {
            (Err(Miss::NotFound), Some(previous)) if is_named_by_hash(path) => {
                self.find_in(repo, &previous, path).await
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
                .loaded(repo, &id)
                .await
                .is_ok_and(|snapshot| snapshot.lists(Repo::KEY_FILE))
        {
            return Ok(None);
        }
        let armored = blocking(move || Keyring::read(&key)?.armored()).await?;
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
        let digest = found.entry.as_ref().map(|entry| &entry.digest);
        match digest.and_then(|digest| self.stored(digest)) {
            Some(content) => Ok(content),
            None => {
                self.board(wanted.repo, &found.snapshot, wanted.path, digest)
                    .await
            }
        }
    }

    async fn find_in(self: &Arc<Self>, repo: &Repo, id: &str, path: &str) -> Result<Found, Miss> {
        let snapshot = self.loaded(repo, id).await?;
        let entry = self.entry(&snapshot, path);
        match entry.map_err(|error| self.troubled(&repo.name, &error))? {
            None if !snapshot.admits(path) => Err(Miss::NotFound),
            entry => Ok(Found { snapshot, entry }),
        }
    }

    async fn loaded(self: &Arc<Self>, repo: &Repo, id: &str) -> Result<Arc<Snapshot>, Miss> {
        if let Some(snapshot) = self.catalog.cached(&repo.name, id) {
            return Ok(snapshot);
        }
        let (mirror, name, id) = (self.clone(), repo.name.clone(), id.to_owned());
        let loaded = blocking(move || mirror.catalog.load(&name, &id)).await?;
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
        let Wanted { repo, path, .. } = *wanted;
        // Once the inventory tells which suites are wanted, no client can add to them.
        let undecided = repo.any_suite && repo.suites.is_empty();
        let suite = deb::suite_of(path).filter(|_| {
            top && undecided && matches!(repo.source, RepoSource::Url(_) | RepoSource::Host)
        });
        let Some(current) = current else {
            return self.take_once(repo, suite).await.map(|()| true);
        };
        let behind = match (&repo.source, suite) {
            (RepoSource::Dir(folder), _) if repo.kind == RepoKind::Files => {
                let snapshot = self.loaded(repo, &current.id).await?;
                let (folder, file) = (folder.clone(), path.to_owned());
                let stamp = blocking(move || local::stamp_of(&folder, &file)).await?;
                stamp.as_ref()
                    != snapshot
                        .files
                        .get(path)
                        .and_then(|entry| entry.stamp.as_ref())
            }
            (RepoSource::Dir(_), _) => top,
            (_, Some(suite)) => {
                let snapshot = self.loaded(repo, &current.id).await?;
                !snapshot.summary.suites.iter().any(|known| known == suite)
            }
            _ => false,
        };
        if behind {
            // If this fails, the current snapshot is still good.
            let _ = self.take_once(repo, suite).await;
        }
        Ok(behind)
    }

    /// Those who waited behind an attempt that failed share its failure.
    pub(super) async fn take_once(
        self: &Arc<Self>,
        repo: &Repo,
        suite: Option<&str>,
    ) -> Result<(), Miss> {
        let asked = Instant::now();
        let taking = self
            .readers
            .taking
            .lock()
            .entry(repo.name.clone())
            .or_default()
            .clone();
        let mut failed = taking.lock_owned().await;
        if *failed > Some(asked) {
            return Err(Miss::Unavailable);
        }
        let (mirror, repo, suite) = (self.clone(), repo.clone(), suite.map(String::from));
        blocking(
            move || match mirror.take_if_needed(&repo, suite.as_deref()) {
                Ok(_) => {
                    mirror.recovered(&repo.name);
                    Ok(())
                }
                Err(error) if error.is::<deb::NoSuite>() && repo.any_suite && suite.is_some() => {
                    Err(Miss::NotFound)
                }
                Err(error) => {
                    *failed = Some(Instant::now());
                    Err(mirror.troubled(&repo.name, &error))
                }
            },
        )
        .await?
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

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Miss> {
    runtime()
        .spawn_blocking(work)
        .await
        .map_err(|_| Miss::Unavailable)
}
