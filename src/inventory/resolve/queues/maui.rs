//! What Maui cannot do. Past most of its limits it says nothing, and starts jobs on the wrong nodes.

use std::collections::BTreeSet;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, Cluster, MINUTES_A_DAY, Manage};

/// The most queues: `MAX_MCLASS` is 16, and Maui takes three for itself.
const QUEUES: usize = 13;
/// The most features: of `MAX_MATTR`, 128, Maui takes one, and we one for nodes that have no other.
const FEATURES: usize = 126;
const NODES: usize = 5120;
/// The length of a feature's name. Maui cuts a longer one, and then never finds it again.
const LONGEST_FEATURE: usize = 31;
const RESERVATIONS: usize = 128;
/// The most with a period. Each takes 14 of Maui's 1,024, of which every running job needs one too.
const TIMED_RESERVATIONS: usize = 36;

pub fn check(value: &Value, batch: &Batch, cluster: &Cluster, report: &mut Reporter) {
    let queues = value.entries("queues").iter();
    for need in queues.flat_map(|queue| queue.value.items("needs")) {
        if need.parse::<u64>().is_some() {
            let message = "Maui takes a feature of digits alone for a number of nodes";
            report.error(need.span, message, "start its name with a letter");
        }
    }
    check_reservations(value, batch, report);
    check_nodes(value, batch, cluster, report);
    if batch.manage == Manage::All {
        check_queues(value, batch, report);
    }
}

/// One of Maui's limits: as shipped, or the site's figure if it has built Maui with more room.
fn limit(batch: &Value, key: &str, as_shipped: usize) -> usize {
    let limits = batch.get("maui_limits");
    limits.and_then(|it| it.parsed(key)).unwrap_or(as_shipped)
}

fn check_reservations(value: &Value, batch: &Batch, report: &mut Reporter) {
    let (all, declared) = (&batch.policy.reservations, value.get("reservations"));
    for reservation in all {
        let Some(declared) = declared.and_then(|it| it.get(&reservation.name)) else {
            continue;
        };
        if reservation.period.is_some_and(|it| it.end > MINUTES_A_DAY) {
            let message = "Maui's `hours` cannot pass midnight";
            report.error(declared.span_of("hours"), message, "end them at 24:00");
        }
        if let excess @ 1.. = reservation.property().len().saturating_sub(LONGEST_FEATURE) {
            let message = format!("the name `{}` is too long for Maui", reservation.name);
            let fix = format!("use up to {} characters", reservation.name.len() - excess);
            report.refusal(declared.span, message, fix);
        }
    }
    let timed = all.iter().filter(|it| it.period.is_some());
    if all.len() > RESERVATIONS || timed.count() > TIMED_RESERVATIONS {
        report.refusal(
            value.span_of("reservations"),
            format!("Maui has room for {RESERVATIONS} reservations, {TIMED_RESERVATIONS} of them with `days` or `hours`"),
            "join some",
        );
    }
}

fn check_nodes(value: &Value, batch: &Batch, cluster: &Cluster, report: &mut Reporter) {
    let at = value.span_of("type");
    let nodes = || cluster.nodes().iter().filter(|node| node.runs_jobs());
    if let Some(node) = nodes().find(|node| node.settings.gpus.is_some()) {
        report.refusal(
            at,
            format!("Maui cannot give jobs the `gpus` of {}", node.name),
            "remove `gpus`; give such nodes a feature, and a queue that `needs` it",
        );
    }
    if batch.manage == Manage::Observe {
        return;
    }
    let features = BTreeSet::from_iter(nodes().flat_map(|node| {
        let settings = &node.settings;
        settings.features.iter().chain(settings.probes.keys())
    }));
    if let Some(long) = features.iter().find(|name| name.len() > LONGEST_FEATURE) {
        let message = format!("the feature `{long}` is too long for Maui");
        let fix = format!("use up to {LONGEST_FEATURE} characters");
        report.refusal(at, message, fix);
    }
    let no_room = |key: &str, as_shipped: usize, count: usize| {
        let limit = limit(value, key, as_shipped);
        (count > limit).then(|| format!("Maui has room for {limit} {key}, and there are {count}"))
    };
    let fix = "use fewer, or build Maui with more room and say so in `batch.maui_limits`";
    // Each reservation is one too, and each queue that has `nodes`.
    let mut count = features.len() + batch.policy.reservations.len();
    for (queue, entry) in batch.queues.iter().zip(value.entries("queues")) {
        let Some(property) = queue.property() else {
            continue;
        };
        count += 1;
        if features.contains(&property) {
            let message = format!("in Torque these nodes are `{property}`, which is a feature too");
            let fix = "rename the feature or the queue";
            report.error(entry.value.span_of("nodes"), message, fix);
        }
    }
    if let Some(message) = no_room("features", FEATURES, count) {
        report.refusal(at, message, fix);
    }
    // The others only stay idle.
    if let Some(message) = no_room("nodes", NODES, nodes().count()) {
        report.warning(at, message, fix);
    }
}

/// Refuses what Maui would ignore of the queues past its limit. The first ones get the room.
fn check_queues(value: &Value, batch: &Batch, report: &mut Reporter) {
    let limit = limit(value, "queues", QUEUES);
    let queues = batch.queues.iter().zip(value.entries("queues"));
    for (queue, entry) in (queues.filter(|(queue, _)| queue.routes.is_empty())).skip(limit) {
        let mut reservations = batch.policy.reservations.iter();
        let lost = if !queue.needs.is_empty() {
            "`needs`"
        } else if queue.nodes.is_some() {
            "`nodes`"
        } else if queue.priority.is_some_and(|priority| priority > 0) {
            "`priority`"
        } else if reservations.any(|it| it.queues.contains(&queue.name)) {
            "reservation"
        } else if !queue.settings.is_empty() {
            "`settings`"
        } else {
            continue;
        };
        report.refusal(
            entry.span,
            format!(
                "Maui has room for {limit} queues that run jobs, so it would ignore the {lost} of `{}`",
                queue.name
            ),
            format!("move it among the first {limit}, or build Maui with more room and say so in `batch.maui_limits`"),
        );
    }
}
