//! Queues in which a job would wait for ever, or that turn away jobs that they seem to take.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, Cluster, Queue, Reservation};
use crate::nodeset::fold;
use crate::text::counted;

/// Nodes that are alike to a queue. A probe is taken to succeed.
struct Kind<'a> {
    features: BTreeSet<&'a String>,
    owner: Option<&'a Reservation>,
    count: usize,
}

/// The nodes that run jobs, by kind.
#[derive(Default)]
struct Kinds<'a> {
    all: Vec<Kind<'a>>,
    /// Each node's position in `all`.
    by_node: HashMap<&'a str, usize>,
}

impl<'a> Kinds<'a> {
    fn new(batch: &'a Batch, cluster: &'a Cluster) -> Self {
        let (owners, mut positions) = (batch.policy.owners(), HashMap::new());
        let Self {
            mut all,
            mut by_node,
        } = Self::default();
        for node in cluster.nodes().iter().filter(|node| node.runs_jobs()) {
            let (settings, owner) = (&node.settings, owners.get(&*node.name));
            let position = positions.entry((Arc::as_ptr(settings), owner));
            let position = *position.or_insert_with(|| {
                all.push(Kind {
                    features: (settings.features.iter().chain(settings.probes.keys())).collect(),
                    owner: owner.map(|&position| &batch.policy.reservations[position]),
                    count: 0,
                });
                all.len() - 1
            });
            all[position].count += 1;
            by_node.insert(&*node.name, position);
        }
        Self { all, by_node }
    }

    /// How many of the nodes that the queue's `nodes` allow are of a kind that `suits`.
    fn count(&self, queue: &Queue, suits: impl Fn(&Kind) -> bool) -> usize {
        let Some(names) = &queue.nodes else {
            let kinds = self.all.iter().filter(|kind| suits(kind));
            return kinds.map(|kind| kind.count).sum();
        };
        let positions = names.iter().filter_map(|name| self.by_node.get(&**name));
        positions.filter(|&&at| suits(&self.all[at])).count()
    }
}

pub fn check(value: &Value, batch: &Batch, cluster: &Cluster, report: &mut Reporter) {
    let kinds = Kinds::new(batch, cluster);
    for (queue, entry) in batch.queues.iter().zip(value.entries("queues")) {
        match queue.routes.is_empty() {
            true => check_nodes(queue, &entry.value, &kinds, report),
            false => check_routes(queue, &entry.value, &batch.queues, report),
        }
    }
    let declared = value.get("reservations");
    for reservation in &batch.policy.reservations {
        if let Some(declared) = declared.and_then(|all| all.get(&reservation.name)) {
            check_reserved(reservation, declared, &batch.queues, report);
        }
    }
}

/// A reservation gives a queue no node that the queue's `nodes` leave out.
fn check_reserved(kept: &Reservation, value: &Value, queues: &[Queue], report: &mut Reporter) {
    let queues = Vec::from_iter(queues.iter().filter(|it| kept.queues.contains(&it.name)));
    let is_used = |node: &str| (queues.iter()).any(|it| it.nodes.is_none() || it.names(node));
    let nodes = kept.nodes.iter().map(String::as_str);
    let unused = fold(nodes.filter(|node| !is_used(node)));
    if !unused.is_empty() {
        report.warning(
            value.span_of("nodes"),
            format!("the queues of this reservation leave {unused} out of their `nodes`, so it keeps them idle"),
            "add them to the `nodes` of one of its queues, or take them out here",
        );
    }
}

fn check_nodes(queue: &Queue, value: &Value, kinds: &Kinds, report: &mut Reporter) {
    let name = &queue.name;
    let features = || kinds.all.iter().flat_map(|kind| &kind.features);
    for need in value.items("needs") {
        if let Some(feature) = need.as_text()
            && !features().any(|known| known.as_str() == feature)
        {
            let otherwise = "add it to the `features` or `probes` of some compute nodes";
            let fix = report.suggest(feature, features().map(|known| known.as_str()), otherwise);
            let message = format!(
                "no node that runs jobs has the feature `{feature}`, so the queue `{name}` can run nothing"
            );
            return report.warning(need.span, message, fix);
        }
    }
    let count = |heed_owners: bool| -> usize {
        kinds.count(queue, |kind| {
            let owner = kind.owner.filter(|_| heed_owners);
            queue.may_use(|need| kind.features.contains(need), owner)
        })
    };
    match (count(false), count(true)) {
        (0, _) if queue.nodes.is_some() => report.warning(
            value.span_of("needs"),
            format!("none of its `nodes` has all of these features, so the queue `{name}` can run nothing"),
            "need fewer of them, or name other nodes",
        ),
        (0, _) if !queue.needs.is_empty() => report.warning(
            value.span_of("needs"),
            format!("no node has all of these features, so the queue `{name}` can run nothing"),
            "need fewer of them, or give some nodes all",
        ),
        (1.., 0) => report.warning(
            value.span,
            format!("every node that suits the queue `{name}` is reserved for others, so it can run nothing"),
            "add it to the `queues` of a reservation",
        ),
        (_, usable) if queue.min_nodes.is_some_and(|least| least as usize > usable) => {
            let nodes = counted(usable, "node");
            report.warning(
                value.span_of("min_nodes"),
                format!("the queue `{name}` has only {nodes}, so it can run nothing"),
                "lower `min_nodes`",
            );
        }
        _ => {}
    }
}

fn check_routes(route: &Queue, value: &Value, queues: &[Queue], report: &mut Reporter) {
    let targets = queues.iter().filter(|q| route.routes.contains(&q.name));
    let range = |queue: &Queue| {
        let longest = queue.max_walltime.unwrap_or(Duration::MAX);
        (queue.min_walltime.unwrap_or_default(), longest)
    };
    let mut ranges = Vec::from_iter(targets.map(range));
    if ranges.len() < BTreeSet::from_iter(&route.routes).len() {
        return;
    }
    // Without a limit of its own, it ends where its last queue does.
    let end = route.max_walltime.or(route.default_walltime);
    ranges.extend(end.map(|end| (end, end)));
    ranges.sort();
    let (mut reach, longest) = range(route);
    for (from, to) in ranges {
        let from = from.min(longest);
        if from > reach.saturating_add(Duration::from_secs(1)) {
            let [low, high] =
                [reach, from].map(|at| SignedDuration::from_secs(at.as_secs() as i64));
            report.warning(
                value.span_of("routes"),
                format!(
                    "the queue `{}` has no route for a job of between {low:#} and {high:#}",
                    route.name
                ),
                "make the `min_walltime` of each queue the `max_walltime` of the one before",
            );
        }
        reach = reach.max(to);
    }
}
