//! What nodes boot and install: builds of images, installers, loaders and snapshots of repos.

mod installers;
mod loaders;
mod offers;
mod rescue;
mod snapshots;
mod versions;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use self::offers::Supply;
pub use self::rescue::{Rescuer, Rescuers};
use super::fleet::Fleet;
use super::rollouts::Rollouts;
use crate::boot::{Installers, TreeLoaders};
use crate::image::{self, Image, Images, Part};
use crate::inventory::{Arch, Cluster, Installer, Node};
use crate::lifecycle::Delivery;
use crate::mirror::Mirror;
use crate::netboot::Initrds;
use crate::rollout::Change;

/// The software in the state folder, and which of it each node is to get.
pub struct Software {
    fleet: Arc<Fleet>,
    rollouts: Arc<Rollouts>,
    images: Images,
    /// The images on disk, so that packet paths need not look.
    builds: ArcSwap<Vec<Image>>,
    initrds: Initrds,
    /// Why the netboot's tools for a processor could not be assembled.
    tool_faults: Mutex<HashMap<Arch, String>>,
    installers: Installers,
    pub mirror: Arc<Mirror>,
    /// Loaders by snapshot and platform, since finding them reads a repo's whole list of files.
    tree_loaders: Mutex<HashMap<String, Arc<TreeLoaders>>>,
    offers: offers::Offers,
}

impl Software {
    pub fn new(state_dir: &Path, fleet: &Arc<Fleet>, rollouts: &Arc<Rollouts>) -> Self {
        Self {
            fleet: fleet.clone(),
            rollouts: rollouts.clone(),
            images: Images::new(state_dir),
            builds: Default::default(),
            initrds: Initrds::new(state_dir),
            tool_faults: Default::default(),
            installers: Installers::new(state_dir),
            mirror: Arc::new(Mirror::new(state_dir)),
            tree_loaders: Default::default(),
            offers: Default::default(),
        }
    }

    /// Rescans the images, which another process builds. Returns why any cannot be read or netbooted,
    /// and blocks.
    pub fn find_builds(&self) -> Result<Vec<String>> {
        let (images, mut faults) = self.images.scan()?;
        faults.extend(self.initrds.follow(&images));
        self.builds.store(Arc::new(images));
        let lacking = self.lacking_tools();
        let known = self.tool_faults.lock();
        faults.extend(lacking.iter().filter_map(|arch| known.get(arch).cloned()));
        Ok(faults)
    }

    /// The processors that have a build, and no tools to netboot it.
    pub fn lacking_tools(&self) -> HashSet<Arch> {
        let mut arches = HashSet::from_iter(self.builds.load().iter().map(|build| build.arch));
        arches.retain(|arch| self.initrds.tools.find(*arch).is_none());
        arches
    }

    /// Assembles the netboot's tools for a processor, unless they are there. This blocks.
    pub fn require_tools(&self, arch: Arch) -> Result<()> {
        let outcome = self.initrds.tools.require(arch);
        outcome.inspect_err(|why| _ = self.tool_faults.lock().insert(arch, format!("{why:#}")))
    }

    /// Fails if `image` is a build for which there is no initrd to serve. This blocks.
    fn require_initrd(&self, image: &str) -> Result<()> {
        let build = self.build(image);
        let Some(build) = build.filter(|_| self.initrds.of(image).is_none()) else {
            return Ok(());
        };
        // Each of a thousand nodes would otherwise try in turn.
        if let Some(why) = self.tool_faults.lock().get(&build.arch)
            && self.initrds.tools.find(build.arch).is_none()
        {
            bail!("{why}");
        }
        self.require_tools(build.arch)?;
        let faults = self.find_builds()?;
        ensure!(self.initrds.of(image).is_some(), "{}", faults.join("; "));
        Ok(())
    }

    /// The build that the inventory asks for.
    pub fn target(&self, cluster: &Cluster, node: &Node) -> Result<Image> {
        let system = cluster.system_of(node).context("it has no `system`")?;
        let Installer::Image(wanted) = &system.installer else {
            bail!("its system has no image");
        };
        image::pick_for(&self.builds.load(), wanted, system.arch).cloned()
    }

    pub fn build(&self, hash: &str) -> Option<Image> {
        let builds = self.builds.load();
        builds.iter().find(|image| image.hash == hash).cloned()
    }

    /// The kernel or initrd of a build or a kept installer.
    pub fn boot_path(&self, image: &str, file: Delivery) -> Option<PathBuf> {
        let built = || match file {
            Delivery::Kernel => Some(self.images.path(&self.build(image)?.hash, Part::Kernel)),
            Delivery::Initrd if self.has_own_scripts() => {
                Some(self.initrds.of(image)?.initrd_with_disks)
            }
            Delivery::Initrd => Some(self.initrds.of(image)?.initrd),
        };
        self.installers.path(image, file).or_else(built)
    }

    /// Whether the site has replaced any script that a netboot runs.
    fn has_own_scripts(&self) -> bool {
        let view = self.fleet.view();
        let mut names = view.sources.templates.keys();
        names.any(|name| name == "install" || name == "diskless" || name.starts_with("node/"))
    }

    /// The file that is served as `/images/HASH/PART`.
    pub fn part_path(&self, hash: &str, part: &str) -> Option<PathBuf> {
        match part {
            "kernel" => self.boot_path(hash, Delivery::Kernel),
            "initrd" => self.boot_path(hash, Delivery::Initrd),
            "root" => Some(self.images.path(&self.build(hash)?.hash, Part::Root)),
            "disk-tools" => Some(self.initrds.of(hash)?.disk_tools),
            "swarm-tools" => Some(self.initrds.of(hash)?.swarm_tools),
            _ => {
                let build = self.build(hash)?;
                let part = Part::EXTRA.into_iter().find(|it| it.name() == part)?;
                (build.extra(part)).map(|_| self.images.path(&build.hash, part))
            }
        }
    }

    /// Fails if anything that a rollout's change needs is gone.
    pub fn require_kept(&self, change: &Change) -> Result<()> {
        if let Some(image) = change.image() {
            let kernel = self.boot_path(image, Delivery::Kernel);
            ensure!(kernel.is_some(), "the image {image} is gone");
        }
        match (change.snapshots()).find(|(repo, id)| !self.mirror.has(repo, id)) {
            Some((repo, id)) => bail!("the snapshot {repo}@{id} is gone"),
            None => Ok(()),
        }
    }
}
