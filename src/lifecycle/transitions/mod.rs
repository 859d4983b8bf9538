//! Every change to a node's record, by subject. `table.rs` lists those that change its phase.

mod adoption;
mod arming;
mod bios;
mod clock;
mod commands;
mod config;
mod drain;
mod enrolment;
mod health;
mod hints;
mod installer;
mod kexec;
mod key;
mod launch;
mod munge;
mod once;
mod power;
mod replacement;
mod rollout;
mod snapshots;
mod table;
mod tpm;
mod window;

pub use commands::{OnceProposal, Proposal};
pub use health::LACKS_MUNGE_KEY;
pub use power::{MOVED, REPLACED};
pub use table::restarted;
pub use window::{BootRequest, Delivery, Denied, NoWindow};
