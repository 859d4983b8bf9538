//! A snapshot in the making. The readers of each format see a `url`, a `dir` and an `iso` alike.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::Mirror;
use super::download::{Mismatch, is_fault_of_file};
use super::openpgp::PgpKeyring;
use super::path::{to_url, within};
use super::snapshot::{Entry, FILES_LIMIT, Files, LeftOut};
use super::upstream::Upstream;
use crate::inventory::Repo;
use crate::text::printable;

const SMALL_LIMIT: u64 = 16 << 20;
const REASONS_KEPT: usize = 20;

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
    /// Files whose loss matters, and that the source was asked for and did not give.
    pub absent: Vec<String>,
    pub left_out: LeftOut,
    pub processors: Vec<String>,
    /// The folder of the processor whose tree is being read, if each has its own.
    pub root: String,
    /// Our folders that upstream has outside the repo's `url`, each with its place there.
    pub outside: Vec<(String, String)>,
}

impl SnapshotDraft<'_> {
    /// Reads a small file that no checksum covers. It is not kept until [`Self::keep`].
    pub fn peek(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match &self.upstream {
            Some(upstream) => {
                upstream.get_small(path, self.origin_of(path).as_deref(), SMALL_LIMIT)
            }
            None => self
                .files
                .get(path)
                .map(|entry| self.read_small(path, entry))
                .transpose(),
        }
    }

    /// Where upstream has a path, if that is outside the repo's `url`.
    pub fn origin_of(&self, path: &str) -> Option<String> {
        let mut outside = self.outside.iter();
        outside
            .find_map(|(folder, origin)| Some(format!("{origin}{}", to_url(within(folder, path)?))))
    }

    /// Notes something that the snapshot does without.
    pub fn leave_out(&mut self, why: impl std::fmt::Display) {
        self.left_out.count += 1;
        if self.left_out.reasons.len() < REASONS_KEPT {
            self.left_out
                .reasons
                .push(printable(&format!("{why:#}"), 400));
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
    /// left out if it is absent, as on one disc of a set, or differs. False only if it differs.
    pub fn list(&mut self, path: String, mut entry: Entry) -> Result<bool> {
        ensure!(
            self.files.len() < FILES_LIMIT,
            "it has more than {FILES_LIMIT} files"
        );
        if self.upstream.is_some() {
            // A package that another index lists as something else must still be checked as one.
            entry.package = (entry.package).or_else(|| self.files.get(&path)?.package.clone());
            entry.origin = entry.origin.or_else(|| self.origin_of(&path));
            self.files.insert(path, entry);
        } else if let Some(local) = self.files.get_mut(&path) {
            let same = match local.digest.algorithm() == entry.digest.algorithm() {
                true => local.digest == entry.digest,
                false => entry
                    .digest
                    .matches(self.mirror.artifacts.open(&local.digest)?)?,
            };
            if !same {
                self.files.remove(&path);
                self.lacks_listed = true;
                self.leave_out(Mismatch::Differs(path));
                return Ok(false);
            }
            local.package = entry.package.or(local.package.take());
        } else {
            self.lacks_listed = true;
        }
        Ok(true)
    }

    /// Fetches a file that was listed. `None` if upstream does not have it.
    pub fn fetch(&mut self, path: &str) -> Result<Option<Entry>> {
        let Some(entry) = self.files.get_mut(path) else {
            return Ok(None);
        };
        let (mirror, upstream) = (self.mirror, self.upstream.as_ref());
        let get =
            |entry: &Entry| mirror.download_listed(upstream, None, path, entry, &mut |_, _, _| {});
        let mut fetched = get(entry);
        // A bad copy by hash says nothing of the one by name.
        if let Err(error) = &fetched
            && is_fault_of_file(error)
            && !matches!(error.downcast_ref(), Some(Mismatch::Absent(_)))
            && entry.stable_path.is_some()
            && get(&Entry {
                stable_path: None,
                ..entry.clone()
            })
            .is_ok()
        {
            fetched = Ok(());
        }
        match fetched {
            Err(error) if matches!(error.downcast_ref(), Some(Mismatch::Absent(_))) => Ok(None),
            fetched => {
                fetched?;
                entry.optional = false;
                entry.size = mirror.artifacts.size(&entry.digest);
                Ok(Some(entry.clone()))
            }
        }
    }

    pub fn open(&self, entry: &Entry) -> Result<File> {
        self.mirror.artifacts.open(&entry.digest)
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
