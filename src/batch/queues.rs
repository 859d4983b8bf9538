//! The difference between the inventory's queues and the live system's, and removing it.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::change::Change;
use super::{BatchFile, Scheduler};
use crate::inventory::{Cluster, Manage};

/// The changes that `batch plan` finds, or that `batch apply` made.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct QueuePlan {
    pub changes: Vec<Change>,
    /// What could not be compared, or changed.
    pub problems: Vec<String>,
}

/// Compares the batch system with `files`, which [`super::render`] gave. It changes nothing.
pub async fn plan(cluster: &Cluster, files: &[BatchFile]) -> Result<QueuePlan> {
    let scheduler = &*super::scheduler(cluster)?;
    let mut changes = scheduler.file_changes(files)?;
    let mut plan = live_plan(scheduler, cluster, files).await;
    changes.append(&mut plan.changes);
    Ok(QueuePlan { changes, ..plan })
}

/// The changes that only commands can make.
async fn live_plan(scheduler: &dyn Scheduler, cluster: &Cluster, files: &[BatchFile]) -> QueuePlan {
    let declared = files.first().map_or("", |file| &file.text);
    let mut plan = QueuePlan::default();
    for part in scheduler.live_changes(cluster, declared).await {
        match part {
            Ok(changes) => plan.changes.extend(changes),
            Err(error) => plan.problems.push(format!("{error:#}")),
        }
    }
    plan
}

/// Makes the changes of [`plan`], and returns those that were read back. One that fails does not
/// stop the others.
pub async fn apply(cluster: &Cluster, files: &[BatchFile], force: bool) -> Result<QueuePlan> {
    let scheduler = &*super::scheduler(cluster)?;
    let batch = scheduler.batch();
    ensure!(
        batch.manage == Manage::All,
        "the queues are not ours to change; add `manage: all` to `batch`"
    );
    let mut made = scheduler.file_changes(files)?;
    let mut live = live_plan(scheduler, cluster, files).await;
    let forced = (made.iter().chain(&live.changes)).filter(|change| change.needs_force);
    let forced = Vec::from_iter(forced.map(|change| change.what.as_str())).join(", ");
    ensure!(
        force || forced.is_empty(),
        "this would remove or replace {forced}; see `provision batch plan`, and add --force if that is meant"
    );
    let mut waiting = Vec::new();
    if scheduler.has_queues_in_files() && !made.is_empty() {
        scheduler.load(files).await?;
        for left in scheduler.file_changes(files)? {
            made.retain(|change| change.what != left.what);
            waiting.push(format!(
                "{} still differs for nodes that have jobs; `provision status` names them",
                left.what
            ));
        }
        let before = std::mem::replace(&mut live, live_plan(scheduler, cluster, files).await);
        let settled = |old: &Change| live.changes.iter().all(|left| left.what != old.what);
        made.extend(before.changes.into_iter().filter(settled));
    }
    scheduler.before_commands(&live.changes)?;
    let mut results = Vec::new();
    for change in live.changes {
        // It may have come to light only now that the controller is up.
        let result = match change.needs_force && !force {
            true => Err(anyhow::anyhow!("removing it needs --force")),
            false => carry_out(scheduler, &change).await,
        };
        results.push((change, result));
    }
    let QueuePlan {
        changes: left,
        mut problems,
    } = live_plan(scheduler, cluster, files).await;
    if !scheduler.has_queues_in_files()
        && !scheduler.file_changes(files)?.is_empty()
        && let Err(error) = scheduler.load(files).await
    {
        made.clear();
        problems.push(format!("{}: {error:#}", batch.config.display()));
    }
    problems.append(&mut waiting);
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
    Ok(QueuePlan {
        changes: made,
        problems,
    })
}

/// Runs a change's commands. A queue that is half changed may be open to all, so after a failure
/// they are taken back.
async fn carry_out(scheduler: &dyn Scheduler, change: &Change) -> Result<()> {
    for (position, command) in change.commands.iter().enumerate() {
        let Err(error) = scheduler.run_command(command).await else {
            continue;
        };
        for (_, command) in change.undoing.iter().rev().filter(|it| it.0 < position) {
            let undone = scheduler.run_command(command).await;
            undone.with_context(|| format!("{error:#}; and it is left half changed"))?;
        }
        return Err(error);
    }
    Ok(())
}
