//! What we have learned, in SQLite.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::inventory::HardwareAddress;

/// A pool address that is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// `None` while the address is held back because a client found it in use.
    pub client: Option<HardwareAddress>,
    pub expires: Timestamp,
}
