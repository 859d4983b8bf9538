//! What the `mirror` commands do: sync, compare and roll back.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Serialize;

use super::Mirror;
use super::download::Mismatch;
use super::path::split;
use super::shrink::Shrink;
use super::signers::Forged;
use super::snapshot::{Entry, Snapshot};
use super::upstream::Upstream;
use crate::inventory::Repo;
use crate::text::counted;

const DOWNLOADS: usize = 8;
const ATTEMPTS: usize = 3;
/// After this many failures in a row, upstream is asked whether it is there at all.
const FAILURES_LIMIT: usize = 20;
/// A snapshot becomes current although upstream lacks one package in this many.
const TOLERATED_LACK: usize = 10;

/// What a snapshot still depends on upstream for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Missing {
    pub files: usize,
    /// Their size, as far as the metadata gives sizes.
    pub bytes: u64,
}

/// What differs between two snapshots.
#[derive(Debug, Default, Serialize)]
pub struct Difference {
    pub added: Vec<PackageChange>,
    pub removed: Vec<PackageChange>,
    pub changed: Vec<PackageChange>,
}

/// A package, or in a repo without packages a file, whose version is then its checksum.
#[derive(Debug, Serialize)]
pub struct PackageChange {
    pub name: String,
    pub arch: Option<String>,
    pub from: Vec<String>,
    pub to: Vec<String>,
}

/// Versions and checksums, by name and architecture.
type Versions = BTreeMap<(String, Option<String>), BTreeSet<(String, String)>>;

impl Mirror {
    /// Makes upstream's present state current: with `packages`, once every file of it is here. If
    /// upstream itself lacks a few, it becomes current without them, and that is the error.
    pub fn sync(
        &self,
        repo: &Repo,
        packages: bool,
        shrink: Shrink,
        bar: &ProgressBar,
    ) -> Result<Arc<Snapshot>> {
        let _hold = self.hold()?;
        let new = self
            .catalog
            .lock(&repo.name)
            .and_then(|_lock| self.create(repo, None, shrink))?;
        let mut lack = None;
        if packages {
            self.catalog
                .set_filling(&repo.name, Some(new.snapshot.id()))?;
            if let Err(error) = self.fill(repo, &new.snapshot, bar) {
                if !error.is::<Mismatch>() || !self.lacks_little(&new.snapshot, shrink)? {
                    return Err(error);
                }
                lack = Some(error.context(format!(
                    "{}@{} is current, but not whole",
                    repo.name,
                    new.snapshot.id()
                )));
            }
        }
        let _lock = self.catalog.lock(&repo.name)?;
        self.catalog
            .switch(&repo.name, new.snapshot.id(), new.folder_seen)?;
        self.catalog.set_filling(&repo.name, None)?;
        lack.map_or(Ok(new.snapshot), Err)
    }

    /// Whether it lacks few packages, and no installer's file that the current snapshot can serve.
    fn lacks_little(&self, snapshot: &Snapshot, shrink: Shrink) -> Result<bool> {
        let (packages, others): (Vec<_>, Vec<_>) =
            (self.absent(snapshot).into_iter()).partition(|(_, entry)| entry.package.is_some());
        let current = self.current_id(&snapshot.repo)?;
        let current = (current.map(|id| self.load(&snapshot.repo, &id))).transpose()?;
        let is_lost = |path: &String| {
            let had = current.as_ref().and_then(|current| current.files.get(path));
            had.is_some_and(|entry| self.artifacts.size(&entry.digest).is_some())
        };
        Ok(packages.len() * TOLERATED_LACK <= snapshot.package_count()
            && (shrink == Shrink::Allow || !others.iter().any(|(path, _)| is_lost(path))))
    }

    /// The snapshot that an interrupted sync will go on with.
    pub fn unfinished_sync(&self, repo: &str) -> Result<Option<String>> {
        self.catalog.filling(repo)
    }

    /// Fetches what is [`Missing`]. What an earlier attempt got is not fetched again. RPMs that
    /// are here and have not passed their check get it.
    pub fn fill(&self, repo: &Repo, snapshot: &Snapshot, bar: &ProgressBar) -> Result<()> {
        let (upstream, mut due) = (self.upstream(repo)?, self.absent(snapshot));
        let (bytes, signers) = (total(&due), self.signers(repo, &snapshot.files)?);
        due.extend(snapshot.files.iter().filter(|(path, entry)| {
            !self.is_cleared(repo, snapshot, path, entry)
                && self.artifacts.size(&entry.digest).is_some()
        }));
        self.artifacts.ensure_room(bytes)?;
        bar.set_length(bytes);
        let (next, failures) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let in_a_row = AtomicUsize::new(0);
        let work = || {
            while let Some((path, entry)) = due.get(next.fetch_add(1, Ordering::Relaxed)) {
                let mut shown = 0;
                let mut attempt = || {
                    self.download_listed(
                        upstream.as_ref(),
                        signers.as_ref(),
                        path,
                        entry,
                        &mut |_, _, have| {
                            let have = have.min(entry.size.unwrap_or(0)).max(shown);
                            bar.inc(have - std::mem::replace(&mut shown, have));
                        },
                    )
                };
                let fetched = (1..ATTEMPTS).fold(attempt(), |last, _| {
                    last.or_else(|error| {
                        if error.is::<Forged>()
                            || matches!(error.downcast_ref(), Some(Mismatch::Absent(_)))
                        {
                            Err(error)
                        } else {
                            attempt()
                        }
                    })
                });
                let Err(error) = fetched else {
                    in_a_row.store(0, Ordering::Relaxed);
                    continue;
                };
                failures.lock().push(error);
                if in_a_row.fetch_add(1, Ordering::Relaxed) % FAILURES_LIMIT == FAILURES_LIMIT - 1
                    && let Some(upstream) = &upstream
                    && !still_serves(upstream, snapshot)
                {
                    next.store(due.len(), Ordering::Relaxed);
                }
            }
        };
        std::thread::scope(|scope| (0..DOWNLOADS).for_each(|_| drop(scope.spawn(work))));
        // The gravest first: a forgery, then a failed transfer, then what upstream lacks.
        let gravity = |error: &anyhow::Error| (!error.is::<Forged>(), error.is::<Mismatch>());
        match failures.into_inner().into_iter().min_by_key(gravity) {
            None => Ok(()),
            Some(first) if first.is::<Forged>() => Err(first),
            Some(first) => {
                let left = counted(self.missing(snapshot).files, "file");
                let next = match first.is::<Mismatch>() {
                    true => ", of which upstream has no good copy",
                    false => "; another sync goes on from here",
                };
                Err(first.context(format!(
                    "snapshot {} still lacks {left}{next}",
                    snapshot.id()
                )))
            }
        }
    }

