//! `provision batch`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use super::Paths;
use super::render::batch_files;
use crate::api::{ask, call};
use crate::batch::queues::{self, QueuePlan};
use crate::inventory;
use crate::render::Templates;
use crate::text::{counted, printable};

#[derive(Subcommand)]
pub enum Command {
    /// Show how the live batch system differs from the inventory's queues
    Plan {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Give the batch system the inventory's queues, reservations and shares
    Apply {
        /// Also remove queues that the inventory lacks, and replace a maui.cfg that is not ours
        #[arg(long)]
        force: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (plan, json, outcome) = match self {
            Self::Plan { json } => (plan(paths)?, json, "to make"),
            Self::Apply { force, json } => {
                let made = ask(&paths.state, call::BatchApply { force })?;
                (made, json, "made")
            }
        };
        let mut out = stdout().lock();
        if json {
            writeln!(out, "{:#}", serde_json::to_value(&plan)?)?;
        }
        for change in plan.changes.iter().filter(|_| !json) {
            let mark = match change.needs_force {
                true => " (needs --force)",
                false => "",
            };
            writeln!(out, "{}{mark}", printable(&change.what, 400))?;
            for line in &change.diff {
                writeln!(out, "  {}", printable(line, 400))?;
            }
        }
        for problem in &plan.problems {
            eprintln!("error: {}", printable(problem, 1000));
        }
        match (plan.changes.len(), plan.problems.is_empty()) {
            (0, true) => eprintln!("The batch system matches the inventory."),
            (0, false) => {}
            (count, _) => eprintln!("{} {outcome}.", counted(count, "change")),
        }
        Ok(ExitCode::from(u8::from(!plan.problems.is_empty())))
    }
}

fn plan(paths: &Paths) -> Result<QueuePlan> {
    let (sources, cluster) = inventory::load(&paths.inventory, &paths.state)?;
    let files = batch_files(paths, &cluster, &Templates::new(&sources.templates)?)?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    (runtime.enable_all().build()?).block_on(queues::plan(&cluster, &files))
}
