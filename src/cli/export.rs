//! `provision export`

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::Paths;
use super::select::select_without_daemon;
use crate::inventory::{self, Cluster, Node};
use crate::nodeset::fold;
use crate::trust::{HostKeys, KnownHosts};

/// The kinds of group whose names also stand alone, as in `@r1c2`.
const BARE_KINDS: [&str; 3] = ["chassis", "profile", "feature"];

#[derive(Args)]
pub struct Export {
    format: Format,
    /// Which nodes, such as n[01-16] or @rack:1; all by default
    nodes: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Groups for clush and nodeset: a file for /etc/clustershell/groups.d
    Clustershell,
    /// An inventory, in the INI format
    Ansible,
    /// Lines for /etc/hosts
    Hosts,
    /// /etc/genders, for pdsh and nodeattr
    Genders,
    /// Lines for known_hosts, by which ssh recognises the nodes
    KnownHosts,
}

impl Export {
    pub fn run(self, paths: &Paths) -> Result<ExitCode> {
        let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
        let nodes = match &self.nodes {
            Some(expression) => select_without_daemon(&cluster, paths, expression)?,
            None => cluster.nodes().iter().collect(),
        };
        let lines = match self.format {
            Format::Clustershell => clustershell(&nodes),
            Format::Ansible => ansible(&nodes)?,
            Format::Hosts => hosts(&cluster, &nodes),
            Format::Genders => genders(&nodes),
            Format::KnownHosts => known_hosts(paths, &cluster, &nodes)?,
        };
        let (name, text) = (&cluster.site.name, lines.join("\n"));
        let heading = format!("# The cluster {name}, from `provision export`.");
        writeln!(std::io::stdout(), "{heading}\n{text}")?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The kinds and names of a node's groups, as NODES has them.
fn groups_of(node: &Node) -> BTreeSet<(&'static str, String)> {
    let kinds = ["rack"].into_iter().chain(BARE_KINDS);
    let named = |kind| node.groups(kind).into_iter().map(move |name| (kind, name));
    kinds.flat_map(named).collect()
}

fn members<'a>(nodes: &[&'a Node]) -> BTreeMap<(&'static str, String), Vec<&'a str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        for group in groups_of(node) {
            groups.entry(group).or_default().push(&*node.name);
        }
    }
    groups
}

/// ClusterShell's groups: a source for each kind, and `provision` for `all` and the bare names.
fn clustershell(nodes: &[&Node]) -> Vec<String> {
    let mut sources = BTreeMap::<_, BTreeMap<_, _>>::new();
    let mut bare = BTreeMap::new();
    for ((kind, name), members) in members(nodes) {
        let folded = fold(members);
        if BARE_KINDS.contains(&kind) {
            let unless_taken = (!bare.contains_key(&name)).then(|| folded.clone());
            bare.insert(name.clone(), unless_taken);
        }
        sources.entry(kind).or_default().insert(name, folded);
    }
    let all = fold(nodes.iter().map(|node| &*node.name));
    bare.insert("all".to_owned(), Some(all));
    let unambiguous = bare
        .into_iter()
        .filter_map(|(name, set)| Some((name, set?)));
    sources.insert("provision", unambiguous.collect());

    let mut lines = Vec::new();
    for (source, groups) in sources {
        lines.push(format!("{source}:"));
        lines.extend(
            (groups.iter()).map(|(name, set)| format!("  {}: {}", json!(name), json!(set))),
        );
    }
    lines
}

fn ansible(nodes: &[&Node]) -> Result<Vec<String>> {
    let host = |node: &&Node| format!("{} ansible_host={}", node.name, node.address);
    let mut lines = Vec::from_iter(nodes.iter().map(host));
    let mut taken = HashMap::new();
    for ((kind, name), members) in members(nodes) {
        let group = format!("{kind}_{}", name.replace(['-', '.'], "_"));
        let other = taken.entry(group.clone()).or_insert(name.clone());
        ensure!(
            *other == name,
            "`{other}` and `{name}` would both be Ansible's group `{group}`; rename one {kind}"
        );
        lines.push(format!("\n[{group}]"));
        lines.extend(members.into_iter().map(str::to_owned));
    }
    Ok(lines)
}

/// The head, the nodes, and their managers, by the names that our DNS gives them.
fn hosts(cluster: &Cluster, nodes: &[&Node]) -> Vec<String> {
    let site = &cluster.site;
    let both = |name: &str| format!("{name}.{} {name}", site.domain);
    let head = nodes
        .iter()
        .find_map(|node| cluster.network_of(node.address)?.head);
    let head = head.filter(|_| cluster.node(&site.head_name).is_none());
    let mut lines = Vec::from_iter(head.map(|head| format!("{head} {}", both(&site.head_name))));
    let mut owners = HashSet::new();
    for node in nodes {
        let names = [&node.name].into_iter().chain(&node.aliases);
        let names = Vec::from_iter(names.map(|name| both(name)));
        lines.push(format!("{} {}", node.address, names.join(" ")));
        for interface in &node.interfaces {
            let named = interface.address.zip(interface.hostname.as_deref());
            lines.extend(named.map(|(address, name)| format!("{address} {}", both(name))));
        }
        owners.extend(
            [&node.name]
                .into_iter()
                .chain(&node.chassis)
                .map(String::as_str),
        );
    }
    for (name, manager) in cluster.managers() {
        let owner = name.rsplit_once('-').map(|(owner, _)| owner);
        if owner.is_some_and(|owner| owners.contains(owner)) {
            lines.push(format!("{} {}", manager.address, both(&name)));
        }
    }
    lines
}

fn known_hosts(paths: &Paths, cluster: &Cluster, nodes: &[&Node]) -> Result<Vec<String>> {
    let keys = HostKeys::read(&paths.state)?.with_context(|| {
        let state = paths.state.display();
        format!("{state} has no SSH CA yet; `provision serve` makes it")
    })?;
    let known_hosts = KnownHosts::new(cluster, nodes.iter().copied());
    let missing = known_hosts.missing(&keys);
    if !missing.is_empty() {
        eprintln!(
            "warning: {}: too old for certificates, and not yet given a key; export again after `install`",
            fold(missing)
        );
    }
    Ok(known_hosts.text(&keys).lines().map(Into::into).collect())
}

/// A line of genders for each node. A feature is an attribute with no value.
fn genders(nodes: &[&Node]) -> Vec<String> {
    let attribute = |(kind, name): (&str, String)| match (kind, &*name) {
        ("feature", "rack" | "chassis" | "profile") => format!("feature_{name}"),
        ("feature", _) => name,
        _ => format!("{kind}={name}"),
    };
    let line = |node: &&Node| {
        let attributes = BTreeSet::from_iter(groups_of(node).into_iter().map(attribute));
        let line = format!("{} {}", node.name, Vec::from_iter(attributes).join(","));
        line.trim_end().to_owned()
    };
    nodes.iter().map(line).collect()
}
