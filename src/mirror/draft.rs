//! A snapshot in the making. The readers of each format see a `url`, a `dir` and an `iso` alike.

use std::fs::{self, File};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::Mirror;
use super::download::Mismatch;
use super::openpgp::PgpKeyring;
use super::snapshot::{Entry, FILES_LIMIT, Files};
use super::upstream::Upstream;
use crate::inventory::Repo;

const SMALL_LIMIT: u64 = 16 << 20;

/// The files and facts that are gathered for a new snapshot.
pub struct SnapshotDraft<'a> {
    pub mirror: &'a Mirror,
    pub repo: &'a Repo,
    /// The repo's server. Without one, `files` starts out with every file of the folder or disc.
    pub upstream: Option<Upstream>,
    /// The repo's keys, if the metadata must be signed.
    pub keyring: Option<&'a PgpKeyring>,
    pub files: Files,
    pub suites: Vec<String>,
    pub valid_until: Option<Timestamp>,
    pub dates: std::collections::BTreeMap<String, Timestamp>,
    pub open: bool,
    /// The folder or disc lacks a file that its metadata lists.
    pub lacks_listed: bool,
    /// Files of the installer that upstream was asked for and did not give.
    pub absent: Vec<String>,
}

impl SnapshotDraft<'_> {
    /// Reads a small file that no checksum covers. It is not kept until [`Self::keep`].
    pub fn peek(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match &self.upstream {
            Some(upstream) => upstream.get_small(path, SMALL_LIMIT),
            None => self
                .files
                .get(path)
                .map(|entry| self.read_small(path, entry))
                .transpose(),
        }
    }

    pub fn read_small(&self, path: &str, entry: &Entry) -> Result<Vec<u8>> {
        let artifacts = &self.mirror.artifacts;
        ensure!(
            artifacts.size(&entry.digest) <= Some(SMALL_LIMIT),
            "{path} is larger than 16 MiB"
        );
        Ok(fs::read(artifacts.path(&entry.digest))?)
    }

    pub fn keep(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let (digest, size) = self.mirror.artifacts.add(bytes)?;
        self.files
            .insert(path.to_owned(), Entry::new(digest, Some(size)));
        Ok(())
    }

    /// Adds a file that the metadata lists, to be fetched later. A local one is checked now, and
    /// left out if it is absent, as on one disc of a set.
    pub fn list(&mut self, path: String, mut entry: Entry) -> Result<()> {
        ensure!(
            self.files.len() < FILES_LIMIT,
            "it has more than {FILES_LIMIT} files"
        );
        if self.upstream.is_some() {
            // A package that another index lists as something else must still be checked as one.
            entry.package = (entry.package).or_else(|| self.files.get(&path)?.package.clone());
            self.files.insert(path, entry);
        } else if let Some(local) = self.files.get_mut(&path) {
            let same = match local.digest.algorithm() == entry.digest.algorithm() {
                true => local.digest == entry.digest,
                false => entry
                    .digest
                    .matches(self.mirror.artifacts.open(&local.digest)?)?,
            };
            ensure!(same, Mismatch::Differs(path));
            local.package = entry.package.or(local.package.take());
        } else {
            self.lacks_listed = true;
        }
        Ok(())
    }

    /// Fetches a file that was listed. `None` if upstream does not have it.
    pub fn fetch(&mut self, path: &str) -> Result<Option<Entry>> {
        let Some(entry) = self.files.get_mut(path) else {
            return Ok(None);
        };
        match self.mirror.download_listed(
            self.upstream.as_ref(),
            None,
            path,
            entry,
            &mut |_, _, _| {},
        ) {
            Err(error) if matches!(error.downcast_ref(), Some(Mismatch::Absent(_))) => Ok(None),
            fetched => {
                fetched?;
                entry.optional = false;
                Ok(Some(entry.clone()))
            }
        }
    }

    pub fn require(&mut self, path: &str) -> Result<File> {
        match self.fetch(path)? {
            Some(entry) => self.mirror.artifacts.open(&entry.digest),
            None => bail!(Mismatch::Absent(path.into())),
        }
    }

    /// Fetches a file that has no checksum, so that it belongs to this generation.
    pub fn fetch_unlisted(&mut self, path: &str) -> Result<()> {
        if let Some(upstream) = &self.upstream {
            let entry = self.mirror.download_unlisted(
                upstream,
                &self.repo.name,
                path,
                &mut |_, _, _| {},
            )?;
            match entry {
                Some(entry) => _ = self.files.insert(path.to_owned(), entry),
                None => self.absent.push(path.to_owned()),
            }
        }
        Ok(())
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match &self.upstream {
            Some(upstream) => upstream.explain(error),
            None => error,
        }
    }

    /// Checks the signatures of a folder's or a disc's RPMs.
    pub fn check_local_packages(&self) -> Result<()> {
        if self.upstream.is_some() {
            return Ok(());
        }
        let signers = self.mirror.signers(self.repo, &self.files)?;
        let mut files = self.files.iter();
        files.try_for_each(|(path, entry)| {
            (self.mirror).check_signature(signers.as_ref(), path, entry, None)
        })
    }

    /// The local folders that hold a file with this relative path.
    pub fn folders_with(&self, ending: &str) -> Vec<String> {
        let folders = self
            .files
            .keys()
            .filter_map(|path| path.strip_suffix(ending));
        let folders = folders.filter(|folder| folder.is_empty() || folder.ends_with('/'));
        folders
            .map(|folder| folder.trim_end_matches('/').to_owned())
            .collect()
    }
}
