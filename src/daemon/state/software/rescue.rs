//! Choosing what a rescue starts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::discriminant;

use anyhow::{Context, Result, bail};

use super::Software;
use crate::image::Image;
use crate::inventory::{Cluster, FirmwareKind, Node, RESCUE, Release, System};
use crate::lifecycle::Record;

/// What a rescue starts.
pub enum Rescuer {
    Build(Box<Image>),
    /// The id of its system's installer, as it was set aside.
    Installer(String),
}

/// Chooses for each node of one command, and reads or copies nothing twice. This blocks.
pub struct Rescuers<'a> {
    software: &'a Software,
    cluster: &'a Cluster,
    /// The newest build of each known image for each processor, the best first, with whether it has
    /// the tools for RAID and LVM.
    builds: Vec<(Image, bool)>,
    /// By system and snapshots.
    installers: BTreeMap<(String, BTreeMap<String, String>), String>,
}

impl<'a> Rescuers<'a> {
    pub fn new(software: &'a Software, cluster: &'a Cluster) -> Self {
        let mut all = Vec::clone(&software.builds.load());
        all.retain(|build| build.name == RESCUE || cluster.site.images.contains_key(&build.name));
        all.sort_by_key(|build| (build.name.clone(), build.arch.name(), Reverse(build.built)));
        all.dedup_by_key(|build| (build.name.clone(), build.arch));
        let with_tools = |build: Image| {
            let packages = (software.images.contents(&build.hash)).map(|it| it.packages);
            let packages = packages.unwrap_or_default();
            // dpkg's list has `NAME:ARCH`, and rpm's `NAME.ARCH`.
            let has =
                |wanted| (packages.keys()).any(|it| it.split([':', '.']).next() == Some(wanted));
            (build, has("mdadm") && has("lvm2"))
        };
        let mut builds = Vec::from_iter(all.into_iter().map(with_tools));
        builds
            .sort_by_key(|(build, has_tools)| (build.name != RESCUE, !has_tools, build.root_size));
        Self {
            software,
            cluster,
            builds,
            installers: BTreeMap::new(),
        }
    }

    /// The node's own build, or else another that it can start, or else its installer.
    pub fn choose(&mut self, node: &Node, record: &Record) -> Result<Rescuer> {
        let (software, cluster) = (self.software, self.cluster);
        let system = cluster.system_of(node).context("it has no `system`")?;
        let installed = record.installed().and_then(|it| software.build(&it.image));
        let own = installed.filter(|build| build.arch == system.arch && system.native().is_none());
        if let Some(build) = own.or_else(|| software.target(cluster, node).ok()) {
            return Ok(Rescuer::Build(build.into()));
        }
        let facts = system.native().map(Release::facts);
        let has_installer =
            facts.is_some_and(|it| it.rescue_arguments.is_some()) && !system.repos.is_empty();
        let settings = &node.settings;
        let needs_tools = settings.disk.iter().any(|disk| disk.raid().is_some())
            || settings.partitions.iter().any(|part| part.lvm.is_some());
        let suits = |(build, has_tools): &&(Image, bool)| {
            let is_enough = *has_tools || build.name == RESCUE || !needs_tools;
            self.can_start(node, system, build) && (is_enough || !has_installer)
        };
        if let Some((build, _)) = self.builds.iter().find(suits) {
            return Ok(Rescuer::Build(build.clone().into()));
        }
        if !has_installer {
            let arch = system.arch.name();
            match is_locked(node, system) && !matches!(system.native(), Some(Release::Debian(_))) {
                true => bail!(
                    "under Secure Boot its loader starts only its own distribution's kernel; \
                     build an image of that for {arch}, or turn Secure Boot off for the rescue"
                ),
                false => bail!(
                    "no image has been built for {arch}; run `provision image build {RESCUE}`"
                ),
            }
        }
        // The installer's second stage must match its kernel, and comes from the node's snapshots.
        let pins = software.snapshots_of(cluster, node, record);
        let key = (system.name.clone(), pins.clone());
        if !self.installers.contains_key(&key) {
            let pinned = System {
                pins,
                ..system.clone()
            };
            let (id, _) = software.keep_installer(cluster, &pinned)?;
            self.installers.insert(key.clone(), id);
        }
        Ok(Rescuer::Installer(self.installers[&key].clone()))
    }

    fn can_start(&self, node: &Node, system: &System, build: &Image) -> bool {
        // A newer sshd would have no use for the node's host key.
        if build.arch != system.arch || self.cluster.family_of(node).has_old_ssh {
            return false;
        }
        let release = match self.cluster.site.images.get(&build.name) {
            Some(image) => Release::parse(&image.release),
            None => Release::parse("bookworm"),
        };
        // Red Hat's rebuilds each sign with their own key, and a release's name may not say whose it is.
        let has_one_signer = |own: &Release| matches!(own, Release::Debian(_) | Release::Ubuntu(_));
        let releases = system.native().filter(has_one_signer).zip(release);
        !is_locked(node, system)
            || releases.is_some_and(|(own, other)| discriminant(&own) == discriminant(&other))
    }
}

/// Whether the node's loader is its distribution's shim, which starts no other's kernel.
fn is_locked(node: &Node, system: &System) -> bool {
    node.settings.firmware == Some(FirmwareKind::SecureBoot) && system.native().is_some()
}
