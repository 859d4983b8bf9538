//! A source that refuses, or has lost a mount, looks like one whose files were removed. A snapshot
//! of that would let `gc` delete the only copies, so the admin has to ask for it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::draft::SnapshotDraft;
use super::local::Listing;
use super::path::{below, split};
use super::snapshot::Files;
use super::treeinfo;
use crate::inventory::{Repo, RepoKind};
use crate::text::counted;

/// Whether a new snapshot may have much less than the current one, or be older.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shrink {
    Refuse,
    Allow,
}

/// A snapshot, stored or in the making.
pub struct SnapshotView<'a> {
    pub files: &'a Files,
    pub joined: &'a Files,
    pub suites: &'a [String],
}

impl SnapshotView<'_> {
    /// How many packages it has by name, whatever their versions.
    fn packages(&self) -> usize {
        let packages = self
            .files
            .values()
            .filter_map(|entry| entry.package.as_ref());
        packages
            .map(|package| &package.name)
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// The names of its packages in each part that can be emptied by itself: the folder of a
    /// `repomd.xml`, or a processor of Debian's.
    fn parts(&self, kind: RepoKind) -> BTreeMap<&str, BTreeSet<&str>> {
        let tops = self.files.keys();
        let folders = tops.filter_map(|path| path.strip_suffix("repodata/repomd.xml"));
        let mut parts = BTreeMap::from_iter(folders.map(|folder| (folder, BTreeSet::new())));
        for (path, entry) in self.files {
            let Some(package) = &entry.package else {
                continue;
            };
            let folders = path.rmatch_indices('/').map(|(at, _)| &path[..=at]);
            let part = match kind {
                RepoKind::Deb => Some(&*package.arch),
                _ => folders.chain([""]).find(|one| parts.contains_key(one)),
            };
            if let Some(part) = part {
                parts.entry(part).or_default().insert(&*package.name);
            }
        }
        parts
    }

    fn count(&self) -> usize {
        self.files.len() - usize::from(self.files.contains_key(Repo::KEY_FILE)) + self.joined.len()
    }
}

/// What the draft, with the files that have `joined` it, has lost in a way that no ordinary update does.
pub fn loss(
    old: &SnapshotView,
    draft: &SnapshotDraft,
    joined: &Files,
    listing: Option<&Listing>,
) -> Option<String> {
    let new = SnapshotView {
        files: &draft.files,
        joined,
        suites: &draft.suites,
    };
    // With no index, nothing says that upstream meant to drop a file.
    let emptied = |path: &String| {
        let now = new.joined.get(path).or(new.files.get(path));
        now.is_none_or(|now| now.size == Some(0) && old.joined[path].size != Some(0))
    };
    let unlisted = old.joined.keys().filter(|path| emptied(path));
    let held = |path: &&String| old.files.get(*path).is_some_and(|entry| !entry.optional);
    let tops = old.files.keys().filter(|path| {
        let (folder, name) = split(path);
        let is_root = folder.is_empty() || draft.processors.iter().any(|one| one == folder);
        let is_there =
            |name: &&str| below(folder, name).is_ok_and(|path| new.files.contains_key(&path));
        match is_root && treeinfo::NAMES.contains(&name) && draft.repo.kind == RepoKind::Rpm {
            true => !treeinfo::NAMES.iter().any(is_there),
            false => {
                draft.upstream.is_some()
                    && path.ends_with("repodata/repomd.xml")
                    && !new.files.contains_key(*path)
            }
        }
    });
    let gone: BTreeSet<_> = unlisted
        .chain(draft.absent.iter().filter(held))
        .chain(tops)
        .collect();
    if let Some(first) = gone.first() {
        let more =
            (gone.len() > 1).then(|| format!(" and {}", counted(gone.len() - 1, "other file")));
        return Some(format!(
            "it no longer has {first}{}",
            more.unwrap_or_default()
        ));
    }

    let dropped = old.suites.iter().find(|suite| !new.suites.contains(suite));
    if let Some(suite) = dropped.filter(|_| draft.repo.any_suite) {
        return Some(format!("it no longer has the suite {suite}"));
    }

    let kept: HashSet<_> = new.files.values().map(|entry| &entry.digest).collect();
    for folder in listing.iter().flat_map(|listing| listing.empty_folders()) {
        let below =
            (old.files.range(folder.clone()..)).take_while(|(path, _)| path.starts_with(folder));
        let lost =
            below.filter(|(_, entry)| entry.stamp.is_some() && !kept.contains(&entry.digest));
        if let count @ 1.. = lost.count() {
            let name = if folder.is_empty() {
                "its folder"
            } else {
                folder
            };
            let had = counted(count, "file");
            return Some(format!(
                "{name} had {had} and is now empty, as if it were not mounted"
            ));
        }
    }

    let (before, after, noun) = match draft.repo.kind {
        RepoKind::Files => (old.count(), new.count(), "file"),
        _ => (old.packages(), new.packages(), "package"),
    };
    if after * 2 < before {
        return Some(format!("it has {}, and had {before}", counted(after, noun)));
    }

    let (kind, now) = (draft.repo.kind, new.parts(draft.repo.kind));
    old.parts(kind).into_iter().find_map(|(part, names)| {
        let (before, after) = (names.len(), now.get(part).map(BTreeSet::len));
        let (after, place) = match kind {
            RepoKind::Deb => {
                let is_wanted = draft.repo.architectures.iter().any(|one| one == part);
                let after = (is_wanted && draft.upstream.is_some()).then(|| after.unwrap_or(0));
                (after?, format!("for {part}"))
            }
            _ => (after?, format!("in {part}repodata")),
        };
        let left = counted(after, noun);
        (after * 2 < before).then(|| format!("it has {left} {place}, and had {before}"))
    })
}
