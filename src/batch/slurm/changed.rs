//! Nodes in service whose hardware we have changed. A slurmd that registers before it has the new
//! file is refused, and Slurm leaves the node drained after its next, good registration.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::Slurm;
use crate::batch::handoff::our_reason;
use crate::batch::{BatchNode, Condition, Nodes, Pass, PassOutcome, file};

impl Slurm {
    /// Notes those of `changed` that are in service, before the load.
    pub(super) fn note_changed(&self, changed: &BTreeSet<String>, nodes: &Nodes) -> Result<()> {
        let serves = |node: &BatchNode| node.responding && node.condition == Condition::InService;
        let serving = (changed.iter()).filter(|name| nodes.get(*name).is_some_and(serves));
        let mut noted = self.noted_changed()?;
        noted.extend(serving.cloned());
        self.write_changed(&noted)
    }

    /// Returns them to service once Slurm accepts them, and forgets them.
    pub(super) async fn return_changed(
        &self,
        pass: &Pass<'_>,
        known: &mut Nodes,
        outcome: &mut PassOutcome,
    ) -> Result<()> {
        let noted = self.noted_changed()?;
        let (mut left, mut drained) = (BTreeSet::new(), Vec::new());
        for (name, node) in noted
            .iter()
            .filter_map(|name| Some((name, known.get(name)?)))
        {
            if !node.responding || node.state == "invalid" {
                left.insert(name.clone());
            } else if node.condition == Condition::Invalid {
                match pass.records.record(name).hold() {
                    Some(why) => {
                        let reason = format!("Reason={}", our_reason(why));
                        self.update(&[node], &[&reason]).await?;
                    }
                    None => drained.push(node),
                }
            }
        }
        if !drained.is_empty() {
            self.update(&drained, &["State=RESUME"]).await?;
            *known = self.list_nodes().await?;
            outcome.waiting = true;
        }
        match left == noted {
            true => Ok(()),
            false => self.write_changed(&left),
        }
    }

    fn noted_changed(&self) -> Result<BTreeSet<String>> {
        let text = file::text_at(&self.changed_path())?;
        Ok(text.lines().map(String::from).collect())
    }

    fn write_changed(&self, names: &BTreeSet<String>) -> Result<()> {
        let text = String::from_iter(names.iter().map(|name| format!("{name}\n")));
        match names.is_empty() {
            true => file::remove(&self.changed_path()),
            false => file::write_private(&self.changed_path(), text.as_bytes()),
        }
    }

    fn changed_path(&self) -> PathBuf {
        self.batch.config.with_added_extension("changed")
    }
}
