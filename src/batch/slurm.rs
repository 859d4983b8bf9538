//! Slurm, through its commands. Exit status 0 does not prove a change, so each is read back.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::handoff::{OURS, is_shortfall, our_reason};
use super::{BatchNode, Condition, Step, Want, command, file, require_slurm, step};
use crate::inventory::{Batch, Manage};
use crate::nodeset::fold;
use crate::text::printable;

const COMMAND_LIMIT: Duration = Duration::from_secs(30);
const RELOAD_LIMIT: Duration = Duration::from_secs(120);
const USUAL_CONF: &str = "/etc/slurm/slurm.conf";
/// Keeps a list of names below the kernel's limit on one argument.
const NAMES_PER_COMMAND: usize = 500;

#[derive(Clone, Debug)]
pub struct Scheduler {
    batch: Batch,
    slurm_conf: PathBuf,
}

impl Scheduler {
    pub fn new(batch: &Batch) -> Result<Self> {
        require_slurm(batch)?;
        let slurm_conf = match batch.manage {
            Manage::All => batch.config.clone(),
            Manage::Nodes | Manage::Observe => batch.config.with_file_name("slurm.conf"),
        };
        let batch = batch.clone();
        Ok(Self { batch, slurm_conf })
    }

    /// Every node that the controller knows.
    pub async fn nodes(&self) -> Result<HashMap<String, BatchNode>> {
        let mut nodes = parse_nodes(&self.run(&["scontrol", "--all", "show", "nodes"]).await?);
        // A node whose jobs are all suspended shows as idle.
        let suspended = ["squeue", "--all", "--noheader", "--states=S", "--format=%N"];
        let suspended = self.run(&suspended).await?;
        let suspended: Vec<_> = suspended.split_whitespace().collect();
        for lists in suspended.chunks(NAMES_PER_COMMAND) {
            let expand = ["scontrol", "show", "hostnames", &lists.join(",")];
            for name in self.run(&expand).await?.lines() {
                if let Some(node) = nodes.get_mut(name) {
                    node.has_jobs = true;
                }
            }
        }
        Ok(nodes)
    }

    /// Lets running jobs finish and no new ones start. A node that someone else holds keeps their
    /// reason.
    pub async fn drain(&self, names: &[impl AsRef<str>], reason: &str) -> Result<()> {
        let names = names.iter().map(AsRef::as_ref).collect();
        self.drain_each(&[(reason.to_owned(), names)].into()).await
    }

    /// [`Self::drain`] for many reasons, with one look at the cluster before and one after.
    pub async fn drain_each(&self, reasons: &BTreeMap<String, Vec<&str>>) -> Result<()> {
        let due = |reason: &str| {
            let want = Want::Held(reason.to_owned());
            move |node: &BatchNode| matches!(step(&want, Some(node)), Step::Drain(_))
        };
        let nodes = self.nodes().await?;
        for (reason, names) in reasons {
            let change = ["State=DRAIN", &format!("Reason={}", our_reason(reason))];
            (self.update(&chosen(names, &nodes, due(reason)), &change)).await?;
        }
        let nodes = self.nodes().await?;
        (reasons.iter())
            .try_for_each(|(reason, names)| confirm(names, &nodes, due(reason), "drain"))
    }

    /// Returns nodes to service, except those that someone else holds. They count as responding
    /// only once slurmd has registered anew, so look again until [`step`] is settled.
    pub async fn resume(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let due = |node: &BatchNode| step(&Want::InService, Some(node)) == Step::Resume;
        let nodes = self.nodes().await?;
        // After a quick reinstall Slurm still shows the old system's registration, and would send
        // jobs to it, then take the node down for rebooting. Resuming from DOWN makes it ask again.
        // DOWN kills jobs, but these nodes have none and can get none.
        let empty = |node: &BatchNode| due(node) && node.drained && !node.has_jobs;
        let down = ["State=DOWN", &format!("Reason={OURS}resuming")];
        self.update(&chosen(names, &nodes, empty), &down).await?;
        let resume = ["State=RESUME"];
        self.update(&chosen(names, &nodes, due), &resume).await?;
        confirm(names, &self.nodes().await?, due, "resume")
    }

