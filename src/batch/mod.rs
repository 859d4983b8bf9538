//! The batch system: the one file we write for it, its commands, and what to ask of it next.

mod command;
mod config;
mod file;
mod handoff;
mod slurm;

pub use config::{Measured, render, takes};
pub use handoff::{BatchNode, Condition, Step, Want, step};
pub use slurm::Scheduler;

use anyhow::{Result, ensure};

use crate::inventory::{Batch, BatchKind};

fn require_slurm(batch: &Batch) -> Result<()> {
    ensure!(
        batch.kind == BatchKind::Slurm,
        "Torque is not available in this version; use `type: slurm`, or leave out `batch`"
    );
    Ok(())
}
