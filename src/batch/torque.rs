//! Torque, through its commands.

mod listing;
mod member;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use listing::Listing;
use listing::{NOTE_LIMIT, THEN};
pub use member::{Directive, Roll};

use super::command::{self, COMMAND_LIMIT, NAMES_PER_COMMAND};
use super::names::{Names, entries};
use super::scheduler::{chosen, require_writable};
use super::{BatchNode, Condition, Jobs, Nodes};
use crate::inventory::{Batch, Cluster, TORQUE_PORT};
use crate::render::this_host;

/// How `pbsnodes` fails on a server that has none, from one version to another.
const NO_NODES: [&str; 2] = ["No nodes found", "has no node list"];
const NOT_PERMITTED: &str = "insufficient permission";
/// `qselect` refuses the state `S`, so we ask for none of the states that it takes.
const SUSPENDED: [&str; 2] = ["-s", ".ne.CEHQRTW"];
/// qmgr reads lines of at most 4 KiB.
const NAMES_PER_DIRECTIVE: usize = 50;
/// The work of one [`Torque::direct`], so that a large site's first keeps no `install` waiting.
const TIME_TO_CREATE: Duration = Duration::from_secs(5);
/// Torque 2.5 takes 5 seconds and 6.1 takes 10, if its MOMs answer.
const TIME_TO_ADMIT: Duration = Duration::from_secs(30);
const DIFFERENT_CHANGES: usize = 50;

#[derive(Clone, Debug)]
pub struct Torque {
    batch: Batch,
    /// As the commands take it. With none, they ask their own default server.
    server: Option<String>,
    names: Arc<Names>,
}

impl Torque {
    pub(super) fn of(cluster: &Cluster, batch: &Batch) -> Self {
        let server = match (&batch.server, batch.port) {
            (server, TORQUE_PORT) => server.clone(),
            // Root is a manager only if it comes from the host's own name, and not from localhost.
            (server, port) => Some(format!(
                "{}:{port}",
                server.clone().unwrap_or_else(this_host)
            )),
        };
        Self {
            batch: batch.clone(),
            server,
            names: Arc::new(Names::new(cluster, batch)),
        }
    }

    /// Runs one directive, and returns what it printed. Without `-a`, Torque 2.5 would exit 0 on failure.
    pub async fn qmgr(&self, directive: &str) -> Result<String> {
        if !directive.starts_with("print ") && !directive.starts_with("list ") {
            require_writable(&self.batch)?;
        }
        let mut words = vec!["qmgr", "-a", "-c", directive];
        words.extend(self.server.as_deref());
        self.run(&words).await
    }

    /// Carries out the directives of as many nodes as there is time for, from the first on. Returns
    /// an entry for each of those, with any error. No error proves no change.
    pub async fn direct(&self, due: &[&[Directive]]) -> Vec<Option<String>> {
        let started = Instant::now();
        let mut failures = Vec::new();
        let mut changes: BTreeMap<&str, Vec<(usize, &str)>> = BTreeMap::new();
        for (index, directives) in due.iter().enumerate() {
            if started.elapsed() > TIME_TO_CREATE || changes.len() >= DIFFERENT_CHANGES {
                break;
            }
            let mut failure = None;
            for directive in *directives {
                match directive {
                    _ if failure.is_some() => {}
                    Directive::Set { node, change } => {
                        changes.entry(change).or_default().push((index, node))
                    }
                    // One at a time, since a name that does not resolve would fail the others.
                    Directive::Create { node, np } => {
                        failure = self.attempt(&format!("create node {node} np={np}")).await
                    }
                    Directive::Delete { node } => {
                        failure = self.attempt(&format!("delete node {node}")).await
                    }
                }
            }
            failures.push(failure);
        }
        for (change, nodes) in changes {
            for nodes in nodes.chunks(NAMES_PER_DIRECTIVE) {
                let names = Vec::from_iter(nodes.iter().map(|node| node.1)).join(",");
                if let Some(why) = self.attempt(&format!("set node {names} {change}")).await {
                    nodes
                        .iter()
                        .for_each(|node| failures[node.0] = Some(why.clone()));
                }
            }
        }
        failures
    }

