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
        let down = ["State=DOWN", &format!("Reason={OURS}resuming")];
        self.update(&empty, &down).await?;
        self.update(&held, &["State=RESUME"]).await
    }

    async fn update(&self, nodes: &[&BatchNode], change: &[&str]) -> Result<()> {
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

fn parse_node(record: &str) -> Entry {
    let line = |key: &str| (record.lines()).find_map(|line| line.trim_start().strip_prefix(key));
    let word = |key| line(key).and_then(|rest| rest.split(' ').next());
    let flags: Vec<_> = word("State=").unwrap_or("UNKNOWN").split('+').collect();
    let has = |names: &[&str]| flags.iter().any(|flag| names.contains(flag));
    let reason = line("Reason=").map(|text| match text.rsplit_once(" [") {
        Some((reason, signature)) if signature.contains('@') => reason,
        _ => text,
    });

    let has_jobs = has(&["ALLOCATED", "MIXED", "COMPLETING"]) || word("CPUAlloc=") != Some("0");
    let drained = has(&["DRAIN", "FAIL"]);
    let registered = !has(&["UNKNOWN", "FUTURE"]) && word("BootTime=") != Some("None");
    let responding = registered && !has(&["NOT_RESPONDING"]);
    let condition = match reason.unwrap_or_default() {
        _ if has(&["INVALID_REG"]) => Condition::Invalid,
        _ if !drained && !has(&["DOWN"]) => Condition::InService,
        reason if reason.starts_with(OURS) => Condition::HeldByUs,
        reason if is_shortfall(reason) => Condition::Invalid,
        "Not responding" | "Node unexpectedly rebooted" => Condition::Lapsed,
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
            ..Listing::default()
        },
        twins: Vec::new(),
    };
    Entry { node, hosts }
}

/// Whether this is Slurm's reason for a node that has less than it should.
fn is_shortfall(reason: &str) -> bool {
    let starts = ["Low RealMemory", "Low CPUs", "Low socket", "Low TmpDisk"];
    starts.iter().any(|start| reason.starts_with(start))
}

/// Why Slurm refuses a node that shows `reason`.
fn refusal(reason: Option<&str>) -> String {
    // On a node that is already drained, Slurm keeps the old reason and only logs its own.
    let own = reason.filter(|why| is_shortfall(why));
    let why = own.unwrap_or("too little memory or too few CPUs; see slurmctld's log");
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
    }
}
