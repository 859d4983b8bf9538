//! What is still in use, and must survive garbage collection. In doubt, a thing is kept.
//!
//! | Kept for | Builds | Snapshots | Installers |
//! |---|---|---|---|
//! | An armed node | yes | yes | yes |
//! | A one-off boot | yes | | yes |
//! | An open boot window | yes | | |
//! | An installed node, and its version before a rollout | yes | yes | |
//! | A node that has left the inventory | yes | | yes |
//! | A rollout under way | yes | yes | yes |
//! | A rollout that has ended | | | yes |
//! | A pin in the written or the applied inventory | yes | yes | |
//!
//! Each function adds what holds for its kind alone, such as an image's newest build.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::image::{Image, Images};
use crate::inventory::{self, Cluster, ImageRef, Installer};
use crate::lifecycle::Records;
use crate::mirror::Mirror;
use crate::rollout::{Rollout, Step};
use crate::store::Database;

/// Everything that can refer to a build or a snapshot, as a command reads it from the disk.
pub struct Roots {
    /// The inventory as its files have it.
    pub written: Cluster,
    /// The inventory in service, if one has been applied.
    applied: Option<Cluster>,
    records: Records,
    rollouts: Vec<Rollout>,
    state_dir: PathBuf,
}

/// What `image gc` may do with a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildUse {
    /// It stays: it is its image's newest build for its processor, or something refers to it.
    Needed,
    /// It goes only if the admin names it: nothing can make it again, and no later build has its
    /// changes.
    ChangedByHand,
    Unused,
}

/// Who uses one snapshot. This is `used_by` in `mirror list --json`.
#[derive(Clone, Default, Serialize)]
pub struct SnapshotUse {
    pub current: bool,
    /// A sync has begun to fill it.
    pub syncing: bool,
    /// The systems that pin it.
    pub systems: BTreeSet<String>,
    /// A recipe that pins it as `NAME`, and a build from it as `NAME@HASH`.
    pub images: BTreeSet<String>,
    pub nodes: BTreeSet<String>,
}

/// The snapshots in use, by repo and id.
pub type SnapshotUses = BTreeMap<(String, String), SnapshotUse>;

impl Roots {
    /// Reads the inventory and the state database. Whoever means to remove something takes the
    /// lock on the images or the mirror first.
    pub fn read(inventory: &Path, state_dir: &Path) -> Result<Self> {
        let (_, written) = inventory::load(inventory, state_dir)?;
        let applied = Database::read_inventory(state_dir)?;
        let applied = applied.map(|sources| inventory::compile(&sources, state_dir).into_result());
        let applied = applied.transpose();
        Ok(Self {
            written,
            applied: applied.context("cannot read the inventory in service")?,
            records: Database::read_records(state_dir)?,
            rollouts: Database::read_rollouts(state_dir)?,
            state_dir: state_dir.to_owned(),
        })
    }

