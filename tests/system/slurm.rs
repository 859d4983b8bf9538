//! The library against a real slurmctld and slurmd.

mod files;
mod handoff;
mod lab;
mod reasons;
