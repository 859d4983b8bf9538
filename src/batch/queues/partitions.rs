//! Slurm's partitions, which `scontrol` can change behind the file's back.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::Change;
use crate::batch::{File, Slurm, file};
use crate::inventory::{Batch, BatchKind, Manage};
use crate::nodeset::expand;
use crate::text::printable;

/// What is compared, and what Slurm shows if the file does not say.
const COMPARED: [(&str, &str); 8] = [
    ("Nodes", "(null)"),
    ("Default", "NO"),
    ("MaxTime", "UNLIMITED"),
    ("DefaultTime", "NONE"),
    ("MinNodes", "0"),
    ("MaxNodes", "UNLIMITED"),
    ("AllowGroups", "ALL"),
    ("PriorityTier", "1"),
];

const PARTITIONS_IN_USE: [&str; 4] = ["squeue", "--all", "--noheader", "--format=%P"];

/// By key, in lower case.
pub type Fields<'a> = BTreeMap<String, &'a str>;

/// The lines of `KEY=VALUE` words that have the key `name`, by its value.
pub fn records<'a>(text: &'a str, name: &str) -> BTreeMap<&'a str, Fields<'a>> {
    let record = |line: &'a str| {
        let pairs = line.split('#').next()?.split_whitespace();
        let pairs = pairs.filter_map(|word| word.split_once('='));
        let fields = Fields::from_iter(pairs.map(|(k, v)| (k.to_lowercase(), v.trim_matches('"'))));
        Some((*fields.get(name)?, fields))
    };
    text.lines().filter_map(record).collect()
}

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

pub async fn changes(slurm: &Slurm, conf: &str) -> Result<Vec<Change>> {
    let live = ["scontrol", "--all", "--oneliner", "show", "partitions"];
    let live = slurm.run(&live).await?;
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
        change.runs("scontrol reconfigure");
    }
    Ok(changes)
}

/// Slurm ends the jobs of a partition that leaves its file.
pub async fn refuse_stranding(old: Option<&Batch>, new: Option<&Batch>) -> Result<()> {
    let ours = |batch: &&Batch| batch.kind == BatchKind::Slurm && batch.manage == Manage::All;
    let (Some(old), Some(new)) = (old.filter(ours), new.filter(ours)) else {
        return Ok(());
    };
    let names = |batch: &Batch| match batch.queues.is_empty() {
        true => BTreeSet::from(["main".to_owned()]),
        false => batch.queues.iter().map(|it| it.name.clone()).collect(),
    };
    let removed = &names(old) - &names(new);
    let loaded = file::read(&file::loaded_path(&old.config))?;
    if removed.is_empty() || loaded.is_none_or(|text| text.is_empty()) {
        return Ok(());
    }
    let used = Slurm::new(old).run(&PARTITIONS_IN_USE).await;
    let used =
        used.context("this removes a queue, which may have jobs; add --force if that is meant")?;
    let used = used.split([',', '\n']).filter(|it| removed.contains(*it));
    let used = Vec::from_iter(BTreeSet::from_iter(used)).join(", ");
    ensure!(
        used.is_empty(),
        "this would remove the queue {used}, and end its jobs; add --force if that is meant"
    );
    Ok(())
}

/// Loading our file removes a partition that was made with `scontrol`, and ends its jobs.
pub async fn spare_hand_made(batch: &Batch, files: &[File]) -> Result<()> {
    let ours = files
        .iter()
        .find(|it| it.path.as_ref() == Some(&batch.config));
    let Some(ours) = ours.filter(|_| batch.manage == Manage::All) else {
        return Ok(());
    };
    let loaded = file::read(&file::loaded_path(&batch.config))?.unwrap_or_default();
    let loaded = String::from_utf8_lossy(&loaded);
    let mut known = records(&loaded, "partitionname");
    let slurm = Slurm::new(batch);
    if known.is_empty() || slurm.drift(&ours.text)?.is_none() {
        return Ok(());
    }
    known.extend(records(&ours.text, "partitionname"));
    // A controller that does not answer may need just this file to start.
    let used = slurm.run(&PARTITIONS_IN_USE).await.unwrap_or_default();
    let mut used = used.split([',', '\n']).filter(|name| !name.is_empty());
    match used.find(|name| !known.contains_key(name)) {
        Some(name) if !ours.text.to_lowercase().contains("\ninclude ") => bail!(
            "slurm.conf waits, since loading it would end the jobs in the partition {}, which was \
             made by hand; add that to `queues`, or wait for its jobs",
            printable(name, 60)
        ),
        _ => Ok(()),
    }
}
