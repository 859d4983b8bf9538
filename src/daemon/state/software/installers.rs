//! Keeping a copy of an installer's kernel and initrd, so that an armed node gets what was agreed to.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Software;
use crate::boot::{installer_lacks, site_file};
use crate::inventory::{Cluster, RepoKind, System};
use crate::lifecycle::Snapshots;
use crate::retention;

impl Software {
    /// Sets aside the system's installer as it is now. Returns its id, and the snapshots that go
    /// with it. This blocks.
    pub fn keep_installer(
        &self,
        cluster: &Cluster,
        system: &System,
    ) -> Result<(String, Snapshots)> {
        let site = &cluster.site;
        if let Some((problem, fix)) = installer_lacks(site, system).first() {
            bail!("{problem}; {fix}");
        }
        let mut snapshots = self.snapshots_for_install(cluster, system, "")?;
        let layouts = self.mirror.layouts(site, system, &snapshots);
        if let Some(repo) = site
            .repos_of(system)
            .next()
            .filter(|it| it.kind == RepoKind::Deb)
            && layouts
                .get(&repo.name)
                .is_some_and(|it| it.sources.is_empty())
        {
            bail!(
                "the repo `{}` has no packages for {}; put one that has them first in `repos`, as Ubuntu's ports archive does",
                repo.name,
                system.arch.debian_name()
            );
        }
        let own = |path: &Option<String>| site_file(site, path.as_ref()?);
        let (kernel, initrd) = match (own(&system.kernel), own(&system.initrd)) {
            (Some(kernel), Some(initrd)) => (kernel, initrd),
            (kernel, initrd) => {
                let repo = site.repos_of(system).next();
                let repo = repo.context(
                    "its system needs `kernel` and `initrd`, or `repos` to take them from",
                )?;
                let pin = snapshots.get(&repo.name).map(String::as_str);
                let snapshot = self.mirror.snapshot_for(repo, pin, system.arch)?;
                snapshots.insert(repo.name.clone(), snapshot.id().to_owned());
                let files = self.mirror.installer_files(
                    repo,
                    &snapshot,
                    system.arch,
                    system.release.as_deref(),
                )?;
                let mirrored = |path: &str| {
                    let file = self.mirror.local_file(repo, &snapshot, path)?;
                    file.with_context(|| format!("{} has no {path}", repo.name))
                };
                (
                    kernel.map_or_else(|| mirrored(&files.kernel), Ok)?,
                    initrd.map_or_else(|| mirrored(&files.initrd), Ok)?,
                )
            }
        };
        Ok((self.keep_boot_files(&kernel, Some(&initrd))?, snapshots))
    }

    /// Sets a copy aside, and removes the old ones that nothing needs.
    pub fn keep_boot_files(&self, kernel: &Path, initrd: Option<&Path>) -> Result<String> {
        let armed = self.fleet.read(retention::armed_with);
        let needed = retention::installers(armed, &self.rollouts.all.load());
        self.installers.prune(&needed);
        self.installers.keep(kernel, initrd)
    }
}
