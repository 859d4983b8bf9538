//! What firmware and loaders fetch, by TFTP or below `/boot/` by HTTP.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Daemon;
use super::view::View;
use crate::boot::{self, Config, Kit, LoaderFile, Platform, TreeLoaders, Wanted};
use crate::inventory::{Loader, Node};
use crate::lifecycle::{Cause, Delivery, OneOff, Sighting, Snapshots, Stage, TransferOutcome};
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
        let tree = self.tree_loaders(platform, &platform.system.pins);
        let kit = Kit::gather(platform, tree.as_deref().unwrap_or(&Vec::new()));
        if let Some((_, obstacle)) = kit.missing.first() {
            tree.context(obstacle.problem.clone())?;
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

    /// Those of the installer in the system's first repo, from its snapshot among `snapshots` or else
    /// its current one. This blocks.
    fn tree_loaders(&self, platform: Platform, snapshots: &Snapshots) -> Result<Arc<TreeLoaders>> {
        let (Some(repo), system) = (platform.tree(), platform.system) else {
            return Ok(Arc::default());
        };
        let snapshot =
            (self.mirror).snapshot(repo, snapshots.get(&repo.name).map(String::as_str))?;
        let release = system.release.as_deref();
        let key = format!(
            "{}@{} {:?} {release:?}",
            repo.name,
            snapshot.id(),
            system.arch
        );
        let known = self.tree_loaders.lock().get(&key).cloned();
        if let Some(known) = known.filter(|known| known.iter().all(|(_, file)| file.exists())) {
            return Ok(known);
        }
        let files = (self.mirror).installer_files(repo, &snapshot, system.arch, release)?;
        let mut loaders = TreeLoaders::new();
        for path in files.loaders {
            let local = self.mirror.local_file(repo, &snapshot, &path)?;
            loaders.extend(local.map(|local| (path, local)));
        }
        let loaders = Arc::new(loaders);
        self.tree_loaders.lock().insert(key, loaders.clone());
        Ok(loaders)
    }

    fn serve_loader(
        &self,
        view: &View,
        node: &Node,
        platform: Platform,
        file: &LoaderFile,
    ) -> Result<Content, Refusal> {
        let snapshots = self.snapshots_of(&view.cluster, node, &self.fleet.record(&node.name));
        let tree = self.tree_loaders(platform, &snapshots).unwrap_or_default();
        let found = platform.find(file, &tree);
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
