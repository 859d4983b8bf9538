//! Every node at one moment, and how two moments differ.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::wire::{InstallTimes, NodeSummary, Overview, StateChange, Update};

/// The status of the whole cluster at one moment.
#[derive(Default)]
pub struct StatusSnapshot {
    pub overview: Overview,
    pub install_times: Arc<InstallTimes>,
}

impl StatusSnapshot {
    /// The nodes of the next snapshot. It shares those that are unchanged, so that neither it nor a
    /// slow client, which holds on to an old one, costs much memory.
    pub fn next_nodes(&self, nodes: impl Iterator<Item = NodeSummary>) -> Vec<Arc<NodeSummary>> {
        let mut before = self.overview.nodes.iter();
        let shared = |node| match before.next() {
            Some(old) if **old == node => old.clone(),
            _ => Arc::new(node),
        };
        nodes.map(shared).collect()
    }

    pub(super) fn has_the_nodes_of(&self, other: &Self) -> bool {
        self.names().eq(other.names())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.overview.nodes.iter().map(|node| node.name.as_str())
    }

    /// What has changed since `before`, for the nodes that are in both.
    pub(super) fn update_since(&self, before: &Self) -> Update {
        let (now, old_nodes) = (&self.overview, &before.overview.nodes);
        let by_name = LazyCell::new(|| -> HashMap<&str, &Arc<NodeSummary>> {
            before.names().zip(old_nodes).collect()
        });
        let (mut nodes, mut changes) = (Vec::new(), Vec::new());
        for (position, node) in now.nodes.iter().enumerate() {
            let in_place = old_nodes.get(position).filter(|old| old.name == node.name);
            let old = in_place.or_else(|| by_name.get(node.name.as_str()).copied());
            let Some(old) = old.filter(|&old| !Arc::ptr_eq(old, node) && old != node) else {
                continue;
            };
            nodes.push(node.clone());
            if old.state != node.state {
                changes.push(StateChange {
                    time: now.time,
                    node: node.name.clone(),
                    from: old.state,
                    to: node.state,
                    cause: node.cause.clone(),
                    reason: node.reason.clone(),
                });
            }
        }
        Update {
            time: now.time,
            warnings: now.warnings.clone(),
            nodes,
            changes,
        }
    }
}
