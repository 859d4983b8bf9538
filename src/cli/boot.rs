//! `provision boot`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::Paths;
use super::arming::{Effect, show};
use super::outcome::{report_outcome, report_refusals};
use crate::api::{ask, call};
use crate::boot::is_installer;
use crate::lifecycle::OneOff;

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
            return Ok(report_outcome(&ask(
                &paths.state,
                call::CancelBoot { nodes },
            )?));
        };
        let proposed = ask(&paths.state, call::ProposeBoot { nodes, entry })?;
        report_refusals(&proposed.refused);
        let mut proposals = proposed.done;
        if proposals.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        for proposal in &mut proposals {
            proposal.power.take_if(|_| self.no_power);
        }
        let shown = show(Vec::from_iter(proposals.iter().map(|one| Effect {
            node: &one.node,
            text: effect(&one.entry),
            powered: one.power.is_some(),
        })));
        shown.confirm(self.yes)?;
        let started = shown.arm(paths, call::Boot { proposals, force }, "boot")?;
        let succeeded = proposed.refused.is_empty() && started.refused.is_empty();
        Ok(ExitCode::from(u8::from(!succeeded)))
    }
}

fn effect(entry: &OneOff) -> String {
    match entry.program {
        Some(_) => format!("drain, and start `{}` once", entry.name),
        None if is_installer(&entry.image) => {
            "drain, and start its installer once as a rescue system, with SSH for root; no disk is touched".into()
        }
        None => format!(
            "drain, and start the image {} once in memory, with SSH for root; no disk is touched",
            entry.image
        ),
    }
}
