//! What firmware and loaders fetch, by TFTP or below `/boot/` by HTTP.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};

use super::Daemon;
use super::view::View;
use crate::boot::{self, Config, Kit, LoaderFile, Platform, TreeLoaders, Wanted};
use crate::inventory::{Loader, Node};
use crate::lifecycle::{Delivery, Sighting, TransferOutcome};
use crate::render::Disclosure;
use crate::services::tftp::{self, Content, Refusal};

const SEE_STATUS: Refusal = Refusal::Failed("see `provision status` on the head");

impl Daemon {
    /// Fails if the node could not get as far as the kernel of `image`. This blocks.
    pub(super) fn require_loaders(&self, view: &View, node: &Node, image: &str) -> Result<()> {
        let platform = Platform::of(&view.cluster, node).context("it is not ours to boot")?;
        let kit = Kit::gather(platform, &TreeLoaders::new());
        if let Some((_, obstacle)) = kit.missing.first() {
            return Err(obstacle.clone().into());
        }
        kit.check_files(|file| self.boot_path(image, file))?;
        Ok(kit.check_config(&view.cluster, node, &view.templates)?)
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
        let text = self.serve_document(view, node, window.as_ref(), document, Disclosure::Masked);
        text.ok_or(SEE_STATUS)
    }

    fn serve_loader(
        &self,
        node: &Node,
        platform: Platform,
        file: &LoaderFile,
    ) -> Result<Content, Refusal> {
        let found = platform.find(file, &TreeLoaders::new());
        if found.is_none() {
            self.trouble(node, format!("cannot boot: {}", platform.lack_of(file)));
        }
        found.map(Content::File).ok_or(Refusal::NotFound)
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
                return self.serve_loader(node, platform, file);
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
