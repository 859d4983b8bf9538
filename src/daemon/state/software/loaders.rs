//! The loaders that come out of a system's repo, and whether a node has all that it needs.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Software;
use crate::boot::{BootPlatform, LoaderSet, TreeLoaders};
use crate::daemon::state::view::View;
use crate::inventory::Node;
use crate::lifecycle::{OneOff, Snapshots};
use crate::mirror::InstallerTree;

impl Software {
    /// Fails if the node could not get as far as the kernel of `image`. This blocks.
    pub fn require_loaders(
        &self,
        view: &View,
        node: &Node,
        image: &str,
        one_off: Option<&OneOff>,
    ) -> Result<()> {
        let platform = BootPlatform::of(&view.cluster, node).context("it is not ours to boot")?;
        let tree = Self::tree_of(platform, &platform.system.pins);
        let mut loaders = LoaderSet::gather(platform, &self.loaders_at_hand(tree.as_ref()));
        // The repo's source is waited for only if nothing else will do.
        if let (Some((_, obstacle)), Some(tree)) = (loaders.missing.first(), &tree) {
            let fetched = self.mirror.fetch_loaders(tree);
            loaders = LoaderSet::gather(platform, &fetched.context(obstacle.problem.clone())?);
        }
        if let Some((_, obstacle)) = loaders.missing.first() {
            return Err(obstacle.clone().into());
        }
        self.require_initrd(image)?;
        loaders.check_files(|file| self.boot_path(image, file))?;
        Ok(loaders.check_config(&view.cluster, node, &view.templates, one_off)?)
    }

    /// The loaders that the mirror has now. What it lacks is fetched in the background.
    pub fn loaders_at_hand(&self, tree: Option<&InstallerTree>) -> Arc<TreeLoaders> {
        let Some(tree) = tree else {
            return Arc::default();
        };
        let (name, mut tree) = (&tree.repo.name, tree.clone());
        tree.snapshot = (tree.snapshot).or_else(|| self.mirror.current_id(name).ok()?);
        let key = format!(
            "{name}@{:?} {:?} {:?}",
            tree.snapshot, tree.arch, tree.release
        );
        let known = self.tree_loaders.lock().get(&key).cloned();
        if let Some(known) = known.filter(|known| known.iter().all(|(_, file)| file.exists())) {
            return known;
        }
        let (loaders, whole) = self.mirror.loaders_at_hand(&tree).unwrap_or_default();
        let loaders = Arc::new(loaders);
        if whole {
            self.tree_loaders.lock().insert(key, loaders.clone());
        } else {
            self.mirror.fetch_loaders_later(tree);
        }
        loaders
    }

    /// The system's first repo, at its snapshot among `snapshots` or else its current one.
    pub fn tree_of(platform: BootPlatform, snapshots: &Snapshots) -> Option<InstallerTree> {
        let repo = platform.tree()?;
        Some(InstallerTree {
            repo: repo.clone(),
            snapshot: snapshots.get(&repo.name).cloned(),
            arch: platform.system.arch,
            release: platform.system.release.clone(),
        })
    }
}
