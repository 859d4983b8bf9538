//! Listing Slurm's nodes and jobs, and draining and resuming nodes.

use anyhow::{Context, Result};

use super::Slurm;
use crate::batch::command::{NAMES_PER_COMMAND, require_writable};
use crate::batch::names::{Entry, entries};
use crate::batch::node::{Listing, OURS};
use crate::batch::{BatchNode, Condition, JobIds, Nodes};
use crate::inventory::BatchKind;
use crate::nodeset::expand;
use crate::text::printable;

pub(super) const REBOOTED: &str = "Node unexpectedly rebooted";
const SILENT: &str = "Not responding";
/// Our reason for the moment in which a node is down on its way back. Some versions leave it there.
const RESUMING: &str = "provision: resuming";
/// The flags of an admin's order to power down or reboot, which may drain a node with no reason.
const ORDERED: [&str; 5] = [
    "POWER_DOWN",
    "POWERING_DOWN",
    "POWERED_DOWN",
    "REBOOT_REQUESTED",
    "REBOOT_ISSUED",
];

/// Slurm's reasons for a bad registration: whole, by their start, and by what follows a GRES's name.
const REFUSALS: [&str; 6] = [
    "CoreSpec differ",
    "Could not unpack gres data",
    "Low CPUs",
    "Low RealMemory",
    "Low TmpDisk",
    "Low socket*core*thread count",
];
const REFUSAL_STARTS: [&str; 4] = [
    "Failed to set topology '",
    "Low RealMemory (reported:",
    "Reported active features (",
    "RestrictedCoresPerGPU",
];
const GRES_REFUSALS: [&str; 5] = [
    " changed and jobs are using them",
    " count reported lower than configured (",
    " count too low (",
    " doesn't match socket boundaries",
    ") reported but not configured",
];

impl Slurm {
    pub(super) async fn list_nodes(&self) -> Result<Nodes> {
        // A node whose jobs are all suspended shows as idle, and one may be resumed as we look.
        let mut suspended = self.jobs_in("--states=S").await?;
        let entries = self.entries().await?;
        suspended.extend(self.jobs_in("--states=S").await?);
        Ok(self.names.translate(entries, &suspended).0)
    }

    pub(super) async fn list_jobs(&self) -> Result<JobIds> {
        let jobs = self.jobs_in("--states=R,S,ST,CF,CG").await?;
        Ok(self.names.translate(self.entries().await?, &jobs).1)
    }

    async fn entries(&self) -> Result<Vec<Entry>> {
        let shown = self.run(&["scontrol", "--all", "show", "nodes"]).await?;
        Ok(parse_nodes(&shown))
    }

    /// Each host of a job, with the job's id.
    async fn jobs_in(&self, states: &str) -> Result<Vec<(String, String)>> {
        let words = ["squeue", "--all", "--noheader", states, "--format=%i %N"];
        let mut jobs = Vec::new();
        for line in self.run(&words).await?.lines() {
            let Some((id, hosts)) = line.trim().split_once(' ') else {
                continue;
            };
            let hosts = expand(hosts).context("cannot read squeue's list of nodes")?;
            jobs.extend(hosts.into_iter().map(|host| (host, printable(id, 100))));
        }
        Ok(jobs)
    }

    pub(super) async fn set_drained(
        &self,
        names: &[&str],
        nodes: &Nodes,
        reason: &str,
    ) -> Result<()> {
        let change = ["State=DRAIN", &format!("Reason={reason}")];
        self.update(&entries(names, nodes), &change).await
    }

    pub(super) async fn set_resumed(&self, names: &[&str], nodes: &Nodes) -> Result<()> {
        let mut held = entries(names, nodes);
        held.retain(|node| node.condition != Condition::InService);
        // After a quick reinstall Slurm still shows the old system's registration, and would send
        // jobs to it, then take the node down for rebooting. Resuming from DOWN makes it ask again.
        // DOWN kills jobs, but these nodes have none and can get none.
        let mut empty = held.clone();
        empty.retain(|node| node.drained && !node.has_jobs);
        let down = ["State=DOWN", &format!("Reason={RESUMING}")];
        self.update(&empty, &down).await?;
        self.update(&held, &["State=RESUME"]).await
    }

    pub(super) async fn update(&self, nodes: &[&BatchNode], change: &[&str]) -> Result<()> {
        require_writable(&self.batch)?;
        for nodes in nodes.chunks(NAMES_PER_COMMAND) {
            let names = Vec::from_iter(nodes.iter().map(|node| node.listing.name.as_str()));
            let names = format!("NodeName={}", names.join(","));
            let words = [&["scontrol", "update", &names], change].concat();
            self.run(&words).await?;
        }
        Ok(())
    }
}

/// Reads `scontrol show nodes`, which has no JSON form before Slurm 23.02.
fn parse_nodes(text: &str) -> Vec<Entry> {
    let text = format!("\n{text}");
    text.split("\nNodeName=").skip(1).map(parse_node).collect()
}

