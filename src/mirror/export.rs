//! The files that make up snapshots, for a backup.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Result;

use super::Mirror;

impl Mirror {
    /// Gives `add` each file and folder of these repos' snapshots. The caller has [`Mirror::hold`].
    pub fn export(
        &self,
        mut snapshots: BTreeSet<(String, String)>,
        add: &mut dyn FnMut(&Path) -> Result<()>,
    ) -> Result<()> {
        for repo in BTreeSet::from_iter(snapshots.iter().map(|(repo, _)| repo.clone())) {
            let _no_switch = self.catalog.lock(&repo)?;
            add(&self.catalog.current_file(&repo))?;
            snapshots.extend(self.current_id(&repo)?.map(|id| (repo, id)));
        }
        let mut added = HashSet::new();
        for (repo, id) in snapshots {
            // A pin may name one that was never taken here.
            let Some(snapshot) = self.catalog.load(&repo, &id)? else {
                continue;
            };
            add(&self.catalog.home(&repo, &id))?;
            let joined = self.catalog.all_joined(&repo, &id)?;
            for entry in snapshot.files.values().chain(joined.values()) {
                if added.insert(entry.digest.clone()) {
                    add(&self.artifacts.path(&entry.digest))?;
                }
            }
        }
        Ok(())
    }
}
