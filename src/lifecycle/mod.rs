//! A node's life cycle as pure functions of what the services saw.

mod sighting;

pub use sighting::{Firmware, Sighting, TransferOutcome};
