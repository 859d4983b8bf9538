//! A simulated node that follows what it is served. Thousands run on one thread.

mod dhcp;
mod dns;
mod http;
mod tftp;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::LocalSet;

pub use dhcp::Wire;

use crate::lab::{Fleet, HEAD, Lab};

pub const LOADER: &str = "undionly.kpxe";

pub struct Image {
    pub kernel: Vec<u8>,
    pub initrd: Vec<u8>,
    pub root: Vec<u8>,
}

/// Runs simulated nodes in their namespace.
pub fn simulate<T: Send>(lab: &Lab, work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    lab.nodes.run(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        LocalSet::new().block_on(&runtime, work())
    })
}

/// Has `count` nodes from all over the fleet do `work`, a few at a time.
pub fn on_nodes(
    lab: &Lab,
    fleet: Fleet,
    count: u32,
    work: impl AsyncFn(&Node) -> Result<()> + Sync,
) -> Result<()> {
    simulate(lab, async || {
        let wire = Wire::open(fleet).await?;
        let numbers = fleet
            .numbers()
            .step_by(fleet.count.div_ceil(count) as usize);
        let one = async |number| {
            let node = Node::new(fleet, number, &wire);
            let done = tokio::time::timeout(Duration::from_secs(60), work(&node)).await;
            (done.context("no answer").flatten()).with_context(|| Fleet::name(number))
        };
        stream::iter(numbers)
            .map(one)
            .buffer_unordered(16)
            .try_collect()
            .await
    })
}

/// Before a packet is sent again: 1, 2, 4 and then 8 s, and up to half as much again.
fn pause(number: u32, attempt: u32) -> Duration {
    Duration::from_millis(u64::from(1000 + number * 37 % 500) << attempt.min(3))
}

/// What a node was served: by TFTP under a name, and by HTTP under a path that starts with `/`.
type Served = HashMap<String, Vec<u8>>;

pub struct Node {
    pub number: u32,
    pub address: Ipv4Addr,
    wire: Rc<Wire>,
    pub key: RefCell<String>,
    boots: Cell<u32>,
    requests: Cell<u32>,
    /// DHCP and TFTP packets that got no answer in time.
    pub resends: Cell<u32>,
    /// What it is doing, or did last.
    step: RefCell<String>,
    /// Of its last TFTP transfer.
    transfer: Cell<Option<tftp::Progress>>,
    /// Filled if it is set.
    pub served: Option<RefCell<Served>>,
}

impl Node {
    pub fn new(fleet: Fleet, number: u32, wire: &Rc<Wire>) -> Self {
        Self {
            number,
            address: fleet.address(number),
            wire: wire.clone(),
            key: RefCell::default(),
            boots: Cell::default(),
            requests: Cell::default(),
            resends: Cell::default(),
            step: RefCell::default(),
            transfer: Cell::default(),
            served: None,
        }
    }

    fn begin(&self, step: String) {
        self.step.replace(step);
        self.transfer.take();
    }

    /// How far it got.
    pub fn position(&self) -> String {
        let transfer = self.transfer.get().map(|so_far| format!(", {so_far}"));
        let (boots, step) = (self.boots.get(), self.step.borrow());
        format!("boot {boots}, {step}{}", transfer.unwrap_or_default())
    }

    fn keep(&self, name: &str, content: &[u8]) {
        if let Some(served) = &self.served {
            served
                .borrow_mut()
                .entry(name.into())
                .or_insert_with(|| content.into());
        }
    }

    /// From the BIOS to iPXE's script.
    async fn power_on(&self, loader: &[u8]) -> Result<String> {
        self.boots.update(|count| count + 1);
        let name = self.lease(false).await?;
        ensure!(
            self.tftp(&name).await? == loader,
            "TFTP {name}: the content is wrong"
        );
        let name = self.lease(true).await?;
        let script = self.tftp(&name).await?;
        ensure!(script.starts_with(b"#!ipxe"), "TFTP {name}: not a script");
        self.keep(&name, &script);
        Ok(String::from_utf8(script)?)
    }

    /// From power-on through the install and the reboot to the first report.
    pub async fn install(&self, loader: &[u8], image: &Image) -> Result<()> {
        let script = self.power_on(loader).await?;
        let path = |before: &str, end| {
            let start = format!("{before}http://{HEAD}");
            let mut paths = script
                .split_whitespace()
                .filter_map(|word| word.strip_prefix(&start));
            paths
                .find(|path| path.ends_with(end))
                .context("iPXE's script starts no installer")
        };
        let (kernel, window) = (path("", "kernel")?, path("provision.url=", "")?);
        self.download(kernel, &image.kernel).await?;
        self.download(path("", "initrd")?, &image.initrd).await?;
        let step = async |action, body| self.http(&format!("{window}/{action}"), body).await;
        ensure!(
            step("script", None).await?.contains("\ninstall_node"),
            "the script installs nothing"
        );
        step("erase", Some("disk vda")).await?;
        step("progress", Some("step unpacking the image")).await?;
        self.download(&kernel.replace("kernel", "root"), &image.root)
            .await?;
        step("config", None).await?;
        let secrets = step("secrets", None).await?;
        let mut words = secrets.split(|c: char| !c.is_ascii_hexdigit());
        let key = words
            .find(|word| word.len() == 32)
            .context("the secrets have no key")?;
        self.key.replace(key.into());
        step("done", Some("")).await?;
        self.power_on(loader).await?;
        ensure!(
            self.sign_in().await?,
            "no report was wanted after the install"
        );
        Ok(())
    }

    /// Returns whether a report was wanted.
    pub async fn sign_in(&self) -> Result<bool> {
        let identity = format!("key {}\nboot b{}\n", self.key.borrow(), self.boots.get());
        let script = self.http("/node/v1/hello", Some(&identity)).await?;
        if script.is_empty() {
            return Ok(false);
        }
        let digest = script
            .split_once("\nCONFIG_DIGEST=")
            .and_then(|(_, rest)| rest.lines().next());
        let config = digest
            .map(|digest| format!("config {digest}\n"))
            .unwrap_or_default();
        let report = format!(
            "{identity}{config}cpus 1\nmemory_kib 1000000\nkernel 6.1.0\n\
             disk vda 8589934592\nnic eth0 {}\n",
            Fleet::mac_text(self.number)
        );
        self.http("/node/v1/report", Some(&report)).await?;
        Ok(true)
    }
}
