//! The library against a real slurmctld and slurmd.

mod files;
mod handoff;
mod lab;
mod launch;
mod node;
mod packages;
mod reasons;
