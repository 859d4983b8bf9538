//! DHCP and BOOTP.

mod answer;
mod firmware;
mod options;
mod overheard;
mod pool;
mod ports;
mod proxy;
mod reply;
mod request;
mod server;
mod silence;
mod unknown;

use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::inventory::{Cluster, HardwareAddress, Node};
use crate::lifecycle::{Firmware, WireEvent};
use crate::store::Lease;

pub use answer::{Answer, Responder};
pub use overheard::compare;
pub use pool::Pool;
pub use proxy::BOOT_SERVER_PORT;
pub use server::Server;
pub use silence::Silence;
pub use unknown::UnknownRequest;

use async_trait::async_trait;

/// What DHCP asks of the daemon, and reports to it.
#[async_trait]
pub trait Host: Send + Sync + 'static {
    fn cluster(&self) -> Arc<Cluster>;

    /// The file this firmware should load, if we have one for it. Reads memory only.
    fn boot_file(&self, cluster: &Cluster, node: &Node, firmware: Firmware) -> Option<String>;

    /// A firmware request came from port 68, or from port 67 of a declared relay. This may open a
    /// boot window. Returns whether one is open, so that the reply must wait for [`Host::saved`].
    fn firmware_asked(&self, node: &Node, port: &HardwareAddress, firmware: Firmware) -> bool;

    /// Queues a pool lease to be stored under its address; `None` frees the address.
    fn set_lease(&self, address: Ipv4Addr, lease: Option<Lease>);

    /// Waits until everything queued so far is on disk. On `false` nothing may be acknowledged.
    async fn saved(&self) -> bool;

    /// A client that is not in the inventory asks for an address. Returns whether it is about to
    /// become a node, and so is to get none from the pool. Reads memory only.
    fn unknown_client_asked(&self, cluster: &Cluster, unknown: UnknownRequest) -> bool;

    /// Reports something that a packet shows of a node.
    fn saw(&self, node: &Node, event: WireEvent);
}
