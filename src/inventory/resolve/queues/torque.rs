//! What Torque cannot express, by itself or with `pbs_sched`.

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, Cluster, Manage};

const LONGEST_QUEUE: usize = 15;

pub fn check(value: &Value, batch: &Batch, cluster: &Cluster, report: &mut Reporter) {
    check_names(value, report);
    check_needed_nodes(value, report);
    if batch.manage == Manage::All {
        check_routes(value, batch, report);
    }
    match batch.policy.pbs_sched {
        true => check_pbs_sched(value, cluster, report),
        false => super::maui::check(value, batch, cluster, report),
    }
}

fn check_names(value: &Value, report: &mut Reporter) {
    for queue in value.entries("queues") {
        let starts_well = queue.key.starts_with(|c: char| c.is_ascii_alphabetic());
        let well_named = starts_well && !queue.key.contains('.');
        if !queue.value.is_invalid() && (!well_named || queue.key.len() > LONGEST_QUEUE) {
            report.error(
                queue.span,
                format!("Torque cannot have a queue named `{}`", queue.key),
                format!(
                    "use up to {LONGEST_QUEUE} letters, digits, `_` and `-`, starting with a letter"
                ),
            );
        }
    }
}

/// Refuses a setting of the attribute that holds a queue to its `nodes`.
fn check_needed_nodes(value: &Value, report: &mut Reporter) {
    let replaces = |line: &&Value| {
        let line = line.as_text().unwrap_or_default().trim_start();
        line.starts_with("resources_default.neednodes")
    };
    for queue in value.entries("queues") {
        let setting = queue.value.items("settings").iter().find(replaces);
        if let Some((setting, nodes)) = setting.zip(queue.value.get("nodes")) {
            let message = "this setting would replace the queue's `nodes`";
            report.clash(
                setting.span,
                nodes.span,
                message,
                "use `needs` in its place",
            );
        }
    }
}

/// Refuses a routing queue's default time, which Torque takes back as the job moves on.
fn check_routes(value: &Value, batch: &Batch, report: &mut Reporter) {
    for (queue, entry) in batch.queues.iter().zip(value.entries("queues")) {
        if queue.routes.is_empty() || queue.default_walltime.is_none() {
            continue;
        }
        match entry.value.get("default_walltime") {
            Some(given) => report.refusal(
                given.span,
                "Torque ignores the `default_walltime` of a routing queue",
                "move it to the queues that it routes to",
            ),
            None => report.refusal(
                entry.value.span_of("max_walltime"),
                "Torque would give a job that asks for no time more than this",
                "give each queue that it routes to a `default_walltime` within it",
            ),
        }
    }
}

fn check_pbs_sched(value: &Value, cluster: &Cluster, report: &mut Reporter) {
    let (scheduler, fix) = (value.span_of("scheduler"), "use `scheduler: maui`");
    for queue in value.entries("queues") {
        let has_needs = !queue.value.items("needs").is_empty();
        let has_nodes = queue.value.get("nodes").is_some();
        for (key, _) in [("needs", has_needs), ("nodes", has_nodes)]
            .iter()
            .filter(|it| it.1)
        {
            let message = format!(
                "pbs_sched ignores `{key}`, so jobs of the queue `{}` would start on any node",
                queue.key
            );
            report.clash(queue.value.span_of(key), scheduler, message, fix);
        }
    }
    for key in ["fairshare", "reservations"] {
        if let Some(asked) = value.get(key).filter(|it| it.as_text() != Some("false")) {
            let message = format!("pbs_sched cannot be given `{key}`");
            report.clash(asked.span, scheduler, message, fix);
        }
    }
    let mut nodes = cluster.nodes().iter().filter(|node| node.runs_jobs());
    if let Some(node) = nodes.find(|node| node.settings.gpus.is_some()) {
        let message = format!("pbs_sched does not count `gpus`, which {} has", node.name);
        report.error(
            scheduler,
            message,
            "remove `gpus`, and give such nodes a feature",
        );
    }
    for line in value.items("settings") {
        if line
            .as_text()
            .is_some_and(|it| !it.starts_with("set server "))
        {
            let message = "this line would go to maui.cfg, and there is no Maui";
            let fix = "start a line for qmgr with `set server`";
            report.clash(line.span, scheduler, message, fix);
        }
    }
}
