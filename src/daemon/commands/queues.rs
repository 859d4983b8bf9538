//! `batch apply`

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::task::block_in_place;

use super::handler::Handler;
use crate::api::call;
use crate::batch::queues::{self, QueuePlan};
use crate::daemon::state::{BatchState, Fleet, InventoryFiles, batch_files};
use crate::daemon::tasks::BatchSync;

/// Makes the batch system's queues what the inventory declares.
pub struct Queues {
    pub fleet: Arc<Fleet>,
    pub files: Arc<InventoryFiles>,
    pub batch: Arc<BatchState>,
    pub batch_sync: Arc<BatchSync>,
}

impl Handler<call::BatchApply> for Queues {
    async fn handle(&self, call: call::BatchApply) -> Result<QueuePlan> {
        self.catch_up().await;
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        // `batch plan` reads the files, so it would have shown something else.
        if let Some(drift) = block_in_place(|| self.files.drift(&view)) {
            bail!(drift);
        }
        if let Some(refusal) = view.refusals.first() {
            bail!("{refusal}; `provision check` has the fix");
        }
        let _loading = self.batch.loading.lock().await;
        let files = block_in_place(|| batch_files(&self.fleet, &view))?;
        let made = queues::apply(&view.cluster, &files, call.force).await;
        // So that `status` stops asking for this.
        self.fleet.changed.notify_one();
        made
    }
}

impl Queues {
    /// Finishes what the last `apply` began, so that the batch system has loaded its files and has
    /// every node with its cores and properties before any queue changes.
    async fn catch_up(&self) {
        while self.batch_sync.pass().await.members {}
    }
}
