//! Creating, changing and deleting Torque's nodes with qmgr.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Torque;
use super::member::Directive;
use crate::batch::Nodes;
use crate::batch::command::failure_output;
use crate::batch::node::chosen;

/// The most nodes in one directive, since qmgr reads lines of at most 4 KiB.
const NAMES_PER_DIRECTIVE: usize = 50;
/// The time for one [`Torque::direct`], so that a large site's first keeps no `install` waiting.
const TIME_TO_CREATE: Duration = Duration::from_secs(5);
/// The wait for new nodes. Torque 2.5 takes 5 seconds and 6.1 takes 10, if its MOMs answer.
const TIME_TO_ADMIT: Duration = Duration::from_secs(30);
const DIFFERENT_CHANGES: usize = 50;

impl Torque {
    /// Carries out the directives of as many nodes as there is time for, from the first on. Returns
    /// an entry for each of those, with any error. No error proves no change.
    pub(super) async fn direct(&self, due: &[&[Directive]]) -> Vec<Option<String>> {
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
    pub(super) async fn admitted(&self, created: &[&str]) -> Result<Nodes> {
        let started = Instant::now();
        loop {
            let nodes = self.list_nodes().await?;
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
        Some(explain(&error))
    }
}

/// Why qmgr failed, without the node's name, so that nodes with one cause fold together.
fn explain(error: &anyhow::Error) -> String {
    let answer = failure_output(error)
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
        None => format!("{error:#}"),
    }
}