    pub fn missing(&self, snapshot: &Snapshot) -> Missing {
        let absent = self.absent(snapshot);
        Missing {
            files: absent.len(),
            bytes: total(&absent),
        }
    }

    fn absent<'a>(&self, snapshot: &'a Snapshot) -> Vec<(&'a String, &'a Entry)> {
        let mut seen = HashSet::new();
        let needed = snapshot
            .files
            .iter()
            .filter(|(_, entry)| !entry.optional && seen.insert(&entry.digest));
        needed
            .filter(|(_, entry)| self.artifacts.size(&entry.digest).is_none())
            .collect()
    }

    /// Makes `to` current, or else the snapshot before the current one. Returns its id.
    pub fn rollback(&self, repo: &str, to: Option<&str>) -> Result<String> {
        let _locks = (self.hold()?, self.catalog.lock(repo)?);
        let id = match to {
            Some(id) => self.load(repo, id)?.id().to_owned(),
            None => {
                let current = self
                    .current_id(repo)?
                    .with_context(|| format!("{repo} has no snapshot yet"))?;
                self.before(repo, &current)?
            }
        };
        self.catalog.switch(repo, &id, None)?;
        Ok(id)
    }

    /// The snapshot that was current before `id`, or else the next older one.
    pub fn before(&self, repo: &str, id: &str) -> Result<String> {
        let mut older: Vec<_> = self
            .summaries(repo)?
            .into_iter()
            .map(|summary| summary.id)
            .collect();
        older.retain(|other| **other < *id);
        let current = self
            .catalog
            .current(repo)?
            .filter(|current| current.id == id);
        let previous = current
            .and_then(|current| current.previous)
            .filter(|previous| older.contains(previous));
        match previous.or(older.pop()) {
            Some(id) => Ok(id),
            None => bail!("{repo} has no snapshot older than {id}"),
        }
    }

    /// Every repo that has a folder, whether or not the inventory still has it.
    pub fn stored_repos(&self) -> Result<Vec<String>> {
        self.catalog.repos()
    }

    pub fn difference(&self, from: &Snapshot, to: &Snapshot) -> Result<Difference> {
        let by_package = from.package_count() + to.package_count() > 0;
        let (old, new) = (
            self.versions_in(from, by_package)?,
            self.versions_in(to, by_package)?,
        );
        let mut difference = Difference::default();
        for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let list = match (old.get(key), new.get(key)) {
                (None, _) => &mut difference.added,
                (_, None) => &mut difference.removed,
                (old, new) if old != new => &mut difference.changed,
                _ => continue,
            };
            let versions = |all: &Versions| {
                all.get(key)
                    .into_iter()
                    .flatten()
                    .map(|(version, _)| version.clone())
                    .collect()
            };
            list.push(PackageChange {
                name: key.0.clone(),
                arch: key.1.clone(),
                from: versions(&old),
                to: versions(&new),
            });
        }
        Ok(difference)
    }

    fn versions_in(&self, snapshot: &Snapshot, by_package: bool) -> Result<Versions> {
        let joined = self.catalog.all_joined(&snapshot.repo, snapshot.id())?;
        let mut all = Versions::new();
        for (path, entry) in snapshot.files.iter().chain(&joined) {
            let hex = entry.digest.hex();
            let (key, version) = match &entry.package {
                Some(package) => {
                    // Each processor's tree has its own `noarch` packages.
                    let name = match path.split_once('/') {
                        Some((tree, _)) if !snapshot.summary.processors.is_empty() => {
                            format!("{tree}/{}", package.name)
                        }
                        _ => package.name.clone(),
                    };
                    ((name, Some(package.arch.clone())), &*package.version)
                }
                None if by_package => continue,
                None => ((path.clone(), None), &hex[..12]),
            };
            all.entry(key)
                .or_default()
                .insert((version.to_owned(), hex.to_owned()));
        }
        Ok(all)
    }
}

/// Whether upstream still answers for the top of the repo.
fn still_serves(upstream: &Upstream, snapshot: &Snapshot) -> bool {
    let is_top = |path: &&String| matches!(split(path).1, "InRelease" | "Release" | "repomd.xml");
    let top = snapshot.files.keys().find(is_top);
    upstream
        .get(top.map_or("Release", String::as_str), None, 0)
        .is_ok()
}

fn total(files: &[(&String, &Entry)]) -> u64 {
    files
        .iter()
        .filter_map(|(_, entry)| entry.size)
        .fold(0, u64::saturating_add)
}
