//! How far a node has got with its image.

use std::fmt;
use std::iter::Sum;

use indicatif::HumanBytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An image on its way to a node, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    pub size: u64,
    pub received: u64,
    /// What it has received from other nodes, and not from the head.
    pub from_peers: u64,
}

impl Transfer {
    pub fn is_done(&self) -> bool {
        self.received >= self.size
    }
}

impl Sum for Transfer {
    fn sum<I: Iterator<Item = Self>>(transfers: I) -> Self {
        transfers.fold(Self::default(), |sum, one| Self {
            size: sum.size + one.size,
            received: sum.received + one.received,
            from_peers: sum.from_peers + one.from_peers,
        })
    }
}

impl fmt::Display for Transfer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = |part: u64, whole: u64| u128::from(part) * 100 / u128::from(whole.max(1));
        write!(
            f,
            "{}% of {}, {}% of that from peers",
            percent(self.received, self.size),
            HumanBytes(self.size),
            percent(self.from_peers, self.received)
        )
    }
}
