//! `provision replace`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use super::outcome::report_refusals;
use super::status::ask_again;
use crate::api::{ask, call};
use crate::inventory::HardwareAddress;
use crate::lifecycle::{Cause, State};

#[derive(Args)]
pub struct ReplaceCommand {
    /// One node
    node: String,
    /// The new board's addresses, if no manager tells them
    #[arg(long, value_delimiter = ',')]
    mac: Vec<HardwareAddress>,
    /// Take a typed MAC although the manager reports others
    #[arg(long)]
    force: bool,
    /// Do not power the new board on
    #[arg(long)]
    no_power: bool,
    /// Wait until it is ready or in trouble
    #[arg(long)]
    wait: bool,
    /// End the replacement; the node is checked and resumed with the board that it has
    #[arg(long, conflicts_with_all = ["mac", "force", "no_power", "wait"])]
    cancel: bool,
}

impl ReplaceCommand {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        if self.cancel {
            let request = call::CancelReplace { node: self.node };
            let node = ask(&paths.state, request)?;
            eprintln!("{node}: no longer being replaced");
            return Ok(ExitCode::SUCCESS);
        }
        let request = call::Replace {
            node: self.node,
            macs: self.mac,
            force: self.force,
            no_power: self.no_power,
        };
        let replaced = ask(&paths.state, request)?;
        let node = &replaced.node;
        for step in &replaced.steps {
            eprintln!("{node}: {step}");
        }
        for warning in &replaced.warnings {
            eprintln!("warning: {node}: {warning}");
        }
        report_refusals(&replaced.refused);
        if !replaced.refused.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        if !replaced.will_report {
            eprintln!("It has no working system of ours; `provision install {node}` gives it one.");
            return Ok(ExitCode::SUCCESS);
        }
        eprintln!("It returns to service once it has booted and passed its checks.");
        let failed = self.wait && !becomes_ready(paths, node)?;
        Ok(ExitCode::from(u8::from(failed)))
    }
}

fn becomes_ready(paths: &Paths, name: &str) -> Result<bool> {
    let nodes = Some(name.to_owned());
    let request = call::Status { nodes };
    loop {
        let (status, _) = ask_again(&paths.state, &request)?;
        if let Some(node) = status.nodes.iter().find(|node| !node.state.is_under_way()) {
            let reason = node.reason.as_ref().map(|reason| format!("; {reason}"));
            eprintln!(
                "{name}: {}{}",
                node.state.name(),
                reason.unwrap_or_default()
            );
            return Ok(node.state == State::Ready && node.cause != Some(Cause::BeingReplaced));
        }
    }
}
