//! What needs each snapshot. `gc` keeps all that is found here, so it errs towards more.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::cli::Paths;
use crate::image::Images;
use crate::inventory::{self, Cluster};
use crate::mirror::Mirror;
use crate::rollout::Rollout;
use crate::store::Database;

pub struct Users {
    /// As the files have it.
    pub cluster: Cluster,
    /// By repo and id.
    pub by_snapshot: BTreeMap<(String, String), Uses>,
}

#[derive(Clone, Default, Serialize)]
pub struct Uses {
    pub current: bool,
    /// A sync has begun to fill it.
    pub syncing: bool,
    /// Those that pin it.
    pub systems: BTreeSet<String>,
    /// A recipe that pins it as `NAME`, and a build from it as `NAME@HASH`.
    pub images: BTreeSet<String>,
    pub nodes: BTreeSet<String>,
}

impl Users {
    pub fn find(mirror: &Mirror, paths: &Paths) -> Result<Self> {
        let (_, cluster) = inventory::load(&paths.inventory, &paths.state)?;
        let applied = Database::read_inventory(&paths.state)?;
        let applied =
            applied.map(|sources| inventory::compile(&sources, &paths.state).into_result());
        let applied = applied
            .transpose()
            .context("cannot read the inventory in service")?;
        let records = Database::read_records(&paths.state)?;
        let mut users = BTreeMap::new();
        for cluster in std::iter::once(&cluster).chain(&applied) {
            for repo in cluster.site.repos.keys() {
                if let Some(id) = mirror.current_id(repo)? {
                    uses(&mut users, (repo, &id)).current = true;
                }
            }
            for (name, system) in &cluster.site.systems {
                for pin in &system.pins {
                    uses(&mut users, pin).systems.insert(name.clone());
                }
            }
            for (name, recipe) in &cluster.site.images {
                for pin in &recipe.pins {
                    uses(&mut users, pin).images.insert(name.clone());
                }
            }
            for (name, record) in records
                .iter()
                .filter(|(name, _)| cluster.node(name).is_some())
            {
                for snapshot in record.snapshots_in_use() {
                    uses(&mut users, snapshot).nodes.insert(name.clone());
                }
            }
        }
        for repo in cluster.site.repos.keys() {
            if let Some(id) = mirror.unfinished_sync(repo)? {
                uses(&mut users, (repo, &id)).syncing = true;
            }
        }
        let rollouts = Database::read_rollouts(&paths.state)?;
        for step in rollouts.iter().flat_map(Rollout::changes_to_come) {
            for snapshot in step.change.snapshots() {
                uses(&mut users, snapshot).nodes.insert(step.node.clone());
            }
        }
        let (images, damaged) = Images::new(&paths.state).scan()?;
        ensure!(
            damaged.is_empty(),
            "cannot tell which snapshots the images need: {}",
            damaged.join("; ")
        );
        for image in images {
            for snapshot in &image.snapshots {
                uses(&mut users, snapshot)
                    .images
                    .insert(format!("{}@{}", image.name, image.hash));
            }
        }
        Ok(Self {
            cluster,
            by_snapshot: users,
        })
    }
}

fn uses<'a>(
    users: &'a mut BTreeMap<(String, String), Uses>,
    (repo, id): (&String, &String),
) -> &'a mut Uses {
    users.entry((repo.clone(), id.clone())).or_default()
}
