//! Lines of `batch.settings` that would work against the other keys of `batch`.

use std::ops::RangeInclusive;

use super::slurm_conf::{Pair, pairs};
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, Manage};

const CONTROLLER: [&str; 5] = [
    "SlurmctldHost",
    "ControlMachine",
    "ControlAddr",
    "BackupController",
    "BackupAddr",
];

/// Checks the lines. One that undoes confinement turns it off, unless `confine` asks for it.
pub fn check(value: &Value, batch: &mut Batch, report: &mut Reporter) {
    let pairs = pairs(value.items("settings"));
    for pair in &pairs {
        check_controller(pair, batch.port, report);
        if let Some((harm, fix)) = unconfines(pair) {
            let fix = format!("{fix}, or write `confine: false`");
            let message = format!("with this `{}`, {harm}", pair.key);
            if batch.confine == Some(true) {
                report.clash(pair.span, value.span_of("confine"), message, fix);
            } else if batch.confine.is_none() && batch.manage == Manage::All {
                batch.confine = Some(false);
                report.warning(pair.span, format!("jobs are not confined: {message}"), fix);
            }
        }
        if batch.topology && pair.is("TopologyPlugin") && !pair.has_plugin("topology", "tree") {
            report.clash(
                pair.span,
                value.span_of("topology"),
                "`topology` writes a file for `topology/tree`, and this is another plugin",
                "remove one of them",
            );
        }
    }
    if let Some(backup) = value.items("server").get(1)
        && batch.manage == Manage::All
        && !pairs.iter().any(|pair| pair.is("StateSaveLocation"))
    {
        report.warning(
            backup.span,
            "a backup controller loses every job unless the controllers share their state folder",
            "add `StateSaveLocation=FOLDER` to `settings`, with a folder that all of them mount",
        );
    }
}

/// Refuses a line that moves the controller, since nodes are sent to `server` and `port` all the
/// same.
fn check_controller(pair: &Pair, port: u16, report: &mut Reporter) {
    if CONTROLLER.iter().any(|key| pair.is(key)) {
        report.refusal(
            pair.span,
            format!("nodes would not learn of this `{}`", pair.key),
            "remove it, and name the controllers in `server` and `address`, the primary first",
        );
    }
    let ports = ports(&pair.value);
    if pair.is("SlurmctldPort") && ports.as_ref().is_none_or(|ports| !ports.contains(&port)) {
        report.refusal(
            pair.span,
            format!("this moves the controller, and nodes would still ask on port {port}"),
            match ports {
                Some(ports) => format!("add `port: {}` to `batch`", ports.start()),
                None => "remove it, and give `batch` a `port`".into(),
            },
        );
    }
}

fn ports(text: &str) -> Option<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|ports| !ports.is_empty())
}

/// What a line does to the confinement of jobs, and the fix.
fn unconfines(pair: &Pair) -> Option<(&'static str, &'static str)> {
    let has = |wanted: fn(&str) -> bool| pair.words().any(|word| wanted(&word));
    if pair.is("TaskPlugin") && !pair.has_plugin("task", "cgroup") {
        Some(("no cgroup would limit a job", "add `task/cgroup` to it"))
    } else if pair.is("ProctrackType") && !pair.has_plugin("proctrack", "cgroup") {
        Some(("a job's processes could outlive it", "remove it"))
    } else if pair.is("SelectTypeParameters") && !has(|word| word.ends_with("_memory")) {
        Some((
            "a job would have no share of the memory",
            "give it one that counts memory, such as `CR_Core_Memory`",
        ))
    } else if pair.is("JobAcctGatherParams") && has(|word| word == "overmemorykill") {
        Some((
            "Slurm would not start where cgroups limit memory too",
            "remove `OverMemoryKill`",
        ))
    } else {
        None
    }
}
