//! `signed: packages`: no RPM is kept or served until its signature has been checked.
//!
//! Files are shared between repos and outlive keys, so that a file is here says nothing. A check
//! that passed leaves a mark for that file and those keys.

use std::fs::File;

use anyhow::Result;

use super::digest::Digest;
use super::openpgp::PgpKeyring;
use super::snapshot::{Entry, Files, Snapshot};
use super::{Mirror, rpm_file};
use crate::inventory::{Repo, Signed};

/// The error for an RPM that fails the check of its signature.
#[derive(Debug, thiserror::Error)]
#[error("{path} is refused: {why}")]
pub struct Forged {
    path: String,
    why: String,
}

/// The keys that may sign a repo's RPMs.
pub struct Signers {
    keyring: PgpKeyring,
    /// The checksum of the [`Repo::KEY_FILE`] that has them.
    id: Digest,
}

fn is_package(path: &str, entry: &Entry) -> bool {
    entry.package.is_some() || path.ends_with(".rpm")
}

fn are_signed(repo: &Repo) -> bool {
    repo.signed == Signed::Packages && repo.key.is_some()
}

impl Mirror {
    /// The keys that the snapshot with these files gives its nodes: its own, or else the inventory's.
    pub(super) fn signers(&self, repo: &Repo, files: &Files) -> Result<Option<Signers>> {
        let Some(key) = repo.key.as_ref().filter(|_| are_signed(repo)) else {
            return Ok(None);
        };
        let own = files.get(Repo::KEY_FILE);
        // An adopted snapshot comes without its files.
        if let Some(entry) = own {
            let (upstream, path) = (self.upstream(repo)?, Repo::KEY_FILE);
            self.download_listed(upstream.as_ref(), None, path, entry, &mut |_, _, _| {})?;
        }
        let own = own.map(|entry| &entry.digest);
        let keyring = PgpKeyring::read(&own.map_or(key.clone(), |own| self.artifacts.path(own)))?;
        let id = match own {
            Some(own) => own.clone(),
            None => Digest::of(keyring.armored()?.as_bytes()),
        };
        Ok(Some(Signers { keyring, id }))
    }

    /// Whether the file needs no check, or is known to have passed it. This reads no key.
    pub(super) fn is_cleared(
        &self,
        repo: &Repo,
        snapshot: &Snapshot,
        path: &str,
        entry: &Entry,
    ) -> bool {
        let passed = |keys: &Entry| self.artifacts.is_marked(&entry.digest, &keys.digest);
        !are_signed(repo)
            || !is_package(path, entry)
            || snapshot.files.get(Repo::KEY_FILE).is_some_and(passed)
    }

    /// Checks an RPM's signature, unless it has passed before. `file` has the entry's checksum.
    /// Without it, the stored copy is read.
    pub(super) fn check_signature(
        &self,
        signers: Option<&Signers>,
        path: &str,
        entry: &Entry,
        file: Option<&File>,
    ) -> Result<()> {
        let digest = &entry.digest;
        let due = |signers: &&Signers| {
            is_package(path, entry) && !self.artifacts.is_marked(digest, &signers.id)
        };
        let Some(Signers { keyring, id }) = signers.filter(due) else {
            return Ok(());
        };
        let verdict = match file {
            Some(file) => rpm_file::verify(file, keyring),
            None => rpm_file::verify(&self.artifacts.open(digest)?, keyring),
        };
        verdict.map_err(|why| Forged {
            path: path.to_owned(),
            why: format!("{why:#}"),
        })?;
        self.artifacts.mark(digest, id);
        Ok(())
    }
}
