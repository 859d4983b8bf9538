//! The table of rollouts. Where each node stands in one is in the node's record.

use std::path::Path;

use anyhow::Result;

use super::Database;
use crate::rollout::Rollout;

impl Database {
    /// All stored rollouts, oldest first.
    pub fn rollouts(&self) -> Result<Vec<Rollout>> {
        let rows = self.pairs("SELECT id, rollout FROM rollouts ORDER BY CAST(id AS INTEGER)")?;
        Ok(rows.map(|(_, rollout)| rollout).collect())
    }

    /// Reads the rollouts, for a command that runs without the daemon.
    pub fn read_rollouts(state_dir: &Path) -> Result<Vec<Rollout>> {
        Self::peek(state_dir, Self::rollouts)
    }

    /// Writes what differs from `stored`, all or nothing.
    pub fn set_rollouts(&self, stored: &[Rollout], wanted: &[Rollout]) -> Result<()> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        let is_gone = |old: &&Rollout| wanted.iter().all(|new| new.id != old.id);
        for old in stored.iter().filter(is_gone) {
            transaction.execute("DELETE FROM rollouts WHERE id = ?", [old.id.to_string()])?;
        }
        for new in wanted {
            if !stored.iter().any(|old| old.stands_like(new)) {
                let row = [new.id.to_string(), serde_json::to_string(new)?];
                transaction.execute("REPLACE INTO rollouts VALUES (?, ?)", row)?;
            }
        }
        Ok(transaction.commit()?)
    }
}
