//! The library against a real slurmctld and slurmd.

mod by_hand;
mod files;
mod handoff;
mod lab;
mod launch;
mod node;
mod packages;
mod reasons;
