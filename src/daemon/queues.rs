//! The batch system's files as the daemon knows the nodes, and `provision batch apply`.

use anyhow::{Result, bail};
use tokio::task::block_in_place;

use super::Daemon;
use super::view::View;
use crate::batch::queues::{self, Plan};
use crate::batch::{self, File, Measured};
use crate::inventory::Node;

impl Daemon {
    pub(super) fn batch_files(&self, view: &View) -> Result<Vec<File>> {
        let measured = |node: &Node| {
            let report = self.fleet.record(&node.name).report;
            report.as_ref().map(Measured::from).unwrap_or_default()
        };
        block_in_place(|| batch::render(&view.cluster, &view.templates, &measured))
    }

    /// Fails if the batch system would not take the files that `view` leads to.
    pub(super) async fn vet_batch_files(&self, view: &View) -> Result<()> {
        match &view.cluster.site.batch {
            Some(batch) => queues::vet(batch, &self.batch_files(view)?).await,
            None => Ok(()),
        }
    }

    pub(super) async fn apply_queues(&self, force: bool) -> Result<Plan> {
        self.catch_up().await;
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        // `batch plan` reads the files, so it would have shown something else.
        if let Some(drift) = block_in_place(|| self.inventory_drift(&view)) {
            bail!(drift);
        }
        if let Some(refusal) = view.refusals.first() {
            bail!("{refusal}; `provision check` has the fix");
        }
        let _loading = self.batch.loading.lock().await;
        let made = queues::apply(&view.cluster, &self.batch_files(&view)?, force).await;
        // So that `status` stops asking for this.
        self.fleet.changed.notify_one();
        made
    }

    /// Finishes what the last `apply` began. Slurm then has none of the queues that it removed, and
    /// Maui starts with the cores and properties that it gave Torque's nodes.
    async fn catch_up(&self) {
        self.batch_pass().await;
        while self.batch.seen.load().changed_members {
            self.batch_pass().await;
        }
    }
}