    /// The nodes, once Torque has admitted those that were just `created`. It keeps a new node
    /// offline while it tells the MOMs, and then clears that, along with any drain.
    pub async fn admitted(&self, created: &[&str]) -> Result<Nodes> {
        let started = Instant::now();
        loop {
            let nodes = self.nodes().await?;
            let waiting = chosen(created, &nodes, |node| node.listing.offline);
            if waiting.is_empty() || started.elapsed() > TIME_TO_ADMIT {
                return Ok(nodes);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn attempt(&self, directive: &str) -> Option<String> {
        tracing::info!("batch system: {directive}");
        let error = self.qmgr(directive).await.err()?;
        Some(explain(&format!("{error:#}")))
    }

    pub(super) async fn nodes(&self) -> Result<Nodes> {
        Ok(self.look().await?.0)
    }

    pub(super) async fn jobs(&self) -> Result<Jobs> {
        Ok(self.look().await?.1)
    }

    async fn look(&self) -> Result<(Nodes, Jobs)> {
        self.require_sight().await?;
        // A node does not list the jobs that are suspended on it, and one may be resumed as we look.
        let before = self.qselect(SUSPENDED).await?;
        let nodes = match self.pbsnodes(&["-a"]).await {
            Err(error) if NO_NODES.iter().any(|text| error.to_string().contains(text)) => {
                String::new()
            }
            result => result?,
        };
        let ids = format!("{before} {}", self.qselect(SUSPENDED).await?);
        let there = |id: &str| match &self.server {
            Some(server) if !id.contains('@') => format!("{id}@{server}"),
            _ => id.to_owned(),
        };
        let mut ids = Vec::from_iter(ids.split_whitespace().map(there));
        ids.sort_unstable();
        ids.dedup();
        let mut suspended = String::new();
        for ids in ids.chunks(NAMES_PER_COMMAND) {
            let mut words = vec!["qstat", "-f"];
            words.extend(ids.iter().map(String::as_str));
            suspended += &self.run(&words).await?;
        }
        Ok(listing::parse(&nodes, &suspended, &self.names))
    }

    /// By default Torque leaves other users' jobs out of what it tells a plain account, with no
    /// error, and a node with a suspended job would pass for idle.
    async fn require_sight(&self) -> Result<()> {
        // Only a manager may name this resource.
        match self.qselect(["-l", "neednodes.eq.none"]).await {
            Err(error) if error.to_string().contains(NOT_PERMITTED) => {}
            result => return result.map(drop),
        }
        let server = self.qmgr("list server").await?;
        ensure!(
            server.contains("query_other_jobs = True"),
            "Torque hides other users' jobs from this account; add it to the server's `managers`, or run `qmgr -c 'set server query_other_jobs = true'`"
        );
        Ok(())
    }

    async fn qselect(&self, criterion: [&str; 2]) -> Result<String> {
        let at = self.server.as_ref().map(|server| format!("@{server}"));
        let mut words = vec!["qselect", criterion[0], criterion[1]];
        words.extend(at.iter().flat_map(|at| ["-q", at.as_str()]));
        self.run(&words).await
    }

    /// A note that someone else left on a node in service is kept after ours.
    pub(super) async fn hold(&self, names: &[&str], nodes: &Nodes, reason: &str) -> Result<()> {
        let note = |listing: &Listing| match &listing.others_note {
            Some(theirs) => {
                let room = NOTE_LIMIT.saturating_sub(THEN.len() + theirs.len());
                let ours = &reason[..room.max(super::handoff::OURS.len()).min(reason.len())];
                let note = format!("{ours}{THEN}{theirs}");
                note[..note.floor_char_boundary(NOTE_LIMIT)].to_owned()
            }
            None => reason.to_owned(),
        };
        self.annotate(&["-o"], &entries(names, nodes), note).await
    }

    pub(super) async fn release(&self, names: &[&str], nodes: &Nodes) -> Result<()> {
        // After a quick reinstall the server may not have missed the old system's MOM. `-r` keeps
        // jobs away until the new one reports, but a node with jobs must not look down.
        for (flag, has_jobs) in [("-r", false), ("-c", true)] {
            let mut due = entries(names, nodes);
            due.retain(|node| node.drained && node.has_jobs == has_jobs);
            self.mark(&[flag], &due).await?;
        }
        // The note goes last: an offline node without it would look like someone else's.
        let nodes = self.nodes().await?;
        let mut released = entries(names, &nodes);
        released.retain(|node| !node.drained && node.condition == Condition::HeldByUs);
        let theirs = |listing: &Listing| listing.others_note.clone().unwrap_or_default();
        self.annotate(&[], &released, theirs).await
    }

    async fn annotate(
        &self,
        flags: &[&str],
        nodes: &[&BatchNode],
        note: impl Fn(&Listing) -> String,
    ) -> Result<()> {
        let mut by_note: BTreeMap<String, Vec<&BatchNode>> = BTreeMap::new();
        for &node in nodes {
            by_note.entry(note(&node.listing)).or_default().push(node);
        }
        for (note, nodes) in &by_note {
            let flags = [flags, &["-N", note.as_str()]].concat();
            self.mark(&flags, nodes).await?;
        }
        Ok(())
    }

    /// This succeeds even if the server refuses.
    async fn mark(&self, flags: &[&str], nodes: &[&BatchNode]) -> Result<()> {
        require_writable(&self.batch)?;
        for nodes in nodes.chunks(NAMES_PER_COMMAND) {
            let mut words = flags.to_vec();
            words.extend(nodes.iter().map(|node| node.listing.name.as_str()));
            self.pbsnodes(&words).await?;
        }
        Ok(())
    }

    async fn pbsnodes(&self, arguments: &[&str]) -> Result<String> {
        let mut words = vec!["pbsnodes"];
        words.extend(
            self.server
                .iter()
                .flat_map(|server| ["-s", server.as_str()]),
        );
        words.extend(arguments);
        self.run(&words).await
    }

    async fn run(&self, words: &[&str]) -> Result<String> {
        let command = command::prefixed(&self.batch.prefix, words);
        command::output(command, words[0], COMMAND_LIMIT).await
    }
}

/// Without the node's name, so that nodes with one cause fold together.
fn explain(error: &str) -> String {
    let answer = error
        .split_once(" svr=")
        .and_then(|(_, rest)| rest.split_once(": "));
    match answer.map(|(_, answer)| answer) {
        Some(answer) if answer.starts_with("Unknown node") => {
            "Torque's server cannot look up the name; let its host resolve names through the head".into()
        }
        Some(answer) if answer.starts_with("Unauthorized") => {
            "Torque refuses the change; add this account to the server's `managers`, or set `batch.prefix`".into()
        }
        Some(answer) => format!("Torque refuses the change: {answer}"),
        None => error.to_owned(),
    }
}
