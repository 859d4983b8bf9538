//! DNS for the cluster's own names, and forwarding for its machines.

mod forward;
mod handler;
mod overheard;
mod plain;
mod server;
mod udp;
mod zone;

use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Record;

pub use handler::Handler;
pub use overheard::compare;
pub use server::Server;
pub use udp::reply_to;
pub use zone::Zone;

pub trait Host: Send + Sync + 'static {
    /// Called for each query, so it reads memory only.
    fn zone(&self) -> Arc<Zone>;
}

/// What a reply says, whether it comes from the zone or from another server.
#[derive(Debug, Default)]
struct Answer {
    code: ResponseCode,
    authoritative: bool,
    records: Vec<Record>,
    /// Goes with a negative answer, and says how long that may be cached.
    soa: Option<Record>,
}

impl From<ResponseCode> for Answer {
    fn from(code: ResponseCode) -> Self {
        Self {
            code,
            ..Self::default()
        }
    }
}
