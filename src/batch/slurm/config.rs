//! Slurm's files.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::batch::{BatchFile, Measured, file, is_scheduled};
use crate::inventory::{Batch, Cluster, Manage, Node, Policy, Queue, Reservation};
use crate::render::{Templates, this_host};

/// The files that slurm.conf may need in its folder.
pub const BESIDE_SLURM_CONF: [&str; 2] = ["job_submit.lua", "gres.conf"];
/// The start of our reservations' names, which tells them from an admin's.
pub const RESERVATION_PREFIX: &str = "provision-";

/// The main file, and then those beside it.
pub fn render(
    cluster: &Cluster,
    batch: &Batch,
    templates: &Templates,
    measured: &dyn Fn(&Node) -> Measured,
) -> Result<Vec<BatchFile>> {
    let texts = |measured| texts(batch, templates, &variables(cluster, batch, measured));
    let unprobed = |node: &Node| Measured {
        probed: Vec::new(),
        ..measured(node)
    };
    let ((text, mut files), (layout, _)) = (texts(measured)?, texts(&unprobed)?);
    files.insert(
        0,
        BatchFile::at(batch.config.clone(), file::seal(&text, &layout)),
    );
    Ok(files)
}

/// The main file's text, and the files beside it.
fn texts(
    batch: &Batch,
    templates: &Templates,
    values: &Variables,
) -> Result<(String, Vec<BatchFile>)> {
    if batch.manage != Manage::All {
        return Ok((templates.render("slurm-nodes", values)?, Vec::new()));
    }
    let (mut text, mut files) = (templates.render("slurm", values)?, Vec::new());
    let [script, gres] = BESIDE_SLURM_CONF.map(|name| batch.config.with_file_name(name));
    if values.filters_jobs {
        let text = templates.render("slurm-submit", values)?;
        files.push(BatchFile::at(script, file::seal_lua(&text)));
    }
    if values.has_gpus {
        let text = templates.render("slurm-gres", values)?;
        files.push(BatchFile::at(gres, file::seal(&text, &text)));
    }
    // So that a change to one of them is loaded like any other.
    for beside in &files {
        let digest = file::digest(beside.text.as_bytes());
        text += &format!("\n# {} {digest}\n", beside.name);
    }
    Ok((text, files))
}

#[derive(Serialize)]
struct Variables<'a> {
    cluster: &'a str,
    server: String,
    address: Option<Ipv4Addr>,
    port: u16,
    groups: Vec<Group>,
    queues: Vec<Partition<'a>>,
    default_queue: Option<&'a str>,
    /// Some rule needs job_submit.lua.
    filters_jobs: bool,
    reservation_prefix: &'static str,
    has_gpus: bool,
    half_life_minutes: Option<u64>,
    kill_delay: Option<u64>,
    login_needs_job: bool,
    settings: &'a [String],
    /// The keys of `settings`, in lower case.
    set: Vec<String>,
    /// Whether nodes get their users from the head's LDAP service.
    directory: bool,
}

/// Equal nodes whose names and addresses count up together, so that Slurm pairs them rightly.
#[derive(Serialize)]
struct Group {
    names: String,
    addresses: String,
    #[serde(flatten)]
    resources: Resources,
}

#[derive(PartialEq, Serialize)]
struct Resources {
    cpus: u32,
    memory_mib: u64,
    gpus: Option<u32>,
    features: BTreeSet<String>,
    /// The position of the reservation that always holds them.
    #[serde(skip)]
    owner: Option<usize>,
}

fn variables<'a>(
    cluster: &'a Cluster,
    batch: &'a Batch,
    measured: &dyn Fn(&Node) -> Measured,
) -> Variables<'a> {
    let nodes = || cluster.nodes().iter().filter(|node| is_scheduled(node));
    let (policy, owners) = (&batch.policy, batch.policy.owners());
    let groups = groups(nodes().map(|node| {
        let owner = owners.get(&*node.name).copied();
        (node, resources(node, measured(node), owner))
    }));
    let queues = batch.queues.iter();
    let queues = Vec::from_iter(queues.map(|queue| partition(queue, &groups, policy)));
    // With several, each node finds the controller by the name in its own hosts file.
    let heads = nodes().filter_map(|node| cluster.network_of(node.address)?.head);
    let heads: BTreeSet<_> = heads.collect();
    let head = heads.first().copied().filter(|_| heads.len() == 1);
    let key = |line: &String| Some(line.split_once('=')?.0.trim().to_lowercase());
    Variables {
        cluster: &cluster.site.name,
        server: batch.server.clone().unwrap_or_else(this_host),
        address: batch.address.or(head),
        port: batch.port,
        default_queue: queues.iter().find(|it| it.default).map(|it| it.name),
        filters_jobs: queues.iter().any(Partition::needs_script),
        reservation_prefix: RESERVATION_PREFIX,
        has_gpus: groups.iter().any(|group| group.resources.gpus.is_some()),
        half_life_minutes: policy.fairshare.as_ref().map(|it| minutes(it.half_life)),
        kill_delay: policy.kill_delay.map(|delay| delay.as_secs()),
        login_needs_job: policy.login_needs_job,
        queues,
        groups,
        settings: &batch.settings,
        set: batch.settings.iter().filter_map(key).collect(),
        directory: cluster.site.directory.is_some(),
    }
}

