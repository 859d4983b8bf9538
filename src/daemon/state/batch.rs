//! What the daemon knows of the batch system, and the locks on changing it.

use std::sync::Arc;

use anyhow::Result;
use arc_swap::{ArcSwap, ArcSwapOption};

use super::fleet::Fleet;
use super::view::View;
use crate::batch::{self, BatchFile, Measured, Nodes};
use crate::inventory::{Cluster, Controller, Manage, Node};

/// The batch system's side of the hand-off.
#[derive(Default)]
pub struct BatchState {
    /// The lock on any change in the batch system, so that no pass resumes a node between an
    /// install's drain and its arming.
    pub changing: tokio::sync::Mutex<()>,
    /// The lock on putting its files in service, which leaves it closed or down for a time.
    pub loading: tokio::sync::Mutex<()>,
    pub seen: ArcSwap<Seen>,
    /// What the controller last said of itself, however long ago.
    controller: ArcSwapOption<Controller>,
}

/// What the last pass found.
#[derive(Default)]
pub struct Seen {
    /// The batch system's nodes. `None` if it could not be asked.
    pub nodes: Option<Nodes>,
    pub controller: Option<Arc<Controller>>,
    pub faults: Vec<String>,
    pub notices: Vec<String>,
}

impl BatchState {
    /// The state at a start, with the controller's answer from the store.
    pub fn new(controller: Option<Controller>) -> Self {
        Self {
            controller: ArcSwapOption::from_pointee(controller),
            ..Self::default()
        }
    }

    pub fn controller(&self) -> Option<Arc<Controller>> {
        self.controller.load_full()
    }

    pub fn set_controller(&self, controller: Controller) {
        self.controller.store(Some(Arc::new(controller)));
    }
}

/// Whether `node` is ready only once the batch system has it.
pub fn hands_over(cluster: &Cluster, node: &Node) -> bool {
    let batch = cluster.site.batch.as_ref();
    batch.is_some_and(|batch| batch.manage != Manage::Observe) && batch::may_run_jobs(node)
}

/// The batch system's files under `view`, with what nodes have reported of themselves. This blocks.
pub fn batch_files(fleet: &Fleet, view: &View) -> Result<Vec<BatchFile>> {
    let measured = |node: &Node| {
        let record = fleet.record(&node.name);
        record.report().map(Measured::from).unwrap_or_default()
    };
    batch::render(&view.cluster, &view.templates, &measured)
}
