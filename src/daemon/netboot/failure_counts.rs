//! How many nodes fail each check, which decides whether one more is drained.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::daemon::state::Fleet;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{DrainBreaker, Report};

/// How long a count holds. Counting reads every record, so a storm of failures shares one count.
/// The drain breaker adds its own drains meanwhile.
const RECOUNT: Duration = Duration::from_secs(2);

/// The drain breaker, as of the last count. Lock the records first, if both are to be locked.
pub struct FailureCounts {
    fleet: Arc<Fleet>,
    pub breaker: Mutex<DrainBreaker>,
    /// When it was taken, and under which inventory.
    taken: Mutex<Option<(Instant, Weak<Cluster>)>>,
}

impl FailureCounts {
    pub fn new(fleet: &Arc<Fleet>) -> Self {
        Self {
            fleet: fleet.clone(),
            breaker: Mutex::default(),
            taken: Mutex::default(),
        }
    }

    /// Brings the count up to date, if the report that is about to be judged has a failure.
    pub fn recount(&self, node: &Node, report: &Report) {
        if report.failed_checks(&node.settings).next().is_none() {
            return;
        }
        self.fleet.read(|records| {
            let cluster = self.fleet.view().cluster.clone();
            let (mut taken, current) = (self.taken.lock(), Arc::downgrade(&cluster));
            let is_fresh =
                |(at, of): &(Instant, Weak<Cluster>)| at.elapsed() < RECOUNT && of.ptr_eq(&current);
            if !taken.as_ref().is_some_and(is_fresh) {
                *self.breaker.lock() = DrainBreaker::new(&cluster, records);
                *taken = Some((Instant::now(), current));
            }
        });
    }
}