fn resources(node: &Node, measured: Measured, owner: Option<usize>) -> Resources {
    let settings = &node.settings;
    let memory = settings.least_memory().or(measured.memory.map(steady));
    let probed = measured.probed.into_iter();
    let probed = probed.filter(|feature| settings.probes.contains_key(feature));
    Resources {
        cpus: settings.cpus.or(measured.cpus).unwrap_or(1).max(1),
        memory_mib: (memory.unwrap_or(0) >> 20).max(1),
        gpus: settings.gpus.as_ref().map(|gpus| gpus.count),
        owner,
        features: settings.features.iter().cloned().chain(probed).collect(),
    }
}

/// A little under `reported`, cut to five binary digits, so that a new kernel or firmware neither
/// makes the node fall short nor, as a rule, changes the file.
fn steady(reported: u64) -> u64 {
    let bytes = reported - reported / 50;
    let dropped = bytes.max(1).ilog2().saturating_sub(4);
    bytes >> dropped << dropped
}

fn groups<'a>(nodes: impl Iterator<Item = (&'a Node, Resources)>) -> Vec<Group> {
    let mut runs: Vec<(&Node, &Node, Resources)> = Vec::new();
    for (node, resources) in nodes {
        match runs.last_mut() {
            Some((_, last, same)) if *same == resources && follows(last, node) => *last = node,
            _ => runs.push((node, node, resources)),
        }
    }
    let group = |(first, last, resources): (&Node, &Node, _)| Group {
        names: range(&first.name, &last.name),
        addresses: range(&first.address.to_string(), &last.address.to_string()),
        resources,
    };
    runs.into_iter().map(group).collect()
}

fn follows(last: &Node, node: &Node) -> bool {
    successor(&last.name).as_ref() == Some(&node.name)
        && successor(&last.address.to_string()) == Some(node.address.to_string())
}

fn successor(text: &str) -> Option<String> {
    let (stem, digits) = split_number(text);
    let next = digits.parse::<u32>().ok()?.checked_add(1)?;
    Some(format!("{stem}{next:0width$}", width = digits.len()))
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

fn range(first: &str, last: &str) -> String {
    match (split_number(first), split_number(last)) {
        _ if first == last => first.to_owned(),
        ((stem, from), (_, to)) => format!("{stem}[{from}-{to}]"),
    }
}

#[derive(Serialize)]
struct Partition<'a> {
    name: &'a str,
    nodes: String,
    /// The CPUs of its largest node.
    most_cpus: u32,
    default: bool,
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
    fn needs_script(&self) -> bool {
        let has_lists = !self.routes.is_empty() || !self.users.is_empty();
        has_lists || self.min_minutes.is_some() || self.reservation.is_some()
    }
}

fn partition<'a>(queue: &'a Queue, groups: &[Group], policy: &Policy) -> Partition<'a> {
    let suits = |group: &&Group| {
        let Resources {
            features, owner, ..
        } = &group.resources;
        let owner = owner.map(|position| &policy.reservations[position]);
        queue.may_use(|need| features.contains(need), owner)
    };
    let groups = Vec::from_iter(groups.iter().filter(suits));
    let is_held = |one: &&Reservation| one.period.is_some() && one.queues.contains(&queue.name);
    let reservation = policy.reservations.iter().find(is_held);
    Partition {
        name: &queue.name,
        nodes: Vec::from_iter(groups.iter().map(|group| &*group.names)).join(","),
        most_cpus: (groups.iter().map(|group| group.resources.cpus).max()).unwrap_or(0),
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

fn minutes(time: Duration) -> u64 {
    time.as_secs().div_ceil(60)
}

#[cfg(test)]
mod tests;
