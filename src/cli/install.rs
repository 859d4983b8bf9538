//! `provision install`

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use super::Paths;
use super::arming::{Effect, show};
use super::discover::closed_ports_of;
use super::outcome::{report_outcome, report_refusals};
use super::status::Watch;
use crate::api::{ask, call};
use crate::inventory::Boot;
use crate::lifecycle::{Order, Proposal, State};
use crate::nodeset::fold;

#[derive(Args)]
pub struct Install {
    /// The nodes, such as n[01-16] or @rack:1
    nodes: String,
    /// Do not ask before arming
    #[arg(long, short)]
    yes: bool,
    /// Only arm; you reset the nodes yourself
    #[arg(long)]
    no_power: bool,
    /// Show progress until each node is ready or in trouble
    #[arg(long)]
    wait: bool,
    /// Also take nodes that have running jobs, whose jobs cannot be seen, or that are installing
    #[arg(long)]
    force: bool,
    /// Disarm the nodes, clear a failed install, and undo our drain
    #[arg(long, conflicts_with = "wait")]
    cancel: bool,
}

impl Install {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let Self {
            nodes,
            no_power,
            force,
            ..
        } = self;
        if self.cancel {
            let cancelled = ask(&paths.state, call::CancelInstall { nodes, force })?;
            return Ok(report_outcome(&cancelled));
        }
        let proposed = ask(
            &paths.state,
            call::ProposeInstall {
                nodes,
                no_power,
                force,
            },
        )?;
        report_refusals(&proposed.refused);
        let proposals = proposed.done;
        if proposals.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        let shown = show(Vec::from_iter(proposals.iter().map(|one| Effect {
            node: &one.node,
            text: effect(&one.order, &one.image, one.makes_local) + caution(one),
            powered: one.power.is_some(),
        })));
        let proposed_nodes = fold(proposals.iter().map(|one| &*one.node));
        // With --no-power, no manager is spoken to.
        let closed_ports = match no_power {
            true => Vec::new(),
            false => closed_ports_of(paths, &proposed_nodes)?,
        };
        for warning in &closed_ports {
            eprintln!("warning: {warning}");
        }
        shown.confirm(self.yes)?;
        let asked = Timestamp::now();
        let started = shown.arm(paths, call::Install { proposals, force }, "install")?;
        let mut succeeded = proposed.refused.is_empty() && started.refused.is_empty();
        let awaited = started.done;
        if !closed_ports.is_empty() {
            // Arming cleared what `status` says of the ports, and asking again restores it.
            closed_ports_of(paths, &proposed_nodes)?;
        }
        if self.wait && !awaited.is_empty() {
            succeeded &= wait(paths, fold(awaited.iter().map(String::as_str)), asked)?;
        }
        Ok(ExitCode::from(u8::from(!succeeded)))
    }
}

/// What an install of this order and build does to a node, in words. With `makes_local`, a diskless
/// node may erase its disk.
pub(super) fn effect(order: &Order, build: &str, makes_local: bool) -> String {
    let name = order.image.split('@').next().unwrap_or_default();
    let image = match crate::boot::is_installer(build) {
        true => order.image.clone(),
        false => format!("{name}@{build}"),
    };
    let in_memory = format!("run {image} in memory from the next boot");
    let disk = match &order.disk {
        None => "the only local disk (with several, the install stops)".to_owned(),
        Some(disk) => disk.to_string(),
    };
    let (action, partitions) = match (order.boot, &*order.local_partitions) {
        (Boot::Memory, []) => return format!("{in_memory}; no disk is written"),
        (Boot::Memory, _) if !makes_local => {
            return format!("{in_memory}; its local partitions stay as they are");
        }
        (Boot::Memory, local) => {
            let mounts = Vec::from_iter(local.iter().map(|one| &*one.mount)).join(", ");
            let unless = "unless it has exactly those already";
            let action =
                format!("and all that it holds, to make {mounts} {unless}, and {in_memory}");
            (action, local)
        }
        _ => (format!("and install {image}"), &*order.partitions),
    };
    let kept = partitions.iter().filter_map(|one| {
        let mount = &one.mount;
        Some(match (one.keep, one.erase_foreign, one.discard) {
            (true, true, _) => format!("; {mount} is kept only if it is marked as ours"),
            (true, false, _) => format!("; {mount} is kept"),
            (.., true) => format!("; what {mount} holds is given up"),
            _ => return None,
        })
    });
    format!("ERASE {disk} {action}{}", kept.collect::<String>())
}

fn caution(proposal: &Proposal) -> &str {
    match proposal.undrained {
        true => "; with `manage: observe` it is NOT drained, so drain it yourself",
        false => "",
    }
}

/// Shows progress until no node is under way. Returns whether every node was installed after
/// `asked` and became ready.
fn wait(paths: &Paths, nodes: String, asked: Timestamp) -> Result<bool> {
    let mut watch = Watch::summary(&paths.state, Some(nodes));
    loop {
        let status = watch.next()?;
        let mut nodes = status.nodes.iter();
        if !nodes.clone().any(|node| node.state.is_under_way()) {
            return Ok(
                nodes.all(|node| node.state == State::Ready && node.installed >= Some(asked))
            );
        }
    }
}
