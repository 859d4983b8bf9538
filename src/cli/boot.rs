//! `provision boot`

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use super::install::{confirm, grouped, report_outcome, report_refusals, start};
use crate::api::{OnceProposal, OnceRequest, Outcome, Request, ask};
use crate::lifecycle::OneOff;
use crate::nodeset::fold;

#[derive(Args)]
pub struct Boot {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// What to start at the next netboot: `rescue`, or one of the inventory's `boot_entries`
    #[arg(long, value_name = "ENTRY", required_unless_present = "cancel")]
    once: Option<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Only arm; you reset the nodes yourself
    #[arg(long)]
    no_power: bool,
    /// Also take nodes that have running jobs, or whose jobs cannot be seen
    #[arg(long)]
    force: bool,
    /// Take it back, and undo our drain
    #[arg(long, conflicts_with = "once")]
    cancel: bool,
}

impl Boot {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (nodes, force) = (self.nodes, self.force);
        let Some(entry) = self.once else {
            let cancel = Request::Once(OnceRequest::Cancel { nodes });
            return Ok(report_outcome(&ask(&paths.state, &cancel)?));
        };
        let propose = Request::Once(OnceRequest::Propose { nodes, entry });
        let proposed: Outcome<OnceProposal> = ask(&paths.state, &propose)?;
        report_refusals(&proposed.refused);
        let mut proposals = proposed.done;
        if proposals.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        let effects = proposals.iter().map(|one| (&*one.node, effect(&one.entry)));
        for (effect, nodes) in grouped(effects) {
            eprintln!("{nodes}: {effect}");
        }
        for proposal in &mut proposals {
            proposal.power.take_if(|_| self.no_power);
        }
        let powered = proposals.iter().filter(|one| one.power.is_some());
        let powered = BTreeSet::from_iter(powered.map(|one| one.node.clone()));
        if !powered.is_empty() {
            let nodes = fold(powered.iter().map(String::as_str));
            eprintln!("{nodes}: set to netboot, and power on or POWER-CYCLE now");
        }
        if !self.yes {
            confirm(proposals.len())?;
        }
        let arm = Request::Once(OnceRequest::Arm { proposals, force });
        let armed: Outcome<String> = ask(&paths.state, &arm)?;
        report_refusals(&armed.refused);
        let started = start(paths, armed.done, &powered, "boot")?;
        let refused = [proposed.refused, armed.refused, started.refused];
        Ok(ExitCode::from(u8::from(!refused.concat().is_empty())))
    }
}

fn effect(entry: &OneOff) -> String {
    match entry.program {
        Some(_) => format!("drain, and start `{}` once", entry.name),
        None => format!(
            "drain, and start the image {} once in memory, with SSH for root; no disk is touched",
            entry.image
        ),
    }
}
