//! From a client's request to a file: which snapshot answers, and when one is taken on the way.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::catalog::Current;
use super::content::Content;
use super::digest::Digest;
use super::openpgp::PgpKeyring;
use super::request::{FileRequest, Miss};
use super::snapshot::{Entry, Snapshot};
use super::source_checks::CheckReason;
use super::{Mirror, deb, local, path, treeinfo};
use crate::inventory::{Repo, RepoKind, RepoSource};

/// How long a request waits for a newer snapshot of a `dir`. dnf gives up after 30 seconds.
pub const FOLDER_TIMEOUT: Duration = Duration::from_secs(20);

/// A file that a snapshot has, or that upstream may have.
pub struct SnapshotFile {
    pub snapshot: Arc<Snapshot>,
    entry: Option<Entry>,
}

impl SnapshotFile {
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
    /// Finds the snapshot that answers a request, and the file in it.
    pub async fn find(self: &Arc<Self>, request: &FileRequest<'_>) -> Result<SnapshotFile, Miss> {
        let FileRequest { repo, path, .. } = *request;
        if let Some(id) = request.snapshot {
            return self.find_in(request, id).await;
        }
        let top = repo.kind != RepoKind::Files
            && matches!(path::split(path).1, "InRelease" | "Release" | "repomd.xml");
        let session = (request.client, repo.name.clone());
        if !top && let Some(id) = self.clients.session(&session) {
            match self.find_in(request, &id).await {
                Err(Miss::NotFound) => {}
                found => return found,
            }
        }
        let mut current = self.catalog.current(&repo.name);
        if self
            .catch_up(request, current.as_ref().ok().and_then(Option::as_ref), top)
            .await?
        {
            current = self.catalog.current(&repo.name);
        }
        let current = current.map_err(|error| self.report_fault(&repo.name, &error))?;
        let current = current.ok_or(Miss::NotFound)?;
        if top {
            self.clients.begin(session, &current.id);
        }
        match (self.find_in(request, &current.id).await, current.previous) {
            (Err(Miss::NotFound), Some(previous)) if is_named_by_hash(path) => {
                self.find_in(request, &previous).await
            }
            (found, _) => found,
        }
    }

    /// The inventory's key, unless the snapshot has its own. A booting node asks for this, and must
    /// not have to wait for a first snapshot or for the uplink.
    pub async fn unsnapshotted_key(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
    ) -> Result<Option<String>, Miss> {
        let repo = request.repo;
        let Some(key) = repo.key.clone() else {
            return Ok(None);
        };
        let id = request
            .snapshot
            .map(String::from)
            .or_else(|| self.current_id(&repo.name).ok()?);
        if let Some(id) = id
            && self
                .loaded(request, &id)
                .await
                .is_ok_and(|snapshot| snapshot.lists(Repo::KEY_FILE))
        {
            return Ok(None);
        }
        let permit = self.clients.reads.wait(&repo.name, request.client).await?;
        let armored = permit
            .run(move || PgpKeyring::read(&key)?.armored())
            .await?;
        armored
            .map(Some)
            .map_err(|error| self.report_fault(&repo.name, &error))
    }

    /// Opens a file that was found, and starts its download if it is not here yet.
    pub async fn open(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        found: &SnapshotFile,
    ) -> Result<Content, Miss> {
        let (entry, snapshot) = (found.entry.as_ref(), &found.snapshot);
        let digest = entry.map(|entry| &entry.digest);
        let cleared =
            entry.filter(|entry| self.is_cleared(request.repo, snapshot, request.path, entry));
        match cleared.and_then(|entry| self.stored(&entry.digest)) {
            Some(content) => Ok(content),
            None => self.join_download(request, snapshot, digest).await,
        }
    }

    async fn find_in(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        id: &str,
    ) -> Result<SnapshotFile, Miss> {
        let FileRequest { repo, path, .. } = *request;
        let snapshot = self.loaded(request, id).await?;
        let mut entry = self.entry(&snapshot, path);
        if repo.kind == RepoKind::Rpm && treeinfo::NAMES.contains(&path) {
            entry = entry.and_then(|entry| entry.map(|entry| self.confined(entry)).transpose());
        }
        match entry.map_err(|error| self.report_fault(&repo.name, &error))? {
            None if !snapshot.admits(path) => Err(Miss::NotFound),
            entry => Ok(SnapshotFile { snapshot, entry }),
        }
    }

