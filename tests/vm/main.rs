//! Whole installs in emulated machines, through `provision rehearse`. Needs root, and minutes.

mod adopt;
mod debian_installer;
mod diskless;
mod firmware;
mod install;
mod power;
mod recovery;
mod rehearsal;
mod rollout;
mod scratch;
