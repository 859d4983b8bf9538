//! `provision chassis`

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Subcommand;

use super::Paths;

use super::outcome::{agreed, grouped, report_refusals};
use crate::api::{ChassisSetting, ask, call};
use crate::text::counted;

#[derive(Subcommand)]
pub enum Command {
    /// Enable external ports, and set blades' boot order and names. Shows the changes and asks
    Prepare {
        /// The blades, such as @r1c2 or @rack:1
        nodes: String,
        /// Enable only the ports of these I/O modules
        #[arg(long, value_name = "N", value_delimiter = ',')]
        bay: Vec<u32>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

impl Command {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Self::Prepare { nodes, bay, yes } = self;
        let plan = ask(&paths.state, call::PlanChassis { nodes, bays: bay })?;
        report_refusals(&plan.refused);
        let (changes, mut failed) = (plan.done, !plan.refused.is_empty());
        let mut out = std::io::stdout().lock();
        let described = changes
            .iter()
            .map(|one| (&*one.name, describe(&one.setting)));
        for (change, names) in grouped(described) {
            writeln!(out, "{names}: {change}")?;
        }
        if changes.is_empty() {
            eprintln!("Nothing to change.");
        } else {
            let question = format!("Make {}?", counted(changes.len(), "change"));
            ensure!(
                yes || agreed(&question)?,
                "nothing was changed; answer `y`, or add --yes"
            );
            let made = ask(&paths.state, call::PrepareChassis { changes })?;
            report_refusals(&made.refused);
            failed |= !made.refused.is_empty();
            eprintln!("Made {}.", counted(made.done.len(), "change"));
        }
        Ok(ExitCode::from(u8::from(failed)))
    }
}

fn describe(setting: &ChassisSetting) -> String {
    match setting {
        ChassisSetting::Ports { bay } => format!("enable the external ports of I/O module {bay}"),
        ChassisSetting::BootOrder { from, to } => format!("boot from {to} (now {from})"),
        ChassisSetting::Name { from: None } => "give the blade the node's name".to_owned(),
        ChassisSetting::Name { from: Some(from) } => {
            format!("give the blade the node's name (now `{from}`)")
        }
    }
}
