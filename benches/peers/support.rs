//! What the benchmark shares with the system tests.
#![allow(dead_code, reason = "the tests use the rest")]

#[path = "../../tests/system/support/dhcp.rs"]
pub mod dhcp;
#[path = "../../simulators/ipmi.rs"]
pub mod ipmi;
#[path = "../../tests/system/support/netns.rs"]
mod netns;
#[path = "../../tests/system/support/process.rs"]
mod process;

pub use netns::Netns;
pub use process::{Background, eventually, succeed};
