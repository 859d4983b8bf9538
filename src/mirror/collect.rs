//! `mirror gc`. It removes old snapshots, and a repo's last one only if the admin names the repo.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};

use super::Mirror;
use crate::inventory::Repo;
use crate::text::printable;

/// What `mirror gc` has removed, or would.
#[derive(Debug, Default)]
pub struct Collected {
    /// The removed snapshots, as `REPO@SNAPSHOT`.
    pub snapshots: Vec<String>,
    pub files: usize,
    pub bytes: u64,
    /// The repos and ids of unused snapshots that were kept for being their repo's last.
    pub spared: Vec<(String, String)>,
}

impl Mirror {
    /// Removes each snapshot that is not in the set of repos and ids that `in_use` returns, and then
    /// the files that no snapshot has. Nothing is taken or switched meanwhile.
    pub fn collect(
        &self,
        in_use: impl FnOnce() -> Result<BTreeSet<(String, String)>>,
        forget: &[String],
        dry_run: bool,
    ) -> Result<Collected> {
        let _alone = self.catalog.hold_alone()?;
        let (in_use, repos) = (in_use()?, self.catalog.repos()?);
        for name in forget {
            let shown = printable(name, 80);
            ensure!(
                repos.contains(name),
                "the mirror has no repo `{shown}`; `provision mirror list` shows those there are"
            );
        }
        let (mut keep, mut unused, mut spared) = (HashSet::new(), Vec::new(), Vec::new());
        for repo in repos {
            let ids = self.catalog.ids(&repo)?;
            let last = match forget.contains(&repo) {
                true => None,
                false => self.last_with_content(&repo, &ids)?,
            };
            for id in ids {
                let snapshot = (repo.clone(), id);
                if !in_use.contains(&snapshot) {
                    if last.as_ref() != Some(&snapshot.1) {
                        unused.push(snapshot);
                        continue;
                    }
                    spared.push(snapshot.clone());
                }
                let listed = self.load(&repo, &snapshot.1)?;
                let joined = self.catalog.all_joined(&repo, &snapshot.1)?;
                let entries = listed.files.values().chain(joined.values());
                keep.extend(entries.map(|entry| entry.digest.clone()));
            }
        }
        for (repo, id) in unused.iter().filter(|_| !dry_run) {
            self.catalog.remove(repo, id)?;
        }
        let sizes = self.artifacts.sweep(&keep, dry_run)?;
        Ok(Collected {
            snapshots: Vec::from_iter(unused.iter().map(|(repo, id)| format!("{repo}@{id}"))),
            files: sizes.len(),
            bytes: sizes.iter().sum(),
            spared,
        })
    }

    /// The current snapshot, or if that is empty or there is none, the newest that is not empty.
    fn last_with_content(&self, repo: &str, ids: &[String]) -> Result<Option<String>> {
        let current = self.current_id(repo)?.filter(|id| ids.contains(id));
        for id in current.iter().chain(ids.iter().rev()) {
            let snapshot = self.load(repo, id)?;
            let is_content = |path: &String| {
                let is_ours =
                    ["Packages", "Packages.gz", "Release", Repo::KEY_FILE].contains(&&**path);
                !is_ours && !path.starts_with("repodata/")
            };
            if snapshot.files.keys().any(is_content)
                || !self.catalog.all_joined(repo, id)?.is_empty()
            {
                return Ok(Some(id.clone()));
            }
        }
        Ok(None)
    }
}
