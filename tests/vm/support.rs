//! What these tests share with the system tests.

#![allow(dead_code)]

#[path = "../system/support/head.rs"]
pub mod head;
#[path = "../system/support/netns.rs"]
mod netns;
#[path = "../system/support/process.rs"]
mod process;

#[path = "../system/support/slurm.rs"]
mod slurm;

pub use netns::Netns;
pub use process::{Background, CAPPED, eventually, succeed};
pub use slurm::Slurm;
