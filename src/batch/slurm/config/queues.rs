//! What Slurm is told of each queue.

use std::time::Duration;

use serde::Serialize;

use super::groups::{Group, Resources};
use super::memory;
use crate::batch::slurm::hostlist;
use crate::inventory::{Batch, Queue, Reservation};

/// The start of our reservations' names, which tells them from an admin's.
pub const RESERVATION_PREFIX: &str = "provision-";

#[derive(Serialize)]
pub struct Partition<'a> {
    pub name: &'a str,
    nodes: String,
    /// The CPUs of its largest node.
    most_cpus: u32,
    /// What a job gets for each CPU if it asks for no memory.
    default_memory_mib: Option<u64>,
    pub default: bool,
    min_minutes: Option<u64>,
    max_minutes: Option<u64>,
    default_minutes: Option<u64>,
    min_nodes: Option<u32>,
    max_nodes: Option<u32>,
    routes: &'a [String],
    users: &'a [String],
    groups: &'a [String],
    priority: Option<u32>,
    /// Slurm's name for the nodes that are held for it at certain times.
    reservation: Option<String>,
    settings: &'a [String],
}

impl Partition<'_> {
    pub fn needs_script(&self) -> bool {
        let has_lists = !self.routes.is_empty() || !self.users.is_empty();
        has_lists || self.min_minutes.is_some() || self.reservation.is_some()
    }
}

pub fn partition<'a>(queue: &'a Queue, groups: &[Group], batch: &Batch) -> Partition<'a> {
    let policy = &batch.policy;
    let suits = |group: &&Group| {
        let Resources {
            features, owner, ..
        } = &group.resources;
        let owner = owner.map(|position| &policy.reservations[position]);
        queue.may_use(|need| features.contains(need), owner)
    };
    let with_nodes = |group: &Group| match &queue.nodes {
        None => group.names.clone(),
        Some(named) => {
            let names = group.members.iter().map(|node| &*node.name);
            hostlist::fold(names.filter(|name| named.contains(*name)))
        }
    };
    let groups = groups.iter().filter(suits).map(|it| (it, with_nodes(it)));
    let (groups, nodes): (Vec<_>, Vec<_>) = groups.filter(|it| !it.1.is_empty()).unzip();
    let settings = Vec::from_iter(batch.settings.iter().chain(&queue.settings));
    let is_held = |one: &&Reservation| one.period.is_some() && one.queues.contains(&queue.name);
    let reservation = policy.reservations.iter().find(is_held);
    Partition {
        name: &queue.name,
        nodes: nodes.join(","),
        most_cpus: (groups.iter().map(|group| group.resources.cpus).max()).unwrap_or(0),
        default_memory_mib: memory::default_mib(groups, &settings),
        default: queue.default,
        min_minutes: queue.min_walltime.map(minutes),
        max_minutes: queue.max_walltime.map(minutes),
        default_minutes: queue.default_walltime.map(minutes),
        min_nodes: queue.min_nodes,
        max_nodes: queue.max_nodes,
        routes: &queue.routes,
        users: &queue.users,
        groups: &queue.groups,
        priority: queue.priority,
        reservation: reservation.map(|one| format!("{RESERVATION_PREFIX}{}", one.name)),
        settings: &queue.settings,
    }
}

pub fn minutes(time: Duration) -> u64 {
    time.as_secs().div_ceil(60)
}
