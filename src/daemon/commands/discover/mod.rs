//! Learning which machine is which node: `discover` and `replace`.

mod by_hand;
mod macs;
mod plan;
mod replace;
mod survey;

pub use macs::Discoverer;
pub use replace::Replacements;
