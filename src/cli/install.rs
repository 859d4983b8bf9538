//! `provision install`

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::Paths;
use super::discover::closed_ports_of;
use super::status::Watch;
use crate::api::{Outcome, Proposal, Request, ask};
use crate::inventory::{Boot, Disk};
use crate::lifecycle::{Order, State};
use crate::nodeset::fold;
use crate::text::counted;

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
            return cancel(paths, nodes, force);
        }
        let proposed: Outcome<Proposal> = ask(
            &paths.state,
            &Request::Propose {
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
        let effects = proposals
            .iter()
            .map(|one| (&*one.node, effect(&one.order, &one.image) + caution(one)));
        for (effect, nodes) in grouped(effects) {
            eprintln!("{nodes}: {effect}");
        }
        let powered = proposals.iter().filter(|one| one.power.is_some());
        let powered: BTreeSet<_> = powered.map(|one| one.node.clone()).collect();
        if !powered.is_empty() {
            let nodes = fold(powered.iter().map(String::as_str));
            eprintln!("{nodes}: set to netboot, and power on or POWER-CYCLE now");
        }
        let proposed_nodes = fold(proposals.iter().map(|one| &*one.node));
        // With --no-power, no manager is spoken to.
        let closed_ports = match no_power {
            true => Vec::new(),
            false => closed_ports_of(paths, &proposed_nodes)?,
        };
        for warning in &closed_ports {
            eprintln!("warning: {warning}");
        }
        if !self.yes {
            confirm(proposals.len())?;
        }
        let asked = Timestamp::now();
        let armed: Outcome<String> = ask(&paths.state, &Request::Install { proposals, force })?;
        report_refusals(&armed.refused);
        let mut succeeded = proposed.refused.is_empty() && armed.refused.is_empty();
        let started = start(paths, armed.done, &powered, "install")?;
        succeeded &= started.refused.is_empty();
        let awaited = started.done;
        if !closed_ports.is_empty() {
            // Arming cleared what `status` says of the ports, and looking again restores it.
            closed_ports_of(paths, &proposed_nodes)?;
        }
        if self.wait && !awaited.is_empty() {
            succeeded &= wait(paths, folded(&awaited), asked)?;
        }
        Ok(ExitCode::from(u8::from(!succeeded)))
    }
}

fn cancel(paths: &Paths, nodes: String, force: bool) -> Result<ExitCode> {
    let outcome = ask(&paths.state, &Request::Cancel { nodes, force })?;
    Ok(report_outcome(&outcome))
}

pub(super) fn report_outcome(outcome: &Outcome<(String, String)>) -> ExitCode {
    let done = outcome.done.iter();
    for (what, nodes) in grouped(done.map(|(node, what)| (&**node, what.clone()))) {
        eprintln!("{nodes}: {what}");
    }
    report_refusals(&outcome.refused);
    ExitCode::from(u8::from(!outcome.refused.is_empty()))
}

pub(super) fn effect(order: &Order, build: &str) -> String {
    let name = order.image.split('@').next().unwrap_or_default();
    let image = match crate::boot::is_installer(build) {
        true => order.image.clone(),
        false => format!("{name}@{build}"),
    };
    if order.boot == Boot::Memory {
        return format!("run {image} in memory from the next boot; no disk is written");
    }
    let disk = match &order.disk {
        None => "the only local disk (with several, the install stops)".to_owned(),
        Some(Disk::Path(path)) => path.clone(),
        Some(Disk::Match {
            wwn,
            serial,
            size: bytes,
        }) => {
            let marks = [
                ("WWN", wwn.clone()),
                ("serial", serial.clone()),
                ("size", bytes.map(|bytes| HumanBytes(bytes).to_string())),
            ];
            let marks = marks
                .into_iter()
                .filter_map(|(mark, value)| Some(format!("{mark} {}", value?)));
            format!("the disk with {}", marks.collect::<Vec<_>>().join(" and "))
        }
    };
    let kept = order.partitions.iter().filter_map(|one| {
        let mount = &one.mount;
        Some(match (one.keep, one.erase_foreign, one.discard) {
            (true, true, _) => format!("; {mount} is kept only if it is marked as ours"),
            (true, false, _) => format!("; {mount} is kept"),
            (.., true) => format!("; what {mount} holds is given up"),
            _ => return None,
        })
    });
    format!(
        "ERASE {disk} and install {image}{}",
        kept.collect::<String>()
    )
}

fn caution(proposal: &Proposal) -> &str {
    match proposal.undrained {
        true => "; with `manage: observe` it is NOT drained, so drain it yourself",
        false => "",
    }
}

pub(super) fn confirm(count: usize) -> Result<()> {
    ensure!(
        agreed(&format!("Arm {}?", counted(count, "node")))?,
        "nothing was armed; answer `y`, or add --yes"
    );
    Ok(())
}

pub(super) fn agreed(question: &str) -> Result<bool> {
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// Waits for managers to start those of `armed` that are `powered`. The others count as done.
pub(super) fn start(
    paths: &Paths,
    armed: Vec<String>,
    powered: &BTreeSet<String>,
    command: &str,
) -> Result<Outcome<String>> {
    let (names, by_hand): (Vec<_>, Vec<_>) =
        (armed.into_iter()).partition(|name| powered.contains(name));
    if !by_hand.is_empty() {
        let nodes = folded(&by_hand);
        eprintln!("Armed {nodes}. Power on or reset, with the network first in the boot order.");
    }
    let mut started = Outcome::default();
    if !names.is_empty() {
        eprintln!("Armed {}. Setting netboot and powering on.", folded(&names));
        started = ask(&paths.state, &Request::Start { names })?;
    }
    report_refusals(&started.refused);
    if !started.refused.is_empty() {
        eprintln!(
            "A node that did not start stays armed: run `{command}` again, or reset it by hand."
        );
    }
    if !started.done.is_empty() {
        eprintln!("Started {}.", folded(&started.done));
    }
    started.done.extend(by_hand);
    Ok(started)
}

/// Returns whether every node was installed after `asked` and became ready.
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

pub(super) fn report_refusals(refused: &[(String, String)]) {
    for (why, nodes) in grouped(refused.iter().map(|(node, why)| (&**node, why.clone()))) {
        eprintln!("error: {nodes}: {why}");
    }
}

/// Each text, with the nodes that have it folded.
pub(super) fn grouped<'a>(texts: impl Iterator<Item = (&'a str, String)>) -> Vec<(String, String)> {
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (node, text) in texts {
        groups.entry(text).or_default().push(node);
    }
    let groups = groups.into_iter();
    groups.map(|(text, nodes)| (text, fold(nodes))).collect()
}

fn folded(names: &[String]) -> String {
    fold(names.iter().map(String::as_str))
}
