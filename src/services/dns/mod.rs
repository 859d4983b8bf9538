//! DNS for the cluster's own names, and forwarding for its machines.

mod answer;
mod forward;
mod handler;
mod overheard;
mod plain;
mod server;
mod udp;
mod zone;

use std::sync::Arc;

pub use handler::Handler;
pub use overheard::compare;
pub use server::Server;
pub use udp::reply_to;
pub use zone::Zone;

/// What DNS asks of the daemon.
pub trait Host: Send + Sync + 'static {
    /// The zone in service. This is called for each query, so it reads memory only.
    fn zone(&self) -> Arc<Zone>;
}
