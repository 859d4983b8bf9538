//! A repo as the nodes of one processor and release see it.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Mirror;
use super::local::Listing;
use super::shape::Shape;
use super::snapshot::Snapshot;
use crate::inventory::{Arch, Repo, RepoKind, RepoLayout, RepoLayouts, RepoSource, Site, System};

impl Mirror {
    /// [`Self::snapshot`], for a processor. Its tree is added to the current snapshot if that was
    /// taken for others, whose files stay as they are.
    pub fn snapshot_for(
        &self,
        repo: &Repo,
        pin: Option<&str>,
        arch: Arch,
    ) -> Result<Arc<Snapshot>> {
        let name = &repo.name;
        let snapshot = match pin {
            None if !repo.processors.is_empty() => {
                let id = self.create_if_needed(repo, Some(arch.rpm_name()));
                let snapshot = self.load(name, &id.with_context(|| format!("repo {name}"))?)?;
                ensure!(
                    !snapshot.summary.processors.is_empty(),
                    "{name}@{} was taken before its `url` had `$basearch`; run `provision mirror sync {name}`",
                    snapshot.id()
                );
                snapshot
            }
            _ => self.snapshot(repo, pin)?,
        };
        self.ensure_has(repo, snapshot.id(), arch)?;
        Ok(snapshot)
    }

    /// Fails if the snapshot was taken without a processor's packages.
    pub fn ensure_has(&self, repo: &Repo, id: &str, arch: Arch) -> Result<()> {
        let (shape, name) = (self.shape(&repo.name, id)?, &repo.name);
        let (word, lacks) = match repo.kind {
            RepoKind::Deb => (arch.debian_name(), shape.passed_over(arch)),
            _ => {
                let is_ours = |one: &String| one == arch.rpm_name();
                (
                    arch.rpm_name(),
                    !shape.processors.is_empty() && !shape.processors.iter().any(is_ours),
                )
            }
        };
        let first =
            match repo.kind != RepoKind::Deb || repo.architectures.iter().any(|one| one == word) {
                true => "",
                false => "add that to the repo's `architectures`, ",
            };
        ensure!(
            !lacks,
            "{name}@{id} was taken without {word}; {first}run `provision mirror sync {name}`, and use the new snapshot"
        );
        Ok(())
    }

    pub fn layout(
        &self,
        repo: &Repo,
        id: &str,
        arch: Arch,
        release: Option<&str>,
    ) -> Result<RepoLayout> {
        Ok(self.shape(&repo.name, id)?.layout(repo, arch, release))
    }

    /// The layouts of a system's repos, each at its snapshot among `snapshots` or else its current
    /// one. A repo that has none is left out, and no source is asked.
    pub fn layouts(
        &self,
        site: &Site,
        system: &System,
        snapshots: &BTreeMap<String, String>,
    ) -> RepoLayouts {
        let layout = |repo: &Repo| {
            let id = snapshots.get(&repo.name).cloned();
            let id = id.or_else(|| self.current_id(&repo.name).ok()?)?;
            let layout = self.layout(repo, &id, system.arch, site.release_of(system));
            Some((repo.name.clone(), layout.ok()?))
        };
        let repos = site
            .repos_of(system)
            .filter(|repo| repo.kind != RepoKind::Files);
        repos.filter_map(layout).collect()
    }

    /// [`Self::layouts`], with a look into each `dir` and `iso` that has no snapshot yet.
    pub fn foreseen_layouts(
        &self,
        site: &Site,
        system: &System,
        snapshots: &BTreeMap<String, String>,
    ) -> RepoLayouts {
        let mut layouts = self.layouts(site, system, snapshots);
        for repo in site.repos_of(system) {
            let listing = match &repo.source {
                _ if repo.kind == RepoKind::Files || layouts.contains_key(&repo.name) => continue,
                RepoSource::Dir(folder) => Listing::of_folder(folder),
                RepoSource::Iso(iso) => Listing::of_disc(iso),
                RepoSource::Url(_) | RepoSource::Host => continue,
            };
            let Ok(listing) = listing else { continue };
            let files = listing.paths().map(|path| (path, true));
            let shape = Shape::of(&[], files, |path| listing.read(path));
            let layout = shape.layout(repo, system.arch, site.release_of(system));
            layouts.insert(repo.name.clone(), layout);
        }
        layouts
    }

    /// Takes the first snapshot of a repo whose layout only that can tell, unless its upstream is
    /// known to be out of order. A failure is in the warnings.
    pub fn learn_layout(&self, repo: &Repo) {
        let name = &repo.name;
        let is_unknown =
            repo.kind == RepoKind::Rpm || repo.suites.iter().any(|it| repo.is_default_pocket(it));
        let is_down = self.faults.failed.lock().contains_key(name)
            || self.faults.unreachable.lock().contains_key(name)
            || self.waits(name).hang();
        if is_unknown
            && !is_down
            && let Err(error) = self.create_if_needed(repo, None)
        {
            self.report_fault(name, &error);
        }
    }

    fn shape(&self, repo: &str, id: &str) -> Result<Arc<Shape>> {
        let key = (repo.to_owned(), id.to_owned());
        if let Some(shape) = self.shapes.lock().get(&key) {
            return Ok(shape.clone());
        }
        let snapshot = self.load(repo, id)?;
        let files = snapshot
            .files
            .iter()
            .map(|(path, entry)| (&**path, !entry.optional));
        let read =
            |path: &str| fs::read(self.artifacts.path(&snapshot.files.get(path)?.digest)).ok();
        let shape = Arc::new(Shape::of(&snapshot.summary.processors, files, read));
        self.shapes.lock().insert(key, shape.clone());
        Ok(shape)
    }
}
