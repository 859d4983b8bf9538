//! Queues, reservations and fairshare.

mod dead;
mod maui;
mod selection;
mod slurm;
mod torque;

use std::collections::HashMap;
use std::time::Duration;

use super::values::duration;
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{
    BatchKind, Cluster, Days, Fairshare, MINUTES_A_DAY, Period, Policy, Queue, Reservation,
};

/// The most queues or reservations, since each is compared with every kind of node.
const MAX_QUEUES: usize = 1000;
const USUAL_HALF_LIFE: Duration = Duration::from_secs(7 * 86_400);

/// The first `MAX_QUEUES` entries of `queues` or `reservations`.
fn limited<'a>(batch: &'a Value, key: &str, report: &mut Reporter) -> &'a [Entry] {
    let entries = batch.entries(key);
    if let Some(excess) = entries.get(MAX_QUEUES) {
        let message = format!("there are more than {MAX_QUEUES} `{key}`");
        report.error(excess.span, message, "remove some");
    }
    &entries[..entries.len().min(MAX_QUEUES)]
}

pub fn resolve(batch: &Value, report: &mut Reporter) -> Vec<Queue> {
    let entries = limited(batch, "queues", report);
    let is_default = |entry: &&Entry| entry.value.parsed("default") == Some(true);
    let mut defaults = (entries.iter().filter(is_default)).map(|e| e.value.span_of("default"));
    if let Some(first) = defaults.next() {
        for span in defaults {
            let fix = "keep `default: true` on one";
            report.clash(span, first, "two queues are the default", fix);
        }
    }
    for entry in entries {
        check_bounds(&entry.value, report);
        check_targets(&entry.value, "routes", entries, report);
        for key in ["nodes", "needs", "priority"] {
            if !entry.value.items("routes").is_empty() && entry.value.get(key).is_some() {
                report.error(
                    entry.value.span_of(key),
                    format!("a routing queue runs no jobs, so it cannot have `{key}`"),
                    "move it to the queues that it routes to",
                );
            }
        }
        for setting in entry.value.items("settings") {
            if setting.as_text().is_some_and(|text| !text.contains('=')) {
                let fix = "write NAME=VALUE, as the scheduler spells it";
                report.error(setting.span, "this setting has no value", fix);
            }
        }
    }
    let mut queues = Vec::from_iter(entries.iter().map(queue));
    for position in 0..queues.len() {
        queues[position].default_walltime = routing_default(&queues[position], &queues);
    }
    queues
}

/// A queue's default walltime. A job gets it from the queue that it is routed to, unless that
/// could be more than the routing queue allows.
fn routing_default(queue: &Queue, all: &[Queue]) -> Option<Duration> {
    let gives_more = |longest: &Duration| {
        let mut targets = all.iter().filter(|it| queue.routes.contains(&it.name));
        targets.any(|it| it.time_given().is_none_or(|given| given > *longest))
    };
    (queue.default_walltime).or(queue.max_walltime.filter(gives_more))
}

fn queue(entry: &Entry) -> Queue {
    let value = &entry.value;
    Queue {
        name: entry.key.to_string(),
        default: value.parsed("default").unwrap_or(false),
        nodes: None,
        needs: value.list("needs"),
        min_walltime: duration(value, "min_walltime"),
        max_walltime: duration(value, "max_walltime"),
        default_walltime: duration(value, "default_walltime"),
        min_nodes: value.parsed("min_nodes"),
        max_nodes: value.parsed("max_nodes"),
        routes: value.list("routes"),
        users: value.list("users"),
        groups: value.list("groups"),
        priority: value.parsed("priority"),
        settings: value.list("settings"),
    }
}

fn check_bounds(queue: &Value, report: &mut Reporter) {
    for (low, high) in [
        ("min_nodes", "max_nodes"),
        ("min_walltime", "max_walltime"),
        ("min_walltime", "default_walltime"),
        ("default_walltime", "max_walltime"),
    ] {
        if let (Some(least), Some(most)) = (queue.parsed::<u64>(low), queue.parsed::<u64>(high))
            && least > most
        {
            let (at, other) = (queue.span_of(low), queue.span_of(high));
            let message = format!("`{low}` is more than `{high}`");
            report.clash(at, other, message, "correct one of them");
        }
    }
}

