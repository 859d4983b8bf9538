//! `mirror move`

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::task::block_in_place;

use super::handler::Handler;
use crate::api::{Moved, Outcome, call};
use crate::daemon::state::{Fleet, Selector, Software};
use crate::inventory::{Cluster, Node};

/// Moves nodes to other snapshots of their repos.
pub struct SnapshotMoves {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub software: Arc<Software>,
}

impl Handler<call::Move> for SnapshotMoves {
    async fn handle(&self, call: call::Move) -> Result<Outcome<Moved>> {
        let call::Move { nodes, repos } = call;
        let view = self.fleet.view();
        let cluster = &view.cluster;
        let mut outcome = Outcome::default();
        let ticket = self.fleet.ticket();
        let _hold = block_in_place(|| {
            let hold = self.software.mirror.hold()?;
            for (name, id) in &repos {
                ensure!(
                    cluster.site.repos.contains_key(name),
                    "the inventory in service has no repo `{name}`"
                );
                id.as_ref()
                    .map(|id| self.software.mirror.load(name, id))
                    .transpose()?;
            }
            let mut targets = HashMap::new();
            for node in self.selector.select_some(&view, &nodes)? {
                match self.move_node(cluster, node, &repos, &mut targets) {
                    Ok(moves) => outcome.done.extend(moves),
                    Err(why) => outcome
                        .refused
                        .push((node.name.clone(), format!("{why:#}"))),
                }
            }
            Ok(hold)
        })?;
        self.fleet.saved(ticket).await?;
        Ok(outcome)
    }
}

impl SnapshotMoves {
    /// Moves one node. `targets` remembers what was looked up, by system and repo.
    fn move_node<'a>(
        &self,
        cluster: &'a Cluster,
        node: &Node,
        repos: &BTreeMap<String, Option<String>>,
        targets: &mut HashMap<(Option<&'a str>, &'a str), Option<String>>,
    ) -> Result<Vec<Moved>> {
        let (record, system) = (self.fleet.record(&node.name), cluster.system_of(node));
        let before = self.software.snapshots_of(cluster, node, &record);
        let mut moves = Vec::new();
        for (name, repo) in &cluster.site.repos {
            let to = match repos.get(name) {
                Some(Some(id)) => {
                    let mirror = &self.software.mirror;
                    system.map_or(Ok(()), |system| mirror.ensure_has(repo, id, system.arch))?;
                    Some(id.clone())
                }
                None if !repos.is_empty() || !before.contains_key(name) => continue,
                _ => match targets.entry((system.map(|system| &*system.name), name)) {
                    Entry::Occupied(known) => known.get().clone(),
                    Entry::Vacant(new) => new
                        .insert(self.software.target_snapshot(repo, system)?)
                        .clone(),
                },
            };
            moves.push(Moved {
                node: node.name.clone(),
                repo: name.clone(),
                from: before.get(name).cloned(),
                to: to.with_context(|| {
                    format!("{name} has no snapshot yet; run `provision mirror sync {name}`")
                })?,
            });
        }
        let snapshots = moves
            .iter()
            .map(|one| (one.repo.clone(), one.to.clone()))
            .collect();
        let moved = self
            .fleet
            .update(&node.name, |record, _, _, _| record.move_to(snapshots));
        moved
            .context("it has left the inventory")?
            .map_err(anyhow::Error::msg)?;
        for Moved { repo, to, .. } in moves
            .iter()
            .filter(|one| one.from.as_ref() != Some(&one.to))
        {
            self.fleet
                .annotate(&node.name, format!("moved to {repo}@{to}"));
        }
        Ok(moves)
    }
}
