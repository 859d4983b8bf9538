//! One file from upstream into the artifacts.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::Mirror;
use super::artifacts::Partial;
use super::digest::{Digest, Hasher};
use super::signers::Signers;
use super::snapshot::{Entry, Snapshot};
use super::upstream::{Refused, Transfer, Upstream};
use crate::inventory::Repo;

/// The shortest piece that is worth resuming from.
const RESUME_FROM: u64 = 1 << 20;

/// Upstream does not have what its metadata promised: it has moved on, or is corrupt.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("{0} does not match the checksum in the metadata")]
    Differs(String),
    #[error("{0} is in the metadata, but not upstream")]
    Absent(String),
    #[error("upstream sends a longer file than the metadata lists")]
    TooLong,
}

/// Whether upstream is there and only this file is bad, so that others are worth asking for.
pub fn is_fault_of_file(error: &anyhow::Error) -> bool {
    error.is::<Mismatch>() || error.is::<Refused>()
}

/// A callback for progress. It gets the file being written, its final size if known, and how much
/// of it is there.
pub type Observer<'a> = &'a mut dyn FnMut(&File, Option<u64>, u64);

impl Mirror {
    /// A file of the snapshot as a path on this machine, fetched now if need be. It has no
    /// meaningful name, and lasts as long as the snapshot. `None` if the snapshot has no such file.
    pub fn local_file(
        &self,
        repo: &Repo,
        snapshot: &Snapshot,
        path: &str,
    ) -> Result<Option<PathBuf>> {
        let Some(path) = super::path::clean(path) else {
            return Ok(None);
        };
        let entry = self.fetch(repo, snapshot, &path, &mut |_, _, _| {})?;
        Ok(entry.map(|entry| self.artifacts.path(&entry.digest)))
    }

    pub(super) fn entry(&self, snapshot: &Snapshot, path: &str) -> Result<Option<Entry>> {
        match snapshot.files.get(path) {
            None if snapshot.summary.open => self.catalog.joined(snapshot, path),
            entry => Ok(entry.cloned()),
        }
    }

    pub(super) fn fetch(
        &self,
        repo: &Repo,
        snapshot: &Snapshot,
        path: &str,
        observer: Observer,
    ) -> Result<Option<Entry>> {
        let upstream = self.upstream(repo)?;
        if let Some(entry) = self.entry(snapshot, path)? {
            let signers = match self.is_cleared(repo, snapshot, path, &entry) {
                true => None,
                false => self.signers(repo, &snapshot.files)?,
            };
            let fetched =
                self.download_listed(upstream.as_ref(), signers.as_ref(), path, &entry, observer);
            return fetched.map(|()| Some(entry)).map_err(|error| match error.is::<Mismatch>() {
                true => error.context(format!(
                    "upstream has probably moved on from snapshot {}, so run `provision mirror sync {}`",
                    snapshot.id(),
                    repo.name
                )),
                false => error,
            });
        }
        let Some(upstream) = upstream.filter(|_| snapshot.admits(path)) else {
            return Ok(None);
        };
        // `gc` must not sweep it between its arrival and its joining.
        let _hold = self.hold()?;
        let Some(entry) = self.download_unlisted(&upstream, &repo.name, path, observer)? else {
            return Ok(None);
        };
        self.catalog.join(snapshot, path, &entry)?;
        // Another process may have been first.
        self.catalog.joined(snapshot, path)
    }

    /// Downloads a file that the metadata lists, unless it is here, and checks it. Only a file with
    /// a known checksum is resumed, so old and new bytes cannot be joined unnoticed.
    pub(super) fn download_listed(
        &self,
        upstream: Option<&Upstream>,
        signers: Option<&Signers>,
        path: &str,
        entry: &Entry,
        observer: Observer,
    ) -> Result<()> {
        let digest = &entry.digest;
        if self.artifacts.size(digest).is_some() {
            return self.check_signature(signers, path, entry, None);
        }
        let upstream = upstream
            .with_context(|| format!("our copy of {path} is gone; run `provision mirror sync`"))?;
        // Another repo may have the same file, and must not wait for an upstream that hangs.
        let name = format!("{}-{}", digest.hex(), upstream.id());
        let mut partial = self.artifacts.partial(&name)?;
        if self.artifacts.size(digest).is_some() {
            return self.check_signature(signers, path, entry, None);
        }
        let had = Some(partial.file.metadata()?.len()).filter(|had| *had >= RESUME_FROM);
        partial.keep = had.is_some();
        let mut places = entry.stable_path.as_deref().into_iter().chain([path]);
        let (origin, offset) = (entry.origin.as_deref(), had.unwrap_or(0));
        let transfer = places.find_map(|place| upstream.get(place, origin, offset).transpose());
        let mut transfer = transfer.ok_or_else(|| Mismatch::Absent(path.into()))??;
        partial.keep = false;
        // dnf holds an index only to its checksum.
        let sizes = entry.size.zip(transfer.size);
        if sizes.is_some_and(|(listed, sent)| listed != sent) && !path.contains("repodata/") {
            bail!(Mismatch::Differs(path.into()));
        }
        transfer.size = transfer.size.or(entry.size);
        let received = self.receive(transfer, &mut partial, Some(digest), observer)?;
        if received.digest != *digest {
            bail!(Mismatch::Differs(path.into()));
        }
        self.check_signature(signers, path, entry, Some(&partial.file))?;
        self.artifacts.commit(partial, digest)
    }

    pub(super) fn download_unlisted(
        &self,
        upstream: &Upstream,
        repo: &str,
        path: &str,
        observer: Observer,
    ) -> Result<Option<Entry>> {
        // A fixed name, so that what a killed process left is written over.
        let name = Digest::of(format!("{repo}/{path}").as_bytes());
        let mut partial = self
            .artifacts
            .partial(&format!("unlisted-{}", name.hex()))?;
        let Some(transfer) = upstream.get(path, None, 0)? else {
            return Ok(None);
        };
        let entry = self.receive(transfer, &mut partial, None, observer)?;
        self.artifacts.commit(partial, &entry.digest)?;
        Ok(Some(entry))
    }

    fn receive(
        &self,
        mut transfer: Transfer,
        partial: &mut Partial,
        expected: Option<&Digest>,
        observer: Observer,
    ) -> Result<Entry> {
        let (size, mut have) = (transfer.size, transfer.start);
        let mut hasher = expected.map_or_else(Hasher::default, Digest::hasher);
        partial.file.set_len(have)?;
        io::copy(&mut &partial.file, &mut hasher)?;
        self.artifacts
            .ensure_room(size.unwrap_or(0).saturating_sub(have))?;
        loop {
            observer(&partial.file, size, have);
            let chunk = transfer.chunk();
            partial.keep = chunk.is_err() && expected.is_some() && have >= RESUME_FROM;
            let Some(chunk) = chunk? else {
                return Ok(Entry::new(hasher.finish(), Some(have)));
            };
            have += chunk.len() as u64;
            if size.is_some_and(|size| have > size) {
                bail!(Mismatch::TooLong);
            }
            hasher.update(&chunk);
            self.artifacts.append(partial, &chunk)?;
        }
    }
}