/// Checks that the list at `key` names queues that run jobs.
fn check_targets(owner: &Value, key: &str, queues: &[Entry], report: &mut Reporter) {
    for item in owner.items(key) {
        let Some(name) = item.as_text() else { continue };
        match queues.iter().find(|queue| &*queue.key == name) {
            None => {
                let known = queues.iter().map(|queue| &*queue.key);
                let fix = report.suggest(name, known, "declare it under `queues`");
                report.error(item.span, format!("there is no queue `{name}`"), fix);
            }
            Some(queue) if !queue.value.items("routes").is_empty() => report.error(
                item.span,
                format!("`{name}` is a routing queue, and runs no jobs"),
                "name the queues that it routes to",
            ),
            Some(_) => {}
        }
    }
}

/// The rules across queues, without the reservations, which wait for the nodes.
pub fn policy(batch: &Value, report: &mut Reporter) -> Policy {
    let on = |value: &&Value| value.as_text() != Some("false");
    Policy {
        pbs_sched: batch.text("scheduler") == Some("pbs_sched"),
        fairshare: (batch.get("fairshare").filter(on)).map(|value| fairshare(value, report)),
        reservations: Vec::new(),
        kill_delay: duration(batch, "kill_delay"),
        login_needs_job: batch.text("login") == Some("own-job"),
    }
}

fn fairshare(value: &Value, report: &mut Reporter) -> Fairshare {
    let share = |entry: &Entry| Some((entry.key.to_string(), entry.value.parse::<u32>()?));
    let shares = Vec::from_iter(value.entries("shares").iter().filter_map(share));
    let total: u32 = shares.iter().map(|share| share.1).sum();
    if total > 100 {
        report.error(
            value.span_of("shares"),
            format!("these shares add up to {total}%"),
            "they are percentages of the cluster; keep their sum to 100 at most",
        );
    }
    Fairshare {
        half_life: duration(value, "half_life").unwrap_or(USUAL_HALF_LIFE),
        shares,
    }
}

/// Adds the reservations and the nodes of queues, and makes the checks that need the nodes. After another mistake some
/// nodes may be missing, so the checks that this would mislead are left out.
pub fn complete(root: &Value, cluster: &mut Cluster, report: &mut Reporter) {
    let Some(value) = root.get("batch") else {
        return;
    };
    let whole = !report.has_errors();
    let reservations = reservations(value, cluster, report);
    let nodes = whole.then(|| selection::of_queues(value, cluster, report));
    if let Some(batch) = &mut cluster.site.batch {
        batch.policy.reservations = reservations;
        for (queue, nodes) in batch.queues.iter_mut().zip(nodes.unwrap_or_default()) {
            queue.nodes = nodes;
        }
    }
    if let Some(batch) = &cluster.site.batch {
        if !report.has_errors() {
            dead::check(value, batch, cluster, report);
        }
        // What the site's scheduler cannot express is refused by name, and never dropped.
        match batch.kind {
            BatchKind::Slurm => slurm::check(value, batch, report),
            BatchKind::Torque => torque::check(value, batch, cluster, report),
        }
    }
}

fn reservations(batch: &Value, cluster: &Cluster, report: &mut Reporter) -> Vec<Reservation> {
    let whole = !report.has_errors();
    let mut taken = HashMap::new();
    let mut reservations = Vec::new();
    for entry in limited(batch, "reservations", report) {
        let (value, span) = (&entry.value, entry.value.span_of("nodes"));
        check_targets(value, "queues", batch.entries("queues"), report);
        if value.items("queues").is_empty() && !value.get("queues").is_none_or(Value::is_invalid) {
            let (at, fix) = (value.span_of("queues"), "name a queue");
            report.error(at, "no queue could use these nodes", fix);
        }
        let select = |nodes| selection::select(nodes, cluster, report);
        let Some(nodes) = value.get("nodes").filter(|_| whole).and_then(select) else {
            continue;
        };
        for node in &nodes {
            if let Some(first) = taken.insert(&node.name, span) {
                let message = format!("{} is in two reservations", node.name);
                let fix = "take it out of one, as in \"n[1-9]!n5\"";
                report.clash(span, first, message, fix);
            }
        }
        reservations.push(Reservation {
            name: entry.key.to_string(),
            nodes: nodes.iter().map(|node| node.name.clone()).collect(),
            queues: value.list("queues"),
            period: period(value),
        });
    }
    reservations
}

fn period(reservation: &Value) -> Option<Period> {
    let days = match reservation.text("days") {
        Some("weekdays") => Days::Weekdays,
        Some(_) => Days::Weekends,
        None => Days::All,
    };
    let hours = reservation.text("hours").and_then(|text| {
        let (start, end) = text.split_once('-')?;
        Some((start.parse().ok()?, end.parse().ok()?))
    });
    let (start, end) = hours.unwrap_or((0, MINUTES_A_DAY));
    (days != Days::All || end - start < MINUTES_A_DAY).then_some(Period { days, start, end })
}
