//! The batch system: the one file we write for it, its commands, and what to ask of it next.

mod command;
mod config;
mod file;
mod handoff;
mod scheduler;
mod slurm;
mod torque;

pub use config::{Measured, render, takes};
pub use handoff::{BatchNode, Condition, Step, Want, step};
pub use scheduler::{Jobs, Nodes, Scheduler};
pub use slurm::Slurm;
pub use torque::{Directive, Listing, Member, Torque};

use anyhow::{Result, ensure};

use crate::inventory::{Batch, BatchKind};

fn require_slurm(batch: &Batch) -> Result<()> {
    ensure!(
        batch.kind == BatchKind::Slurm,
        "Torque is given its nodes by command, so there is no file"
    );
    Ok(())
}
