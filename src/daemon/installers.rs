//! The kernel and initrd that a node starts, from an image or from its distribution's installer.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::Daemon;
use crate::boot::{installer_lacks, site_file};
use crate::image::Part;
use crate::inventory::{Cluster, System};
use crate::lifecycle::{Delivery, Snapshots};

impl Daemon {
    /// `image` is a window's. Tell [`crate::lifecycle::Record::delivered`] when it has been sent.
    pub(super) fn boot_path(&self, image: &str, file: Delivery) -> Option<PathBuf> {
        let part = match file {
            Delivery::Kernel => Part::Kernel,
            Delivery::Initrd => Part::Initrd,
        };
        let built = || Some(self.images.path(&self.build(image)?.hash, part));
        self.installers.path(image, file).or_else(built)
    }

    /// Sets aside the system's installer as it is now. Returns its id, and the snapshots that go
    /// with it. This blocks.
    pub(super) fn keep_installer(
        &self,
        cluster: &Cluster,
        system: &System,
    ) -> Result<(String, Snapshots)> {
        let site = &cluster.site;
        if let Some((problem, fix)) = installer_lacks(site, system).first() {
            bail!("{problem}; {fix}");
        }
        let mut snapshots = self.snapshots_for_install(cluster, system, "")?;
        let own = |path: &Option<String>| site_file(site, path.as_ref()?);
        let (kernel, initrd) = match (own(&system.kernel), own(&system.initrd)) {
            (Some(kernel), Some(initrd)) => (kernel, initrd),
            (kernel, initrd) => {
                let repo = site.repos_of(system).next();
                let repo = repo.context(
                    "its system needs `kernel` and `initrd`, or `repos` to take them from",
                )?;
                let pin = snapshots.get(&repo.name).map(String::as_str);
                let snapshot = self.mirror.snapshot(repo, pin)?;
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
    pub(super) fn keep_boot_files(&self, kernel: &Path, initrd: Option<&Path>) -> Result<String> {
        let mut needed = self.fleet.armed_images();
        needed.extend(self.images_of_rollouts());
        self.installers.prune(&needed);
        self.installers.keep(kernel, initrd)
    }
}
