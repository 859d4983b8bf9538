//! Whole installs in emulated machines, through `provision rehearse`. Needs root, and minutes.

mod adopt;
mod confine;
mod debian_installer;
mod diskless;
mod firmware;
mod install;
mod jobs;
mod power;
mod recovery;
mod rehearsal;
mod rollout;
mod scratch;
