//! Bare-metal cluster provisioning: from racks declared in YAML to nodes that run batch jobs.
//!
//! [`run`] is the whole public interface. The modules are visible only so that tests can reach
//! them, and may change in any release.

#[doc(hidden)]
pub mod api;
mod atomic;
#[doc(hidden)]
pub mod backup;
#[doc(hidden)]
pub mod batch;
#[doc(hidden)]
pub mod bios;
#[doc(hidden)]
pub mod boot;
#[doc(hidden)]
pub mod check;
mod child;
mod cli;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod hardware;
#[doc(hidden)]
pub mod image;
#[doc(hidden)]
pub mod import;
#[doc(hidden)]
pub mod inventory;
#[doc(hidden)]
pub mod lifecycle;
#[doc(hidden)]
pub mod mirror;
#[doc(hidden)]
pub mod netboot;
#[doc(hidden)]
pub mod nodeset;
#[doc(hidden)]
pub mod rehearse;
#[doc(hidden)]
pub mod render;
mod retention;
#[doc(hidden)]
pub mod rollout;
#[doc(hidden)]
pub mod services;
mod stall;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod swarm;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod trust;
#[doc(hidden)]
pub mod web;

/// Runs the `provision` command with this process's arguments.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
