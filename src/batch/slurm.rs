//! Slurm, through its commands.

mod by_hand;
mod load;
pub(super) mod records;
mod trial;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
pub use by_hand::ByHand;

use super::command::{self, COMMAND_LIMIT, NAMES_PER_COMMAND};
use super::handoff::{OURS, is_shortfall};
use super::names::{Entry, Names, entries};
use super::scheduler::require_writable;
use super::{BatchNode, Condition, Jobs, Listing, Nodes};
use crate::inventory::{Batch, Cluster, Manage};
use crate::nodeset::expand;
use crate::text::printable;

const USUAL_CONF: &str = "/etc/slurm/slurm.conf";
/// How the variables start by which an admin's shell would filter, redirect or reword our answers.
const PREFERENCES: [&str; 4] = [
    "SQUEUE_",
    "SCONTROL_",
    "SLURM_CLUSTERS",
    "SLURM_TIME_FORMAT",
];

#[derive(Clone, Debug)]
pub struct Slurm {
    batch: Batch,
    slurm_conf: PathBuf,
    names: Arc<Names>,
}

impl Slurm {
    pub fn new(batch: &Batch) -> Self {
        let slurm_conf = match batch.manage {
            Manage::All => batch.config.clone(),
            Manage::Nodes | Manage::Observe => batch.config.with_file_name("slurm.conf"),
        };
        Self {
            batch: batch.clone(),
            slurm_conf,
            names: Arc::default(),
        }
    }

    /// One that can also be asked about nodes.
    pub(super) fn of(cluster: &Cluster, batch: &Batch) -> Self {
        Self {
            names: Arc::new(Names::new(cluster, batch)),
            ..Self::new(batch)
        }
    }

    pub(super) async fn nodes(&self) -> Result<Nodes> {
        // A node whose jobs are all suspended shows as idle, and one may be resumed as we look.
        let mut suspended = self.jobs_in("--states=S").await?;
        let entries = self.entries().await?;
        suspended.extend(self.jobs_in("--states=S").await?);
        Ok(self.names.translate(entries, &suspended).0)
    }

    pub(super) async fn jobs(&self) -> Result<Jobs> {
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

    pub(super) async fn hold(&self, names: &[&str], nodes: &Nodes, reason: &str) -> Result<()> {
        let change = ["State=DRAIN", &format!("Reason={reason}")];
        self.update(&entries(names, nodes), &change).await
    }

    pub(super) async fn release(&self, names: &[&str], nodes: &Nodes) -> Result<()> {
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

    pub(super) async fn run(&self, words: &[&str]) -> Result<String> {
        let (prefix, conf) = (&self.batch.prefix, &self.slurm_conf);
        // Slurm's commands would wait a minute for the file to appear.
        ensure!(
            self.batch.manage != Manage::All || conf.exists(),
            "{} has not been written yet",
            conf.display()
        );
        ensure!(
            !prefix.is_empty() || conf.exists(),
            "{} does not exist; set `batch.config`, or `manage: all` to have it written",
            conf.display()
        );
        // sudo and ssh drop the environment. With the usual path, a sudo rule need not allow `env`.
        let variable = format!("SLURM_CONF={}", conf.display());
        let line = match prefix.is_empty() || conf == Path::new(USUAL_CONF) {
            true => words.to_vec(),
            false => [&["env", &variable], words].concat(),
        };
        let mut command = command::prefixed(prefix, &line);
        command.env("SLURM_CONF", conf);
        for (name, _) in std::env::vars_os() {
            let is = |start: &&str| name.as_encoded_bytes().starts_with(start.as_bytes());
            if PREFERENCES.iter().any(is) {
                command.env_remove(name);
            }
        }
        command::output(command, words[0], COMMAND_LIMIT).await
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
    let node = BatchNode {
        state,
        reason: reason.map(|reason| printable(reason, 300)),
        has_jobs,
        drained,
        responding,
        condition,
        daemon: "slurmd",
        listing: Listing {
            name,
            ..Listing::default()
        },
        twins: Vec::new(),
    };
    Entry { node, hosts }
}
