//! What firmware and loaders fetch, by TFTP or below `/boot/` by HTTP.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Daemon;
use super::view::View;
use crate::boot::{self, Config, Kit, LoaderFile, Platform, TreeLoaders, Wanted};
use crate::inventory::{Loader, Node};
use crate::lifecycle::{Cause, Delivery, OneOff, Sighting, Snapshots, Stage, TransferOutcome};
use crate::mirror::Tree;
use crate::render::Disclosure;
use crate::services::tftp::{self, Content, Refusal};

const SEE_STATUS: Refusal = Refusal::Failed("see `provision status` on the head");

impl Daemon {
    /// Fails if the node could not get as far as the kernel of `image`. This blocks.
    pub(super) fn require_loaders(
        &self,
        view: &View,
        node: &Node,
        image: &str,
        one_off: Option<&OneOff>,
    ) -> Result<()> {
        let platform = Platform::of(&view.cluster, node).context("it is not ours to boot")?;
        let tree = tree_of(platform, &platform.system.pins);
        let mut kit = Kit::gather(platform, &self.loaders_at_hand(tree.as_ref()));
        // The repo's source is waited for only if nothing else will do.
        if let (Some((_, obstacle)), Some(tree)) = (kit.missing.first(), &tree) {
            let fetched = self.mirror.fetch_loaders(tree);
            kit = Kit::gather(platform, &fetched.context(obstacle.problem.clone())?);
        }
        if let Some((_, obstacle)) = kit.missing.first() {
            return Err(obstacle.clone().into());
        }
        kit.check_files(|file| self.boot_path(image, file))?;
        Ok(kit.check_config(&view.cluster, node, &view.templates, one_off)?)
    }

    pub(super) fn serve_config(
        &self,
        view: &View,
        node: &Node,
        config: Config,
    ) -> Result<String, Refusal> {
        let window = self.fleet.record(&node.name).window;
        let system = view.cluster.system_of(node).ok_or(Refusal::NotFound)?;
        let document = config.document(system.arch, window.is_some());
        let document = document.ok_or(Refusal::NotFound)?;
        self.reached(node, Stage::Config);
        let text = self.serve_document(view, node, window.as_deref(), document, Disclosure::Masked);
        text.ok_or(SEE_STATUS)
    }

    /// Those that the mirror has now. What it lacks is fetched in the background.
    fn loaders_at_hand(&self, tree: Option<&Tree>) -> Arc<TreeLoaders> {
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

    /// Firmware gives up within seconds, so this never waits for an upstream.
    fn serve_loader(
        &self,
        view: &View,
        node: &Node,
        platform: Platform,
        file: &LoaderFile,
    ) -> Result<Content, Refusal> {
        let snapshots = self.snapshots_of(&view.cluster, node, &self.fleet.record(&node.name));
        let tree = tree_of(platform, &snapshots);
        let find = || platform.find(file, &self.loaders_at_hand(tree.as_ref()));
        let found = find().or_else(|| {
            let tree = tree.as_ref().filter(|tree| tree.snapshot.is_none())?;
            self.mirror.follow_local_source(&tree.repo, node.address);
            find()
        });
        if found.is_some() {
            self.reached(node, Stage::Loader);
        } else {
            let text = format!("cannot boot: {}", platform.lack_of(file));
            self.trouble(node, Cause::MissingFile, text);
        }
        found.map(Content::File).ok_or(Refusal::NotFound)
    }

    fn reached(&self, node: &Node, stage: Stage) {
        (self.fleet).update(&node.name, |record, _, _, _| record.trail.reached(stage));
    }
}

/// The system's first repo, at its snapshot among `snapshots` or else its current one.
fn tree_of(platform: Platform, snapshots: &Snapshots) -> Option<Tree> {
    let repo = platform.tree()?;
    Some(Tree {
        repo: repo.clone(),
        snapshot: snapshots.get(&repo.name).cloned(),
        arch: platform.system.arch,
        release: platform.system.release.clone(),
    })
}

impl tftp::Host for Daemon {
    fn find(&self, client: Ipv4Addr, path: &str) -> Result<Content, Refusal> {
        let view = self.fleet.view();
        let node = view.cluster.node_at(client);
        let ours = node.and_then(|node| Some((node, Platform::of(&view.cluster, node)?)));
        let own_file = || boot::site_file(&view.cluster.site, path);
        let file = match (Wanted::at(path), ours) {
            (Wanted::Nothing, _) => None,
            (Wanted::Part(image, file), _) => self.boot_path(image, file).or_else(own_file),
            (Wanted::Config(config), Some((node, _))) => {
                let text = self.serve_config(&view, node, config)?;
                return Ok(Content::Generated(text.into()));
            }
            (Wanted::Loader(file), Some((node, platform))) => {
                return self.serve_loader(&view, node, platform, file);
            }
            (Wanted::Loader(file), None) => own_file().or_else(|| file.on_head()),
            (Wanted::Config(_) | Wanted::File, _) => own_file(),
        };
        file.map(Content::File).ok_or(Refusal::NotFound)
    }

    fn max_blksize(&self) -> Option<u16> {
        self.fleet.view().cluster.site.services.tftp_max_blksize
    }

    fn completing(&self, client: Ipv4Addr, path: &str) {
        let view = self.fleet.view();
        let (Wanted::Part(image, file), Some(node)) =
            (Wanted::at(path), view.cluster.node_at(client))
        else {
            return;
        };
        self.fleet.update(&node.name, |record, cluster, node, now| {
            // On POWER, GRUB takes only the kernel's segments, so that transfer never ends.
            let skips = |one: Platform| one.system.arch.is_power() && one.loader() == Loader::Grub;
            if file == Delivery::Initrd && Platform::of(cluster, node).is_some_and(skips) {
                record.delivered(image, Delivery::Kernel, now);
            }
            record.delivered(image, file, now);
        });
    }

    fn finished(&self, client: Ipv4Addr, path: &str, outcome: TransferOutcome) {
        if let Some(node) = self.fleet.view().cluster.node_at(client) {
            let file = path.to_owned();
            (self.fleet).saw(&node.name, &Sighting::Transfer { file, outcome });
        }
    }
}
