//! Slurm's partitions, which `scontrol` can change behind the file's back.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::Slurm;
use super::records::{COMPARED, records, setting};
use crate::batch::change::Change;
use crate::batch::file;
use crate::inventory::{Batch, BatchKind, Manage};
use crate::nodeset::expand;

/// The command of a change that makes all partitions those of the file again. It stands for
/// [`Slurm::reset_partitions`], which runs it and keeps what else an admin has set.
pub const RESET: &str = "scontrol reconfigure";

/// Reads Slurm's `MINUTES`, `MINUTES:SECONDS`, `HOURS:MINUTES:SECONDS` and `DAYS-HOURS[:…]`.
pub fn minutes(text: &str) -> Option<u64> {
    let number = |digits: &str| digits.parse::<u32>().ok().map(u64::from);
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let parts: Vec<_> = clock.split(':').map(number).collect::<Option<_>>()?;
    let units: &[u64] = match days.is_some() || parts.len() == 3 {
        true => &[3600, 60, 1],
        false => &[60, 1],
    };
    let seconds: u64 = parts.iter().zip(units).map(|(n, unit)| n * unit).sum();
    Some((days.unwrap_or(0) * 86_400 + seconds).div_ceil(60))
}

pub fn same_nodes(one: &str, other: &str) -> bool {
    let names = |list| expand(list).ok().map(BTreeSet::from_iter);
    one == other || names(one).is_some_and(|these| Some(these) == names(other))
}

fn agree(key: &str, live: &str, wanted: &str) -> bool {
    match key {
        "Nodes" => wanted.eq_ignore_ascii_case("all") || same_nodes(live, wanted),
        "MaxTime" | "DefaultTime" => minutes(live) == minutes(wanted),
        _ => live.eq_ignore_ascii_case(wanted),
    }
}

/// How the live partitions differ from those in `conf`.
pub async fn changes(slurm: &Slurm, conf: &str) -> Result<Vec<Change>> {
    let live = slurm.show("partitions").await?;
    let mut live = records(&live, "partitionname");
    let mut wanted = records(conf, "partitionname");
    let defaults = wanted.remove("DEFAULT").unwrap_or_default();
    let mut changes = Vec::new();
    for (name, fields) in wanted {
        let mut change = Change::new(format!("queue {name}"));
        match live.remove(name) {
            None => change.diff.push(format!("+PartitionName = {name}")),
            Some(live) => {
                for (key, unset) in COMPARED {
                    let lower = key.to_lowercase();
                    let wanted = fields.get(&lower).or(defaults.get(&lower));
                    let [live, wanted] = [live.get(&lower), wanted].map(|it| *it.unwrap_or(&unset));
                    if !agree(key, live, wanted) {
                        change.differs(key, Some(live), Some(wanted));
                    }
                }
            }
        }
        changes.extend((!change.diff.is_empty()).then_some(change));
    }
    for name in live.into_keys() {
        let mut change = Change::new(format!("queue {name}"));
        change.differs("PartitionName", Some(name), None);
        change.needs_force = true;
        changes.push(change);
    }
    // It resets them all, so it waits for leave to remove any.
    let forced = changes.iter().position(|change| change.needs_force);
    if let Some(change) = changes.get_mut(forced.unwrap_or(0)) {
        change.runs(RESET);
    }
    Ok(changes)
}

/// Fails if a move to `new` would end jobs. Slurm ends those of a partition that leaves its file,
/// and all of them if its state moves.
pub async fn refuse_stranding(slurm: &Slurm, new: &Batch) -> Result<()> {
    let old = &slurm.batch;
    if new.kind != BatchKind::Slurm || old.manage != Manage::All || new.manage != Manage::All {
        return Ok(());
    }
    let names = |batch: &Batch| match batch.queues.is_empty() {
        true => BTreeSet::from(["main".to_owned()]),
        false => batch.queues.iter().map(|it| it.name.clone()).collect(),
    };
    let removed = &names(old) - &names(new);
    let place = |batch: &Batch| {
        let settings = batch.settings.join("\n");
        setting(&settings, "statesavelocation").map(String::from)
    };
    let moves = place(old) != place(new);
    if removed.is_empty() && !moves || file::last_good(&old.config)?.is_none() {
        return Ok(());
    }
    let used = slurm.partitions_in_use().await;
    let used =
        used.context("this may end jobs, which cannot be seen; add --force if that is meant")?;
    ensure!(
        !moves || used.is_empty(),
        "with another StateSaveLocation Slurm would forget its jobs; add --force if that is meant"
    );
    let used = Vec::from_iter(&used & &removed).join(", ");
    ensure!(
        used.is_empty(),
        "this would remove the queue {used}, and end its jobs; add --force if that is meant"
    );
    Ok(())
}
