//! One pass of the daemon over the batch system: what a scheduler is lent for it, and leaves behind.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::BoxFuture;

use super::BatchFile;
use crate::inventory::{Batch, Cluster};
use crate::lifecycle::Record;

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What a scheduler is lent for one pass.
pub struct Pass<'a> {
    pub cluster: &'a Cluster,
    pub records: &'a dyn Records,
    /// Renders the batch system's files, with what nodes have reported.
    pub render: &'a (dyn Fn() -> Result<Vec<BatchFile>> + Sync),
    /// The lock to hold while files are put in service, which may leave the controller down.
    pub loading: &'a tokio::sync::Mutex<()>,
    /// The outcome of the pass before.
    pub before: &'a PassOutcome,
}

/// What a pass found, and what the next one must know.
#[derive(Default)]
pub struct PassOutcome {
    /// What went wrong, for `status`.
    pub faults: Vec<String>,
    /// Warnings for `status` that are no faults, and do not quicken the passes.
    pub notices: Vec<String>,
    /// Something is under way, so the next pass should come soon.
    pub waiting: bool,
    /// Nodes were added, changed or removed by command, and others may be yet to come.
    pub changed_members: bool,
    /// A failure to put our files in service, and the settings that it was tried with.
    pub(super) unwritten: Option<(Batch, Retry)>,
    /// Files that were loaded without a part that must wait.
    pub(super) held_back: Option<HeldBack>,
    pub(super) refusals: Refusals,
    /// The nodes' reasons were read, and noted in their records.
    pub(super) noted_reasons: bool,
}

/// A change that waits for jobs to end.
#[derive(Clone)]
pub struct HeldBack {
    /// The digest of the whole change.
    pub digest: String,
    pub notice: String,
    /// When to look again whether more of it can be loaded.
    pub due: Instant,
}

/// The nodes' records, for a scheduler that must note there what it does.
pub trait Records: Sync {
    fn record(&self, name: &str) -> Record;

    /// Changes one record, under the lock of them all.
    fn amend(&self, name: &str, change: &mut dyn FnMut(&mut Record));

    /// The names of the nodes for which `holds` is true, those that have left the inventory too.
    fn names_where(&self, holds: &dyn Fn(&str, &Record) -> bool) -> Vec<String>;

    /// Begins a series of changes. Awaiting the result puts all that were made since on disk.
    fn begin(&self) -> BoxFuture<'_, Result<()>>;
}

/// Why the scheduler would not do as it was told, by node.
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