    /// A `.treeinfo` that leads no installer out of the repo, whatever the snapshot was stored with.
    fn confined(&self, entry: Entry) -> Result<Entry> {
        let Ok(stored) = std::fs::read(self.artifacts.path(&entry.digest)) else {
            return Ok(entry);
        };
        let served = treeinfo::confined(&stored);
        let digest = Digest::of(&served);
        if self.artifacts.size(&digest).is_none() {
            self.artifacts.add(&served[..])?;
        }
        Ok(Entry::new(digest, Some(served.len() as u64)))
    }

    async fn loaded(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        id: &str,
    ) -> Result<Arc<Snapshot>, Miss> {
        let repo = request.repo;
        if let Some(snapshot) = self.catalog.cached(&repo.name, id) {
            return Ok(snapshot);
        }
        let (mirror, name, id) = (self.clone(), repo.name.clone(), id.to_owned());
        let permit = self.clients.loads.wait(&name, request.client).await?;
        let loaded = permit.run(move || mirror.catalog.load(&name, &id)).await?;
        loaded
            .map_err(|error| self.report_fault(&repo.name, &error))?
            .ok_or(Miss::NotFound)
    }

    /// Takes a snapshot if there is none, if a `dir` has changed, or if this is the first request
    /// for a suite or a processor. Nothing that was served from a `url` changes by that. Returns
    /// whether it tried.
    async fn catch_up(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        current: Option<&Current>,
        top: bool,
    ) -> Result<bool, Miss> {
        let FileRequest {
            repo, path, client, ..
        } = *request;
        // Once the inventory tells which suites are wanted, no client can add to them.
        let undecided = repo.any_suite && repo.suites.is_empty();
        let suite = deb::suite_of(path).filter(|_| {
            top && undecided && matches!(repo.source, RepoSource::Url(_) | RepoSource::Host)
        });
        let mut processors = repo.processors.iter().map(|arch| arch.rpm_name());
        let part = suite.or(processors.find(|name| path::within(name, path).is_some()));
        let reason = part.map_or(CheckReason::Routine, |part| CheckReason::Part(part.into()));
        let Some(current) = current else {
            return self.refresh(repo, client, reason).await.map(|()| true);
        };
        // If a check fails, the current snapshot is still good.
        match (&repo.source, part) {
            (RepoSource::Dir(folder), _) if top || repo.kind == RepoKind::Files => {
                if !self.waits(&repo.name).hang() {
                    let check = self.follow_folder(request, folder, &current.id);
                    let _ = tokio::time::timeout(FOLDER_TIMEOUT, check).await;
                }
                Ok(true)
            }
            (_, Some(part)) => {
                let snapshot = self.loaded(request, &current.id).await?;
                let lacks = snapshot.summary.lacks(repo.kind, part);
                if lacks {
                    let _ = self.refresh(repo, client, reason).await;
                }
                Ok(lacks)
            }
            _ => Ok(false),
        }
    }

    /// Brings the snapshot of a `dir` up to date. Without an index, only the file that is asked for
    /// has to be up to date.
    async fn follow_folder(
        self: &Arc<Self>,
        request: &FileRequest<'_>,
        folder: &Path,
        current: &str,
    ) -> Result<(), Miss> {
        let FileRequest { repo, client, .. } = *request;
        if repo.kind != RepoKind::Files {
            return self.refresh(repo, client, CheckReason::Routine).await;
        }
        let snapshot = self.loaded(request, current).await?;
        let ours = (snapshot.files.get(request.path)).and_then(|entry| entry.stamp.as_ref());
        let (folder, path) = (folder.to_owned(), request.path.to_owned());
        let (permit, waits) = (
            self.clients.reads.wait(&repo.name, client).await?,
            self.waits(&repo.name),
        );
        let found = permit.run(move || waits.during(|| local::stamp_of(&folder, &path)));
        let reason = match found.await? {
            Some((stamp, changed)) if ours != Some(&stamp) => CheckReason::Changed(changed),
            None if ours.is_some() => CheckReason::Routine,
            _ => return Ok(()),
        };
        self.refresh(repo, client, reason).await
    }
}

fn is_named_by_hash(path: &str) -> bool {
    let (folder, name) = path::split(path);
    let digits = name.bytes().take_while(u8::is_ascii_hexdigit).count();
    digits >= 32 && (folder.contains("by-hash/") || folder.ends_with("repodata"))
}
