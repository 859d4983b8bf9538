//! Whole installs in emulated machines, through `provision rehearse`. Needs root, and minutes.

mod diskless;
mod install;
mod rehearsal;
mod scratch;
