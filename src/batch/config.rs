//! Slurm's configuration, computed from the inventory and what nodes have reported.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use serde::Serialize;

use super::{file, require_slurm};
use crate::inventory::{Batch, Cluster, Manage, Node, Queue, Role};
use crate::lifecycle::Report;
use crate::render::{Templates, this_host};

/// What a node has reported.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub cpus: Option<u32>,
    /// In bytes.
    pub memory: Option<u64>,
    /// The probes that succeeded.
    pub probed: Vec<String>,
}

impl From<&Report> for Measured {
    fn from(report: &Report) -> Self {
        Self {
            cpus: Some(report.cpus),
            memory: Some(report.memory),
            probed: report.probes.iter().cloned().collect(),
        }
    }
}

/// Whether `node` is handed to the batch system.
pub fn takes(node: &Node) -> bool {
    node.settings.role == Role::Compute && node.is_ours()
}

/// The name and the text of the file we own.
pub fn render(
    cluster: &Cluster,
    templates: &Templates,
    measured: &dyn Fn(&Node) -> Measured,
) -> Result<(String, String)> {
    let batch = cluster.site.batch.as_ref();
    let batch = batch.context("the inventory has no `batch` section")?;
    require_slurm(batch)?;
    let template = match batch.manage {
        Manage::All => "slurm",
        Manage::Nodes | Manage::Observe => "slurm-nodes",
    };
    let text = |measured| templates.render(template, &variables(cluster, batch, measured));
    let unprobed = |node: &Node| Measured {
        probed: Vec::new(),
        ..measured(node)
    };
    let name = batch.config.file_name().unwrap_or_default();
    let sealed = file::seal(&text(measured)?, &text(&unprobed)?);
    Ok((name.to_string_lossy().into_owned(), sealed))
}

#[derive(Serialize)]
struct Variables<'a> {
    cluster: &'a str,
    server: String,
    address: Option<Ipv4Addr>,
    port: u16,
    groups: Vec<Group>,
    queues: Vec<Partition<'a>>,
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
    features: BTreeSet<String>,
}

#[derive(Serialize)]
struct Partition<'a> {
    name: &'a str,
    nodes: String,
    default: bool,
    max_minutes: Option<u64>,
    max_nodes: Option<u32>,
}

fn variables<'a>(
    cluster: &'a Cluster,
    batch: &'a Batch,
    measured: &dyn Fn(&Node) -> Measured,
) -> Variables<'a> {
    let nodes = || cluster.nodes().iter().filter(|node| takes(node));
    let groups = groups(nodes().map(|node| (node, resources(node, measured(node)))));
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
        queues: (batch.queues.iter().map(|queue| partition(queue, &groups))).collect(),
        groups,
        settings: &batch.settings,
        set: batch.settings.iter().filter_map(key).collect(),
        directory: cluster.site.directory.is_some(),
    }
}

fn resources(node: &Node, measured: Measured) -> Resources {
    let settings = &node.settings;
    let memory = settings.least_memory().or(measured.memory.map(steady));
    let probed = measured.probed.into_iter();
    let probed = probed.filter(|feature| settings.probes.contains_key(feature));
    Resources {
        cpus: settings.cpus.or(measured.cpus).unwrap_or(1).max(1),
        memory_mib: (memory.unwrap_or(0) >> 20).max(1),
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

fn partition<'a>(queue: &'a Queue, groups: &[Group]) -> Partition<'a> {
    let suits = |group: &&Group| {
        let mut needs = queue.needs.iter();
        needs.all(|feature| group.resources.features.contains(feature))
    };
    let names: Vec<_> = groups.iter().filter(suits).map(|g| &*g.names).collect();
    Partition {
        name: &queue.name,
        nodes: names.join(","),
        default: queue.default,
        max_minutes: queue.max_walltime.map(|time| time.as_secs().div_ceil(60)),
        max_nodes: queue.max_nodes,
    }
}

#[cfg(test)]
mod tests;