    /// Judges `builds`, which are all that exist, oldest first. Returns them newest first.
    pub fn builds<'a>(&self, builds: &'a [Image]) -> Vec<(&'a Image, BuildUse)> {
        let mut kept = armed_with(&self.records);
        for record in self.records.values() {
            kept.extend(record.window().map(|window| window.image.clone()));
            kept.extend(record.installed().map(|system| system.image.clone()));
            kept.extend(record.version_before().map(|before| before.image.clone()));
        }
        kept.extend(images_of(self.steps_to_come()));
        let mut pins = Vec::new();
        for system in self.clusters().flat_map(|one| one.site.systems.values()) {
            if let Installer::Image(ImageRef { pin: Some(pin), .. }) = &system.installer {
                pins.push(pin.to_ascii_lowercase());
            }
        }
        let mut names = HashSet::new();
        let judge = |build: &'a Image| {
            let is_newest = names.insert((&build.name, build.arch));
            let is_pinned = pins.iter().any(|pin| build.hash.starts_with(pin));
            let is_child = |other: &Image| other.parent.as_ref() == Some(&build.hash);
            if is_newest || is_pinned || kept.contains(&build.hash) {
                (build, BuildUse::Needed)
            } else if build.parent.is_some() && !builds.iter().any(is_child) {
                (build, BuildUse::ChangedByHand)
            } else {
                (build, BuildUse::Unused)
            }
        };
        builds.iter().rev().map(judge).collect()
    }

    /// The snapshots that `mirror gc` keeps and a full backup holds, each with its users. Fails if
    /// a build cannot be read, since that may need any of them.
    pub fn snapshots(&self, mirror: &Mirror) -> Result<SnapshotUses> {
        let mut uses = SnapshotUses::new();
        for cluster in self.clusters() {
            for repo in cluster.site.repos.keys() {
                if let Some(id) = mirror.current_id(repo)? {
                    use_of(&mut uses, (repo, &id)).current = true;
                }
            }
            for (name, system) in &cluster.site.systems {
                for pin in &system.pins {
                    use_of(&mut uses, pin).systems.insert(name.clone());
                }
            }
            for (name, recipe) in &cluster.site.images {
                for pin in &recipe.pins {
                    use_of(&mut uses, pin).images.insert(name.clone());
                }
            }
            let records = self.records.iter();
            for (name, record) in records.filter(|(name, _)| cluster.node(name).is_some()) {
                for snapshot in record.snapshots_in_use() {
                    use_of(&mut uses, snapshot).nodes.insert(name.clone());
                }
            }
        }
        for repo in self.written.site.repos.keys() {
            if let Some(id) = mirror.unfinished_sync(repo)? {
                use_of(&mut uses, (repo, &id)).syncing = true;
            }
        }
        for step in self.steps_to_come() {
            for snapshot in step.change.snapshots() {
                use_of(&mut uses, snapshot).nodes.insert(step.node.clone());
            }
        }
        let (builds, damaged) = Images::new(&self.state_dir).scan()?;
        ensure!(
            damaged.is_empty(),
            "cannot tell which snapshots the images need: {}",
            damaged.join("; ")
        );
        for build in builds {
            for snapshot in &build.snapshots {
                let label = format!("{}@{}", build.name, build.hash);
                use_of(&mut uses, snapshot).images.insert(label);
            }
        }
        Ok(uses)
    }

    fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        std::iter::once(&self.written).chain(&self.applied)
    }

    fn steps_to_come(&self) -> impl Iterator<Item = &Step> {
        self.rollouts.iter().flat_map(Rollout::changes_to_come)
    }
}

/// The builds and installers that nodes are armed with, for an install or a one-off boot.
pub fn armed_with(records: &Records) -> HashSet<String> {
    let armings = records.values().filter_map(|record| record.arming());
    let one_offs = records.values().filter_map(|record| record.one_off());
    let images = armings.map(|arming| &arming.image);
    images
        .chain(one_offs.map(|entry| &entry.image))
        .cloned()
        .collect()
}

/// The copies of installers that the daemon keeps, among some hashes of builds. `armed` is from
/// [`armed_with`], which is apart so that the records are locked only for that.
///
/// An installed node needs no installer. A rollout's are kept after it has ended, for a rollback.
pub fn installers(mut armed: HashSet<String>, rollouts: &[Rollout]) -> HashSet<String> {
    armed.extend(images_of(rollouts.iter().flat_map(|one| &one.plan.steps)));
    armed
}

fn images_of<'a>(steps: impl Iterator<Item = &'a Step>) -> impl Iterator<Item = String> {
    let images = HashSet::<_>::from_iter(steps.filter_map(|step| step.change.image()));
    images.into_iter().map(String::from)
}

fn use_of<'a>(uses: &'a mut SnapshotUses, (repo, id): (&String, &String)) -> &'a mut SnapshotUse {
    uses.entry((repo.clone(), id.clone())).or_default()
}
