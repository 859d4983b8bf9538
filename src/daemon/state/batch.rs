//! What the daemon knows of the batch system, and the locks on changing it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use arc_swap::ArcSwap;
use jiff::Timestamp;

use super::fleet::Fleet;
use super::view::View;
use crate::batch::{self, BatchNode, File, Measured};
use crate::inventory::{Batch, Cluster, Manage, Node};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// The batch system's side of the hand-off.
#[derive(Default)]
pub struct BatchState {
    /// Held while anything is changed in the batch system, so that no pass resumes a node between
    /// an install's drain and its arming.
    pub changing: tokio::sync::Mutex<()>,
    /// Held while its files are put in service, which leaves it closed or down for a time.
    pub loading: tokio::sync::Mutex<()>,
    pub seen: ArcSwap<Seen>,
}

/// What the last pass found.
#[derive(Default)]
pub struct Seen {
    /// `None` if the batch system could not be asked.
    pub nodes: Option<HashMap<String, BatchNode>>,
    pub faults: Vec<String>,
    /// When we first saw each node that is back but kept out by the scheduler.
    pub lapsed: HashMap<String, Timestamp>,
    /// A failure to put our file in service, and the settings that it was tried with.
    pub unwritten: Option<(Batch, Retry)>,
    pub refusals: Refusals,
    /// Some of Torque's nodes were changed, and others may be yet to come.
    pub changed_members: bool,
    pub waiting: bool,
}

/// By node, why Torque would not do as it was told.
pub type Refusals = HashMap<String, Retry>;

/// A change that failed. A try may be costly, as a restart of the controller is, so they grow rarer.
#[derive(Clone)]
pub struct Retry {
    pub why: String,
    pub at: Instant,
    pause: Duration,
}

impl Retry {
    pub fn after(last: Option<&Self>, why: String) -> Self {
        let pause = last.map_or(FIRST_RETRY, |last| (last.pause * 2).min(LONGEST_RETRY));
        let at = Instant::now();
        Self { why, at, pause }
    }

    pub fn is_due(&self) -> bool {
        self.at.elapsed() >= self.pause
    }
}

/// Whether `node` is ready only once the batch system has it.
pub fn hands_over(cluster: &Cluster, node: &Node) -> bool {
    let batch = cluster.site.batch.as_ref();
    batch.is_some_and(|batch| batch.manage != Manage::Observe) && batch::may_run_jobs(node)
}

/// The batch system's files under `view`, with what nodes have reported of themselves. This blocks.
pub fn batch_files(fleet: &Fleet, view: &View) -> Result<Vec<File>> {
    let measured = |node: &Node| {
        let record = fleet.record(&node.name);
        record.report().map(Measured::from).unwrap_or_default()
    };
    batch::render(&view.cluster, &view.templates, &measured)
}
