//! Which snapshot of a repo each node is on, and which it is to get.

use anyhow::{Result, bail};

use super::Software;
use crate::inventory::{Cluster, Node, Repo, RepoLayouts, RepoSource, System};
use crate::lifecycle::{Record, Snapshots};

impl Software {
    /// The snapshots that a node is on. What is recorded for the node beats its system's pins, and those its image's.
    pub fn snapshots_of(&self, cluster: &Cluster, node: &Node, record: &Record) -> Snapshots {
        let image = record.image_in_use().and_then(|hash| self.build(hash));
        let mut snapshots = image.map(|image| image.snapshots).unwrap_or_default();
        snapshots.extend(
            cluster
                .system_of(node)
                .map(|system| system.pins.clone())
                .unwrap_or_default(),
        );
        snapshots.extend(record.snapshots().cloned().unwrap_or_default());
        snapshots
    }

    /// The layouts of the snapshots that a node is on.
    pub fn layouts_of(&self, cluster: &Cluster, node: &Node, record: &Record) -> RepoLayouts {
        let snapshots = self.snapshots_of(cluster, node, record);
        let of = |system| self.mirror.layouts(&cluster.site, system, &snapshots);
        cluster.system_of(node).map(of).unwrap_or_default()
    }

    /// What an install of `system` from the build `image` would be on. A `url` that has never been
    /// used is left out, so that no install waits for an uplink that it may not need, unless the
    /// node cannot be told its layout otherwise. This blocks.
    pub fn snapshots_for_install(
        &self,
        cluster: &Cluster,
        system: &System,
        image: &str,
    ) -> Result<Snapshots> {
        let build = self.build(image);
        let mut snapshots =
            (build.as_ref().map(|build| build.snapshots.clone())).unwrap_or_default();
        for repo in cluster.site.repos_of(system) {
            if system.pins.contains_key(&repo.name) || !snapshots.contains_key(&repo.name) {
                if self.mirror.current_id(&repo.name)?.is_none() {
                    self.mirror.learn_layout(repo);
                }
                let target = self.target_snapshot(repo, Some(system))?;
                snapshots.extend(target.map(|id| (repo.name.clone(), id)));
            }
        }
        let gone = snapshots
            .iter()
            .find(|(repo, id)| !self.mirror.has(repo, id));
        if let Some(((repo, id), build)) = gone.zip(build) {
            let name = build.name;
            bail!(
                "{name}@{image} was built from the snapshot {repo}@{id}, which the mirror does not have; \
                 run `provision image build {name}` or import it again, and drop any pin on this build"
            );
        }
        Ok(snapshots)
    }

    /// The snapshot of a repo that the inventory asks for, if there is one yet. This blocks.
    pub fn target_snapshot(&self, repo: &Repo, system: Option<&System>) -> Result<Option<String>> {
        let pin = system
            .and_then(|system| system.pins.get(&repo.name))
            .map(String::as_str);
        let is_remote = matches!(repo.source, RepoSource::Url(_) | RepoSource::Host);
        if pin.is_none() && is_remote && self.mirror.current_id(&repo.name)?.is_none() {
            return Ok(None);
        }
        let snapshot = match system {
            Some(system) => self.mirror.snapshot_for(repo, pin, system.arch)?,
            None => self.mirror.snapshot(repo, pin)?,
        };
        Ok(Some(snapshot.id().to_owned()))
    }

    /// What `status` says of the repos and their pins. This blocks.
    pub fn mirror_warnings(&self, cluster: &Cluster) -> Vec<String> {
        let repos = cluster.site.repos.values();
        let mut warnings: Vec<_> = repos.flat_map(|repo| self.mirror.warnings(repo)).collect();
        for system in cluster.site.systems.values() {
            let absent = system
                .pins
                .iter()
                .filter(|(repo, id)| !self.mirror.has(repo, id));
            warnings.extend(absent.map(|(repo, id)| {
                format!(
                    "the system `{}` pins {repo}@{id}, which `provision mirror list` does not have",
                    system.name
                )
            }));
        }
        warnings
    }
}