    /// Makes the controller run with `text`, and tells whether anything had to be done.
    pub async fn install_config(&self, text: &str) -> Result<bool> {
        self.require_writable()?;
        if self.drift(text)?.is_none() {
            return Ok(false);
        }
        let path = &self.batch.config;
        let before = [file::read(path)?, file::read(&file::loaded_path(path))?];
        let foreign = |old: &Vec<u8>| !old.trim_ascii().is_empty() && file::layout(old).is_none();
        ensure!(
            before[1].is_some() || !before[0].as_ref().is_some_and(foreign),
            "replacing it could end jobs on nodes that we do not know; move it aside, or use `manage: nodes`"
        );
        let layout = file::layout(text.as_bytes());
        let same_layout = |old: &Option<Vec<u8>>| old.as_deref().and_then(file::layout) == layout;
        let restart = layout.is_none() || !before.iter().all(same_layout);
        if restart {
            // Until the reload has succeeded, we do not know what the controller has.
            file::record_loaded(path, "")?;
        }
        file::replace(path, text)?;
        if restart {
            self.reload().await?;
            file::record_loaded(path, &file::layout_only(text))?;
        }
        // This also sends the new file to every slurmd, which a restart does not.
        self.run(&["scontrol", "reconfigure"]).await?;
        file::record_loaded(path, text)?;
        Ok(true)
    }

    /// Why the controller is not running with `text`, if it is not.
    pub fn drift(&self, text: &str) -> Result<Option<String>> {
        let path = &self.batch.config;
        let loaded = file::read(&file::loaded_path(path))?;
        let problem = match file::read(path)? {
            None => "is missing",
            Some(now) if now != text.as_bytes() => match file::layout(&now) {
                Some(_) => "is out of date",
                None => "was written or edited by someone else",
            },
            now if now != loaded => "has not been loaded by the controller",
            _ => return Ok(None),
        };
        Ok(Some(format!("{} {problem}", path.display())))
    }

    async fn reload(&self) -> Result<()> {
        let reload = &self.batch.reload;
        let mut shell = command::prefixed(&[], &["sh", "-c", reload]);
        shell.env("SLURM_CONF", &self.slurm_conf);
        command::output(shell, reload, RELOAD_LIMIT).await?;
        let deadline = Instant::now() + COMMAND_LIMIT;
        loop {
            match self.run(&["scontrol", "ping"]).await {
                Ok(answer) if answer.contains(" is UP") => return Ok(()),
                Err(error) if Instant::now() > deadline => {
                    return Err(error).context(format!("no controller answers after `{reload}`"));
                }
                _ => ensure!(
                    Instant::now() < deadline,
                    "no controller answers after `{reload}`; see slurmctld's log"
                ),
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    fn require_writable(&self) -> Result<()> {
        ensure!(
            self.batch.manage != Manage::Observe,
            "Slurm is not ours to change: the inventory says `manage: observe`"
        );
        Ok(())
    }

    async fn update(&self, names: &[&str], change: &[&str]) -> Result<()> {
        self.require_writable()?;
        for names in names.chunks(NAMES_PER_COMMAND) {
            let names = format!("NodeName={}", names.join(","));
            let words = [&["scontrol", "update", &names], change].concat();
            self.run(&words).await?;
        }
        Ok(())
    }

    async fn run(&self, words: &[&str]) -> Result<String> {
        let (prefix, conf) = (&self.batch.prefix, &self.slurm_conf);
        // Slurm's commands would wait a minute for the file to appear.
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
        command::output(command, words[0], COMMAND_LIMIT).await
    }
}

fn confirm(
    names: &[impl AsRef<str>],
    nodes: &HashMap<String, BatchNode>,
    due: impl Fn(&BatchNode) -> bool,
    verb: &str,
) -> Result<()> {
    let left = chosen(names, nodes, due);
    ensure!(left.is_empty(), "Slurm did not {verb} {}", fold(left));
    let names = names.iter().map(AsRef::as_ref);
    let unknown: Vec<_> = names.filter(|name| !nodes.contains_key(*name)).collect();
    ensure!(unknown.is_empty(), "Slurm does not know {}", fold(unknown));
    Ok(())
}

fn chosen<'a>(
    names: &'a [impl AsRef<str>],
    nodes: &HashMap<String, BatchNode>,
    wanted: impl Fn(&BatchNode) -> bool,
) -> Vec<&'a str> {
    let names = names.iter().map(AsRef::as_ref);
    (names.filter(|name| nodes.get(*name).is_some_and(&wanted))).collect()
}

/// Reads `scontrol show nodes`, which has no JSON form before Slurm 23.02.
fn parse_nodes(text: &str) -> HashMap<String, BatchNode> {
    let text = format!("\n{text}");
    let records = text.split("\nNodeName=").skip(1);
    let named = |record: &str| Some((record.split_whitespace().next()?.into(), parse_node(record)));
    records.filter_map(named).collect()
}

fn parse_node(record: &str) -> BatchNode {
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
    BatchNode {
        state,
        reason: reason.map(|reason| printable(reason, 300)),
        has_jobs,
        drained,
        responding,
        condition,
    }
}
