//! `apply`: all that can fail comes first, and then every service switches at once.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::task::block_in_place;

use super::Daemon;
use super::view::View;
use crate::api::{Applied, Origin};
use crate::inventory::{Cluster, Sources};

impl Daemon {
    pub(super) async fn apply(self: &Arc<Self>, from: Origin, force: bool) -> Result<Applied> {
        let from_files = matches!(from, Origin::Files(_));
        let applied = self.try_apply(from, force).await;
        match &applied {
            Ok(applied) => {
                tracing::info!("applied {}", applied.path.display());
                *self.refused_apply.lock() = None;
            }
            Err(error) => {
                let error = format!("{error:#}");
                tracing::error!("the last good inventory stays in service: {error}");
                if from_files {
                    *self.refused_apply.lock() = error.lines().next().map(String::from);
                }
            }
        }
        applied
    }

    /// Also returns the warnings, rendered. This blocks.
    pub(super) fn view_from(&self, from: &Origin) -> Result<(View, String)> {
        let sources = match from {
            Origin::Files(Some(path)) => Sources::read(path)?,
            Origin::Files(None) => Sources::read(&self.inventory_path.lock().clone())?,
            Origin::Previous => {
                (self.store.database.inventory(1)?).context("there is no earlier inventory")?
            }
        };
        let now = self.fleet.view();
        let accepted = matches!(from, Origin::Previous) || sources == now.sources;
        View::new(sources, accepted, now.bindings.clone(), &self.state_dir)
    }

    async fn try_apply(self: &Arc<Self>, from: Origin, force: bool) -> Result<Applied> {
        let mut listeners = self.listeners.lock().await;
        let database = &self.store.database;
        let (view, warnings) = block_in_place(|| self.view_from(&from))?;
        let old = self.fleet.view();
        if !force {
            self.refuse_harm(&old, &view).await?;
            self.vet_batch_files(&view).await?;
        }
        let sockets = listeners.prepare(self, &view.cluster)?;
        let directory = block_in_place(|| self.prepare_directory(&view.cluster))?;
        let changed = view.sources != old.sources;
        block_in_place(|| match from {
            Origin::Previous => database.pop_inventory(),
            Origin::Files(_) if changed => database.push_inventory(&view.sources),
            Origin::Files(_) => Ok(()),
        })
        .context("cannot store the inventory")?;

        let path = view.sources.path().to_owned();
        self.inventory_path.lock().clone_from(&path);
        let ticket = self.fleet.ticket();
        let applied = Applied {
            path,
            changed,
            nodes: view.cluster.nodes().len(),
            added: only_in(&view.cluster, &old.cluster),
            removed: only_in(&old.cluster, &view.cluster),
            disarmed: self.fleet.switch(view),
            warnings,
        };
        self.directory.store(directory);
        listeners.switch(sockets);
        self.fleet.keep_disarmed(&applied.disarmed, ticket).await;
        Ok(applied)
    }
}

pub(super) fn only_in(one: &Cluster, other: &Cluster) -> Vec<String> {
    let names = one.nodes().iter().map(|node| &node.name);
    (names.filter(|name| other.node(name).is_none()).cloned()).collect()
}
