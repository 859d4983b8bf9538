//! The `nodes` of queues and reservations.

use std::cell::Cell;
use std::collections::BTreeSet;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Cluster, Node};

/// The most names that all queues together may hold, at about 60 bytes each.
const MAX_NAMED: usize = 2_000_000;

/// Those of the selected nodes that run jobs. `None` after a mistake.
pub fn select<'a>(
    selection: &Value,
    cluster: &'a Cluster,
    report: &mut Reporter,
) -> Option<Vec<&'a Node>> {
    let (span, needs_states) = (selection.span, Cell::new(false));
    let unknown = |_: &Node| {
        needs_states.set(true);
        None
    };
    let selected = cluster.select(selection.as_text()?, &unknown);
    let mut nodes = selected
        .map_err(|error| report.error(span, format!("{error:#}"), "correct `nodes`"))
        .ok()?;
    nodes.retain(|node| node.runs_jobs());
    if needs_states.get() {
        report.refusal(
            span,
            "the inventory cannot select by `@state:`, which changes as nodes run",
            "select by name, rack, chassis, profile or feature; a node that is not ready gets no jobs anyway",
        );
    } else if nodes.is_empty() {
        let fix = "name compute nodes that have a `system`";
        report.error(span, "none of these nodes runs jobs", fix);
    }
    Some(nodes).filter(|nodes| !nodes.is_empty())
}

/// The `nodes` of each queue, in order.
pub fn of_queues(
    batch: &Value,
    cluster: &Cluster,
    report: &mut Reporter,
) -> Vec<Option<BTreeSet<String>>> {
    let (mut all, mut named) = (Vec::new(), 0);
    for queue in batch.entries("queues") {
        let nodes = (queue.value.get("nodes")).and_then(|it| select(it, cluster, report));
        named += nodes.as_ref().map_or(0, Vec::len);
        if named > MAX_NAMED {
            report.error(
                queue.value.span_of("nodes"),
                format!("together the queues name more nodes than the limit of {MAX_NAMED}"),
                "leave `nodes` out of the largest queues, and give them `needs`",
            );
            break;
        }
        all.push(nodes.map(|nodes| nodes.iter().map(|node| node.name.clone()).collect()));
    }
    all
}
