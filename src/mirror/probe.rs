//! Whether a repo is where the inventory says. Nothing is stored.

use anyhow::{Context, Result, anyhow};

use super::Mirror;
use super::upstream::Upstream;
use crate::inventory::{Repo, RepoKind, RepoSource};

impl Mirror {
    pub fn probe(repo: &Repo) -> Result<()> {
        let local = match &repo.source {
            RepoSource::Dir(path) | RepoSource::Iso(path) => Some(path),
            RepoSource::Url(_) | RepoSource::Host => None,
        };
        for path in local.into_iter().chain(&repo.key) {
            std::fs::File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        let Some(upstream) = Upstream::of(repo)? else {
            return Ok(());
        };
        match repo.kind {
            RepoKind::Rpm => {
                let folders = repo
                    .processors
                    .iter()
                    .map(|arch| format!("{}/", arch.rpm_name()));
                let mut folders = folders.chain(repo.processors.is_empty().then(String::new));
                let names = ["repodata/repomd.xml", ".treeinfo", "treeinfo"];
                folders.try_for_each(|folder| has_one_of(&upstream, &folder, &names))
            }
            RepoKind::Deb if !repo.any_suite => repo.suites.iter().try_for_each(|suite| {
                let folder = match suite.ends_with('/') {
                    true => suite
                        .trim_start_matches("./")
                        .trim_start_matches('/')
                        .to_owned(),
                    false => format!("dists/{suite}/"),
                };
                has_one_of(
                    &upstream,
                    &folder,
                    &["InRelease", "Release", "Packages.gz", "Packages"],
                )
            }),
            RepoKind::Deb | RepoKind::Files => upstream.probe(),
        }
    }

    /// Whether the current snapshot needs nothing more from upstream.
    pub fn is_complete(&self, repo: &str) -> bool {
        let current = self.current_id(repo).ok().flatten();
        let snapshot = current.and_then(|id| self.load(repo, &id).ok());
        snapshot.is_some_and(|snapshot| self.missing(&snapshot).files == 0)
    }
}

fn has_one_of(upstream: &Upstream, folder: &str, names: &[&str]) -> Result<()> {
    for name in names {
        if upstream.get(&format!("{folder}{name}"), None, 0)?.is_some() {
            return Ok(());
        }
    }
    Err(upstream.explain(anyhow!(
        "its server answers, but has no {folder}{}",
        names[0]
    )))
}
