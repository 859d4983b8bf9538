//! A simulated node that follows what it is served. Thousands run on one thread.

mod agent;
mod dhcp;
mod dns;
mod http;
mod netboot;
mod relay;
mod tftp;
mod tls;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::LocalSet;

pub use dhcp::Wire;
pub use relay::exchange_all;

use crate::lab::{Fleet, Lab};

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
    /// Where it speaks the node protocol, the CA that it has learned there, and its own key.
    head: RefCell<String>,
    ca: RefCell<Option<String>>,
    key: RefCell<String>,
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
            head: RefCell::default(),
            ca: RefCell::default(),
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

    /// From now on it has another boot id.
    pub fn reboot(&self) {
        self.boots.update(|count| count + 1);
    }
}
