//! One state of a repo. These types are a stored format: a new field needs a default.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::digest::Digest;
use crate::inventory::{Arch, RepoKind};

/// A snapshot's files, by their path in the repo.
pub type Files = BTreeMap<String, Entry>;

/// A repo as it was at one time. It never changes.
#[derive(Debug)]
pub struct Snapshot {
    pub repo: String,
    pub summary: Summary,
    pub(super) files: Files,
}

/// All of a snapshot but its list of files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// `created` as `YYYYMMDD-HHMMSS`. No two snapshots of a repo share a second.
    pub id: String,
    pub created: Timestamp,
    /// The metadata's signature was checked against the repo's key.
    pub verified: bool,
    /// The earliest `Valid-Until` of its suites.
    pub valid_until: Option<Timestamp>,
    pub suites: Vec<String>,
    /// Each suite's `Date`, or by its path, the newest time in each `repomd.xml`.
    #[serde(default)]
    pub(super) dates: BTreeMap<String, Timestamp>,
    /// Upstream has files that no index lists. Each joins the snapshot when first fetched.
    pub open: bool,
    /// For a `url` with `$basearch`, the processors that it has. Each has a folder of that name.
    #[serde(default)]
    pub processors: Vec<String>,
    #[serde(default)]
    pub left_out: LeftOut,
    /// A digest of what the inventory said about the repo.
    pub(super) settings: Digest,
    /// A digest of the files, which is equal for equal generations of upstream.
    pub(super) content: Digest,
}

/// What the source names, but lacks or has only a bad copy of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub count: usize,
    /// The reasons for the first of them.
    pub reasons: Vec<String>,
    /// The processors, by Debian's names, for which an index of Debian's installer is among them.
    pub(super) installers: Vec<String>,
}

/// One file of a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// A longer-lived path to the same bytes upstream, which is tried first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stable_path: Option<String>,
    /// Where upstream has it, if not at its path: a URL, which may be relative to the repo's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// Fetched on request only: the snapshot is complete without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// The size and times of the local file that it was copied from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}

/// What the metadata says of a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub arch: String,
}

impl LeftOut {
    /// What an admin is told. Each completes a sentence about the snapshot.
    pub fn notes(&self) -> Vec<String> {
        let more = self.count.saturating_sub(self.reasons.len());
        let more = (more > 0).then(|| format!("leaves out {more} more"));
        let notes = self
            .reasons
            .iter()
            .map(|why| format!("leaves something out: {why}"));
        notes.chain(more).collect()
    }
}

impl Summary {
    /// Whether a suite, or for rpm a processor, could be added to it.
    pub(super) fn lacks(&self, kind: RepoKind, part: &str) -> bool {
        let has = |parts: &[String]| parts.iter().any(|known| known == part);
        match kind {
            RepoKind::Rpm => !self.processors.is_empty() && !has(&self.processors),
            _ => !has(&self.suites),
        }
    }
}

impl Entry {
    pub fn new(digest: Digest, size: Option<u64>) -> Self {
        Self {
            digest,
            size,
            stable_path: None,
            origin: None,
            optional: false,
            package: None,
            stamp: None,
        }
    }
}

impl Snapshot {
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// Whether its metadata or its folder lists this path.
    pub fn lists(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.files.values().filter_map(|it| it.package.as_ref())
    }

    pub fn package_count(&self) -> usize {
        self.packages().count()
    }

    /// Whether a path that is not listed may be asked of upstream. In an installer tree that never
    /// goes for packages or their metadata, which could not be checked.
    pub(super) fn admits(&self, path: &str) -> bool {
        let indexed = || {
            self.files
                .keys()
                .any(|path| path.ends_with("repodata/repomd.xml"))
        };
        let packaging = path.ends_with("rpm") || path.split('/').any(|part| part == "repodata");
        let processors = &self.summary.processors;
        let in_a_tree = match path.split_once('/') {
            Some((folder, _)) if processors.iter().any(|one| one == folder) => true,
            _ => processors.is_empty(),
        };
        self.summary.open && in_a_tree && !path.is_empty() && !(packaging && indexed())
    }

    /// The folder that has a processor's tree. It is empty if all share the top.
    pub(super) fn root(&self, arch: Arch) -> &'static str {
        match self.summary.processors.is_empty() {
            true => "",
            false => arch.rpm_name(),
        }
    }
}

/// The most files that a snapshot may have.
pub const FILES_LIMIT: usize = 2_000_000;
