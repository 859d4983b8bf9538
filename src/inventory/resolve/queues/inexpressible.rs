//! What the site's scheduler cannot express is refused by name, and never dropped.

use std::collections::HashMap;

use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Batch, BatchKind, Cluster, Days, MINUTES_A_DAY, Manage, OTHER_USERS};

const LONGEST_KILL_WAIT: u64 = 65_533;
const LONGEST_TORQUE_QUEUE: usize = 15;

pub fn check(value: &Value, batch: &Batch, cluster: &Cluster, report: &mut Report) {
    match batch.kind {
        BatchKind::Slurm => slurm(value, batch, report),
        BatchKind::Torque => {
            torque(value, report);
            if batch.manage == Manage::All {
                torque_routes(value, batch, report);
            }
            match batch.policy.pbs_sched {
                true => pbs_sched(value, cluster, report),
                false => super::maui::check(value, batch, cluster, report),
            }
        }
    }
}

fn slurm(value: &Value, batch: &Batch, report: &mut Report) {
    for queue in value.entries("queues") {
        if queue.key.eq_ignore_ascii_case("default") {
            let fix = "rename the queue, and give it `default: true`";
            report.error(queue.span, "Slurm reserves the name `default`", fix);
        }
    }
    if value.parsed::<u64>("kill_delay") > Some(LONGEST_KILL_WAIT) {
        let message = format!("Slurm's `kill_delay` is {LONGEST_KILL_WAIT} s at most");
        report.error(value.span_of("kill_delay"), message, "shorten it");
    }
    let fairshare = value.get("fairshare");
    for share in fairshare.iter().flat_map(|it| it.entries("shares")) {
        if ["root", OTHER_USERS].contains(&&*share.key.to_lowercase()) {
            let message = format!("Slurm's account `{}` cannot be a group's", share.key);
            let fix = "remove it; users of no listed group share what is left";
            report.error(share.span, message, fix);
        }
    }
    let mut held = HashMap::new();
    for reservation in (batch.policy.reservations.iter()).filter(|one| one.period.is_some()) {
        let declared = value.get("reservations");
        let Some(declared) = declared.and_then(|all| all.get(&reservation.name)) else {
            continue;
        };
        if (reservation.period).is_some_and(|it| it.days != Days::All && it.end > MINUTES_A_DAY) {
            report.refusal(
                declared.span_of("hours"),
                "with `hours` that pass midnight, Slurm would reserve other days than these",
                "end them at 24:00, or remove `days`",
            );
        }
        for queue in declared.items("queues") {
            if let Some(name) = queue.as_text()
                && let Some(first) = held.insert(name, queue.span)
            {
                report.clash(
                    queue.span,
                    first,
                    format!("on Slurm the queue `{name}` can have only one reservation with `days` or `hours`"),
                    "join them, or give each a queue of its own",
                );
            }
        }
    }
}

fn torque(value: &Value, report: &mut Report) {
    for queue in value.entries("queues") {
        let starts_well = queue.key.starts_with(|c: char| c.is_ascii_alphabetic());
        let well_named = starts_well && !queue.key.contains('.');
        if !queue.value.is_invalid() && (!well_named || queue.key.len() > LONGEST_TORQUE_QUEUE) {
            report.error(
                queue.span,
                format!("Torque cannot have a queue named `{}`", queue.key),
                format!("use up to {LONGEST_TORQUE_QUEUE} letters, digits, `_` and `-`, starting with a letter"),
            );
        }
    }
}

/// Torque takes back the time that a routing queue gave, as the job moves on.
fn torque_routes(value: &Value, batch: &Batch, report: &mut Report) {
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

fn pbs_sched(value: &Value, cluster: &Cluster, report: &mut Report) {
    let (scheduler, fix) = (value.span_of("scheduler"), "use `scheduler: maui`");
    for queue in value.entries("queues") {
        if !queue.value.items("needs").is_empty() {
            let message = format!(
                "pbs_sched ignores `needs`, so jobs of the queue `{}` would start on any node",
                queue.key
            );
            report.clash(queue.value.span_of("needs"), scheduler, message, fix);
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