pub(super) fn parse_node(record: &str) -> Entry {
    let line = |key: &str| (record.lines()).find_map(|line| line.trim_start().strip_prefix(key));
    let word = |key| line(key).and_then(|rest| rest.split(' ').next());
    let flags: Vec<_> = word("State=").unwrap_or("UNKNOWN").split('+').collect();
    let has = |names: &[&str]| flags.iter().any(|flag| names.contains(flag));
    let signed = line("Reason=").map(|text| match text.rsplit_once(" [") {
        Some((reason, signature)) if signature.contains('@') => (reason, signature),
        _ => (text, ""),
    });
    let (reason, signature) = signed.unzip();

    let has_jobs = has(&["ALLOCATED", "MIXED", "COMPLETING"]) || word("CPUAlloc=") != Some("0");
    let drained = has(&["DRAIN", "FAIL"]);
    let registered = !has(&["UNKNOWN", "FUTURE"]) && word("BootTime=") != Some("None");
    let responding = registered && !has(&["NOT_RESPONDING"]);
    // Slurm adds the steps of an admin's reboot to a reason that a resume left behind.
    let after_ours = reason.and_then(|it| it.strip_prefix(RESUMING)?.strip_prefix(" : "));
    let condition = match after_ours.or(reason).unwrap_or_default() {
        _ if has(&["INVALID_REG"]) => Condition::Invalid,
        _ if !drained && !has(&["DOWN"]) => Condition::InService,
        // Slurm gives no reason of its own to a node that still has one.
        SILENT | REBOOTED | RESUMING if drained && has(&ORDERED) => Condition::HeldByOthers,
        SILENT | REBOOTED | RESUMING => Condition::Lapsed,
        // From 23.02 it adds this one to what is there.
        reason if !drained && reason.rsplit(" : ").next() == Some(SILENT) => Condition::Lapsed,
        reason if reason.starts_with(OURS) => Condition::HeldByUs,
        reason if is_refusal(reason) => Condition::Invalid,
        _ => Condition::HeldByOthers,
    };
    let state = match flags[0] {
        _ if has(&["INVALID_REG"]) => "invalid".into(),
        _ if drained && has_jobs => "draining".into(),
        _ if drained => "drained".into(),
        _ if has(&["COMPLETING"]) => "completing".into(),
        "IDLE" if !responding => "unknown".into(),
        base => printable(&base.to_lowercase(), 40),
    };
    let mut words = record.split_whitespace();
    let name = words.next().unwrap_or_default().to_owned();
    let host = |key| words.clone().find_map(|word| word.strip_prefix(key));
    let hosts = ["NodeHostName=", "NodeAddr="].into_iter().filter_map(host);
    let hosts = hosts.map(String::from).collect();
    let is_left_over = |reason: &&str| {
        let is_ours_to_end = reason.starts_with(OURS) || [SILENT, REBOOTED].contains(reason);
        condition == Condition::InService && is_ours_to_end
    };
    let reason = reason.filter(|reason| !is_left_over(reason));
    let reason = reason.map(|reason| printable(reason, 300));
    let refusal = (condition == Condition::Invalid).then(|| refusal(reason.as_deref()));
    let node = BatchNode {
        state,
        reason,
        refusal: refusal.unwrap_or_default(),
        has_jobs,
        drained,
        responding,
        condition,
        daemon: BatchKind::Slurm.facts().daemon.name,
        listing: Listing {
            name,
            signature: printable(signature.unwrap_or_default().trim_end_matches(']'), 100),
            is_being_asked: has(&["UNKNOWN"]) && !has(&["NOT_RESPONDING"]),
            ..Listing::default()
        },
        twins: Vec::new(),
    };
    Entry { node, hosts }
}

/// Whether this is Slurm's reason for a bad registration. An admin may have quoted it.
pub(super) fn is_refusal(reason: &str) -> bool {
    let is_known = |part: &str| {
        let is_gres = part.starts_with("gres/") && GRES_REFUSALS.iter().any(|it| part.contains(it));
        let has_figures = part.contains(" < ");
        let starts = |start: &&str| part.starts_with(start);
        // Words after the figures are an admin's.
        (is_gres || REFUSALS.contains(&part) || REFUSAL_STARTS.iter().any(starts))
            && (!has_figures || part.ends_with(')'))
    };
    reason.split(", ").all(is_known)
}

/// Why Slurm refuses a node that shows `reason`.
fn refusal(reason: Option<&str>) -> String {
    // On a node that is already drained, 22.05 keeps the old reason and only logs its own.
    let own = reason.filter(|why| is_refusal(why));
    let why = own.unwrap_or("too little memory, or too few CPUs or GPUs; see slurmctld's log");
    format!("Slurm refuses the node: {why}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_node_gives_slurms_reason_and_never_ours() {
        let refusal = |reason| {
            let record = format!("n1\n   State=IDLE+DRAIN+INVALID_REG\n   Reason={reason} [a@b]");
            parse_node(&record).node.refusal
        };
        let slurms = refusal("Low RealMemory");
        assert_eq!(slurms, "Slurm refuses the node: Low RealMemory");
        assert!(refusal("provision: install").ends_with("see slurmctld's log"));
        let gpus = "gres/gpu count reported lower than configured (0 < 2), Low CPUs";
        assert!(refusal(gpus).ends_with(gpus));
    }

    #[test]
    fn a_reason_that_a_resume_left_behind_hides_no_lapse() {
        for (state, reason, condition) in [
            ("DOWN", "fan : Not responding", Condition::Lapsed),
            (
                "DOWN+DRAIN",
                "fan : Not responding",
                Condition::HeldByOthers,
            ),
            ("DOWN", "fan", Condition::HeldByOthers),
            (
                "IDLE+DRAIN",
                "gres/gpu count too low (3 < 4) RMA 77",
                Condition::HeldByOthers,
            ),
            (
                "DOWN",
                "provision: resuming : reboot issued : reboot complete",
                Condition::HeldByOthers,
            ),
            (
                "DOWN",
                "provision: resuming : Not responding",
                Condition::Lapsed,
            ),
            ("DOWN", RESUMING, Condition::Lapsed),
            ("IDLE+DRAIN", RESUMING, Condition::Lapsed),
            ("IDLE+DRAIN+POWER_DOWN", RESUMING, Condition::HeldByOthers),
        ] {
            let record = format!("n1\n   State={state}\n   Reason={reason} [a@b]");
            assert_eq!(parse_node(&record).node.condition, condition, "{record}");
        }
    }
}
