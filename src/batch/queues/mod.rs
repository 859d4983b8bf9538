//! The difference between the inventory's queues and the live system's, and removing it.

mod accounts;
mod files;
mod partitions;
mod qmgr;
mod reservations;

use anyhow::{Context, Result, ensure};
pub use files::{install, is_restart_owed, owe_restart, vet};
pub use partitions::refuse_stranding;
use serde::{Deserialize, Serialize};

use super::{File, Scheduler, Slurm};
use crate::inventory::{Batch, BatchKind, Cluster, Manage};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// What could not be compared, or changed.
    pub problems: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// Such as `queue short`, or a file's path.
    pub what: String,
    /// What is there starts with `-`, and what is wanted with `+`.
    pub diff: Vec<String>,
    /// It removes something that the inventory never had.
    pub needs_force: bool,
    /// For Torque, each is one directive of qmgr.
    #[serde(skip)]
    commands: Vec<Vec<String>>,
    /// What takes back a command, with that one's position, should a later one fail.
    #[serde(skip)]
    undoing: Vec<(usize, Vec<String>)>,
    /// It has Slurm read its partitions again.
    #[serde(skip)]
    resets_partitions: bool,
}

impl Change {
    fn new(what: String) -> Self {
        Self {
            what,
            ..Self::default()
        }
    }

    fn differs(&mut self, name: &str, live: Option<&str>, wanted: Option<&str>) {
        (self.diff).extend(live.map(|value| format!("-{name} = {value}")));
        (self.diff).extend(wanted.map(|value| format!("+{name} = {value}")));
    }

    /// `line` is split at its spaces.
    fn runs(&mut self, line: &str) {
        (self.commands).push(line.split(' ').map(String::from).collect());
    }

    fn undone_by(&mut self, line: &str) {
        let words = line.split(' ').map(String::from).collect();
        self.undoing.push((self.commands.len() - 1, words));
    }
}

fn batch_of(cluster: &Cluster) -> Result<&Batch> {
    (cluster.site.batch.as_ref()).context("the inventory has no `batch` section")
}

/// `files` are what [`super::render`] gave. It changes nothing.
pub async fn plan(cluster: &Cluster, files: &[File]) -> Result<Plan> {
    let mut changes = files::changes(batch_of(cluster)?, files)?;
    let mut plan = live_plan(cluster, files).await?;
    changes.append(&mut plan.changes);
    Ok(Plan { changes, ..plan })
}

/// What only commands can change.
async fn live_plan(cluster: &Cluster, files: &[File]) -> Result<Plan> {
    let batch = batch_of(cluster)?;
    let text = &files.first().context("nothing was rendered")?.text;
    let parts = match Scheduler::new(cluster)? {
        Scheduler::Torque(torque) => vec![qmgr::changes(&torque, text).await],
        Scheduler::Slurm(_) if batch.manage != Manage::All => Vec::new(),
        Scheduler::Slurm(slurm) => match partitions::changes(&slurm, text).await {
            Err(error) => vec![Err(error)],
            partitions => vec![
                partitions,
                reservations::changes(&slurm, &batch.policy).await,
                accounts::changes(&slurm, &cluster.site.name, &batch.policy).await,
            ],
        },
    };
    let mut plan = Plan::default();
    for part in parts {
        match part {
            Ok(changes) => plan.changes.extend(changes),
            Err(error) => plan.problems.push(format!("{error:#}")),
        }
    }
    Ok(plan)
}

/// Returns the changes that were made and read back. One that fails does not stop the others.
pub async fn apply(cluster: &Cluster, files: &[File], force: bool) -> Result<Plan> {
    let batch = batch_of(cluster)?;
    ensure!(
        batch.manage == Manage::All,
        "the queues are not ours to change; add `manage: all` to `batch`"
    );
    let mut made = files::changes(batch, files)?;
    let mut live = live_plan(cluster, files).await?;
    let forced = (made.iter().chain(&live.changes)).filter(|change| change.needs_force);
    let forced = Vec::from_iter(forced.map(|change| change.what.as_str())).join(", ");
    ensure!(
        force || forced.is_empty(),
        "this would remove or replace {forced}; see `provision batch plan`, and add --force if that is meant"
    );
    match batch.kind {
        // Slurm's partitions come from its file.
        BatchKind::Slurm if !made.is_empty() => {
            Slurm::new(batch).forget_refusal()?;
            install(batch, files).await?;
            let before = std::mem::replace(&mut live, live_plan(cluster, files).await?);
            let settled = |old: &Change| live.changes.iter().all(|left| left.what != old.what);
            made.extend(before.changes.into_iter().filter(settled));
        }
        // Maui learns what a queue gains but never what it loses, so it must start again.
        BatchKind::Torque if live.changes.iter().any(qmgr::is_of_a_queue) => {
            owe_restart(batch)?;
        }
        _ => {}
    }
    let scheduler = Scheduler::new(cluster)?;
    let mut results = Vec::new();
    for change in live.changes {
        // It may have come to light only now that the controller is up.
        let result = match change.needs_force && !force {
            true => Err(anyhow::anyhow!("removing it needs --force")),
            false => carry_out(&scheduler, &change).await,
        };
        results.push((change, result));
    }
    let Plan {
        changes: left,
        mut problems,
    } = live_plan(cluster, files).await?;
    if batch.kind == BatchKind::Torque
        && !files::changes(batch, files)?.is_empty()
        && let Err(error) = install(batch, files).await
    {
        made.clear();
        problems.push(format!("{}: {error:#}", batch.config.display()));
    }
    for (change, result) in results {
        match (result, left.iter().find(|left| left.what == change.what)) {
            (Err(error), _) => problems.push(format!("{}: {error:#}", change.what)),
            (_, Some(left)) => problems.push(format!(
                "{} still differs: {}",
                left.what,
                left.diff.join(", ")
            )),
            _ => made.push(change),
        }
    }
    Ok(Plan {
        changes: made,
        problems,
    })
}

/// A queue that is half changed may be open to all, so after a failure it is as it was.
async fn carry_out(scheduler: &Scheduler, change: &Change) -> Result<()> {
    if let (Scheduler::Slurm(slurm), true) = (scheduler, change.resets_partitions) {
        slurm.reset_partitions().await?;
    }
    for (position, command) in change.commands.iter().enumerate() {
        let Err(error) = run(scheduler, command).await else {
            continue;
        };
        for (_, command) in change.undoing.iter().rev().filter(|it| it.0 < position) {
            let undone = run(scheduler, command).await;
            undone.with_context(|| format!("{error:#}; and it is left half changed"))?;
        }
        return Err(error);
    }
    Ok(())
}

async fn run(scheduler: &Scheduler, command: &[String]) -> Result<String> {
    match scheduler {
        Scheduler::Torque(torque) => torque.qmgr(&command.join(" ")).await,
        Scheduler::Slurm(slurm) => {
            let words = Vec::from_iter(command.iter().map(String::as_str));
            slurm.run(&words).await
        }
    }
}
