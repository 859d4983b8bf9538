//! What the DHCP and DNS services ask of the daemon.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;

use super::Daemon;
use super::once::for_rescue;
use super::view::View;
use crate::boot;
use crate::image::{self, Image};
use crate::inventory::{Boot, Cluster, HardwareAddress, Installer, Node};
use crate::lifecycle::{Act, Cause, Firmware, Record, Sighting, Window};
use crate::render::{Booting, Disclosure, Document, Subject};
use crate::services::{dhcp, dns};
use crate::store::Lease;

impl Daemon {
    /// The build that the inventory asks for.
    pub(super) fn target(&self, cluster: &Cluster, node: &Node) -> Result<Image> {
        let system = cluster.system_of(node).context("it has no `system`")?;
        let Installer::Image(wanted) = &system.installer else {
            bail!("its system has no image");
        };
        let builds = self.builds.load();
        let image = image::pick(&builds, wanted)?;
        if image.arch != system.arch {
            bail!("the image `{}` was built for another `arch`", image.name);
        }
        Ok(image.clone())
    }

    pub(super) fn build(&self, hash: &str) -> Option<Image> {
        let builds = self.builds.load();
        builds.iter().find(|image| image.hash == hash).cloned()
    }

    /// Renders what a node asked for. If that fails, `status` and the log say why.
    pub(super) fn serve_document(
        &self,
        view: &View,
        node: &Node,
        window: Option<&Window>,
        document: Document,
        disclosure: Disclosure,
    ) -> Option<String> {
        let record = window.map(|_| self.fleet.record(&node.name));
        let one_off = record.as_ref().and_then(Record::one_off);
        let stand_in = (record.iter().any(Record::is_rescued)).then(|| for_rescue(node));
        let node = stand_in.as_ref().unwrap_or(node);
        let render = || {
            let window = window.map(
                |Window {
                     image, token, mac, ..
                 }| {
                    let build = self.build(image);
                    ensure!(
                        build.is_some() || boot::is_installer(image),
                        "the image {image} is gone"
                    );
                    Ok(Booting {
                        token,
                        id: image.clone(),
                        image: build.as_ref().map(Into::into),
                        mac: *mac,
                        one_off,
                    })
                },
            );
            let subject = Subject {
                ca: self.ca.load_full(),
                ssh: Some(self.ssh_of(view)),
                cluster: &view.cluster,
                node,
                window: window.transpose()?,
            };
            subject.render(&view.templates, document, disclosure)
        };
        let report = |error: anyhow::Error| {
            let why = format!("{error:#}");
            let why = why.lines().next().unwrap_or_default();
            let text = format!("cannot serve `{}`: {why}", document.name());
            self.trouble(node, Cause::CannotServe, text);
        };
        render().map_err(report).ok()
    }

    pub(super) fn trouble(&self, node: &Node, cause: Cause, text: String) {
        if self.log_limit.admits((&node.name, &text), Instant::now()) {
            tracing::warn!("{}: {text}", node.name);
        }
        self.fleet.annotate(&node.name, text.clone());
        self.fleet.hint(&node.name, cause.because(text));
    }
}

/// 128 random bits, for a window's token or a node's key.
pub fn random_secret() -> Option<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).ok()?;
    Some(hex::encode(bytes))
}

#[async_trait]
impl dhcp::Host for Daemon {
    fn cluster(&self) -> Arc<Cluster> {
        self.fleet.view().cluster.clone()
    }

    fn boot_file(&self, cluster: &Cluster, node: &Node, firmware: Firmware) -> Option<String> {
        let report = |why| self.trouble(node, Cause::NoLoader, why);
        let window_is_open = self.fleet.has_window(&node.name);
        let file = boot::boot_file(cluster, node, firmware, window_is_open).map_err(report);
        file.ok().flatten()
    }

    fn firmware_asked(&self, node: &Node, port: &HardwareAddress, firmware: Firmware) -> bool {
        let asked = format!("{firmware} asked to boot");
        self.fleet.annotate(&node.name, asked);
        let trouble = self.fleet.update_gated(&node.name, |record, gate| {
            let (cluster, node, now) = (gate.cluster, gate.node, gate.now);
            record.hint = None;
            record.leave_once(now);
            boot::boot_file(cluster, node, firmware, true).ok()??;
            let diskless = node.settings.boot == Boot::Memory;
            let target = diskless.then(|| self.target(cluster, node));
            let target_hash = target.iter().flatten().map(|image| &*image.hash).next();
            let Some(image) = record.next_image(node, target_hash) else {
                return target?.err();
            };
            if let Err(refusal) = gate.allow(record, Act::Netboot) {
                record.window = None;
                return Some(refusal.into());
            }
            record.open_window(node, image.to_owned(), random_secret()?, now);
            (record.trail).firmware_asked(firmware, cluster.system_of(node)?.arch);
            record.window.as_mut()?.mac = Some(*port);
            None
        });
        if let Some(error) = trouble.flatten() {
            self.trouble(node, Cause::CannotServe, format!("cannot boot: {error:#}"));
        }
        self.fleet.has_window(&node.name)
    }

    fn set_lease(&self, address: Ipv4Addr, lease: Option<Lease>) {
        self.store.set_lease(address, lease);
    }

    async fn saved(&self) -> bool {
        self.store.saved().await.is_ok()
    }

    fn met(&self, cluster: &Cluster, stranger: dhcp::Stranger) -> bool {
        (self.strangers).saw(cluster, stranger, jiff::Timestamp::now())
    }

    fn saw(&self, node: &Node, sighting: Sighting) {
        self.fleet.saw(&node.name, &sighting);
    }
}

impl dns::Host for Daemon {
    fn zone(&self) -> Arc<dns::Zone> {
        self.fleet.view().zone.clone()
    }
}
