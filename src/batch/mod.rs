//! The batch system: the files we write for it, its commands, and what to ask of it next.

mod command;
mod config;
mod file;
mod handoff;
mod maui;
mod names;
pub mod queues;
mod scheduler;
mod slurm;
mod torque;
mod undo;

pub use config::{File, Measured, is_scheduled, may_run_jobs, render};
pub use handoff::{BatchNode, Condition, Step, Want, step};
pub use maui::recover as recover_maui;
pub use scheduler::{Jobs, Nodes, Scheduler};
pub use slurm::{ByHand, Slurm};
pub use torque::{Directive, Listing, Roll, Torque};
