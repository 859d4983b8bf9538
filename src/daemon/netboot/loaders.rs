//! Step 3: firmware and loaders fetch a loader, its config, a kernel and an initrd, by TFTP or
//! below `/boot/` by HTTP.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;

use super::documents::Documents;
use crate::boot::{self, BootPlatform, Config, LoaderFile, RequestedFile};
use crate::daemon::state::{Fleet, Software, View};
use crate::inventory::{Loader, Node};
use crate::lifecycle::{BootStage, Cause, Delivery, TransferOutcome, WireEvent};
use crate::render::Disclosure;
use crate::services::tftp::{self, Content, Refusal};

const SEE_STATUS: Refusal = Refusal::Failed("see `provision status` on the head");

/// What the TFTP service asks of the daemon.
pub struct Loaders {
    pub fleet: Arc<Fleet>,
    pub software: Arc<Software>,
    pub documents: Arc<Documents>,
}

impl Loaders {
    /// Renders a loader's config: into the node's boot window if it has one, and else to its disk.
    pub fn serve_config(
        &self,
        view: &View,
        node: &Node,
        config: Config,
    ) -> Result<String, Refusal> {
        let record = self.fleet.record(&node.name);
        // Users may still be on a node that is to kexec, and any of them could ask for this.
        let window = record.window().filter(|_| !record.awaits_kexec());
        let system = view.cluster.system_of(node).ok_or(Refusal::NotFound)?;
        let document = config.document(system.arch, window.is_some());
        let document = document.ok_or(Refusal::NotFound)?;
        self.reached(node, BootStage::Config);
        let text = self
            .documents
            .serve(view, node, window, document, Disclosure::Masked);
        text.ok_or(SEE_STATUS)
    }

    /// Finds a loader's file. Firmware gives up within seconds, so this never waits for an
    /// upstream.
    fn serve_loader(
        &self,
        view: &View,
        node: &Node,
        platform: BootPlatform,
        file: &LoaderFile,
    ) -> Result<Content, Refusal> {
        let snapshots =
            self.software
                .snapshots_of(&view.cluster, node, &self.fleet.record(&node.name));
        let tree = Software::tree_of(platform, &snapshots);
        let find = || platform.find(file, &self.software.loaders_at_hand(tree.as_ref()));
        let found = find().or_else(|| {
            let tree = tree.as_ref().filter(|tree| tree.snapshot.is_none())?;
            self.software
                .mirror
                .follow_local_source(&tree.repo, node.address);
            find()
        });
        if found.is_some() {
            self.reached(node, BootStage::Loader);
        } else {
            let text = format!("cannot boot: {}", platform.lack_of(file));
            self.fleet.report_fault(node, Cause::MissingFile, text);
        }
        found.map(Content::File).ok_or(Refusal::NotFound)
    }

    fn reached(&self, node: &Node, stage: BootStage) {
        (self.fleet).update(&node.name, |record, _, _, _| record.reached(stage));
    }
}

impl tftp::Host for Loaders {
    fn find(&self, client: Ipv4Addr, path: &str) -> Result<Content, Refusal> {
        let view = self.fleet.view();
        let node = view.cluster.node_at(client);
        let ours = node.and_then(|node| Some((node, BootPlatform::of(&view.cluster, node)?)));
        let own_file = || boot::site_file(&view.cluster.site, path);
        let file = match (RequestedFile::at(path), ours) {
            (RequestedFile::Nothing, _) => None,
            (RequestedFile::Part(image, file), _) => {
                self.software.boot_path(image, file).or_else(own_file)
            }
            (RequestedFile::Config(config), Some((node, _))) => {
                let text = self.serve_config(&view, node, config)?;
                return Ok(Content::Generated(text.into()));
            }
            (RequestedFile::Loader(file), Some((node, platform))) => {
                return self.serve_loader(&view, node, platform, file);
            }
            (RequestedFile::Loader(file), None) => own_file().or_else(|| file.on_head()),
            (RequestedFile::Config(_) | RequestedFile::File, _) => own_file(),
        };
        file.map(Content::File).ok_or(Refusal::NotFound)
    }

    fn max_blksize(&self) -> Option<u16> {
        self.fleet.view().cluster.site.services.tftp_max_blksize
    }

    fn completing(&self, client: Ipv4Addr, path: &str) {
        let view = self.fleet.view();
        let (RequestedFile::Part(image, file), Some(node)) =
            (RequestedFile::at(path), view.cluster.node_at(client))
        else {
            return;
        };
        self.fleet.update(&node.name, |record, cluster, node, now| {
            // On POWER, GRUB takes only the kernel's segments, so that transfer never ends.
            let skips =
                |one: BootPlatform| one.system.arch.is_power() && one.loader() == Loader::Grub;
            if file == Delivery::Initrd && BootPlatform::of(cluster, node).is_some_and(skips) {
                record.delivered(image, Delivery::Kernel, now);
            }
            record.delivered(image, file, now);
        });
    }

    fn finished(&self, client: Ipv4Addr, path: &str, outcome: TransferOutcome) {
        if let Some(node) = self.fleet.view().cluster.node_at(client) {
            let file = path.to_owned();
            (self.fleet).saw(&node.name, &WireEvent::Transfer { file, outcome });
        }
    }
}
