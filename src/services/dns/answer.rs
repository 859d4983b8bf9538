//! What a reply says, before it is encoded.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Record;

/// What a reply says, whether it comes from the zone or from another server.
#[derive(Debug, Default)]
pub struct Answer {
    pub code: ResponseCode,
    pub authoritative: bool,
    pub records: Vec<Record>,
    /// The SOA record that goes with a negative answer, and says how long that may be cached.
    pub soa: Option<Record>,
}

impl From<ResponseCode> for Answer {
    fn from(code: ResponseCode) -> Self {
        Self {
            code,
            ..Self::default()
        }
    }
}

/// The largest UDP reply: one that no link has to fragment.
pub const MAX_UDP_BYTES: u16 = 1232;
