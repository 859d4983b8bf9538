//! Reports from running nodes, judged with the whole cluster in view.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Daemon;
use super::handoff::hands_over;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Denied, Guard, Record, Report};

/// Counting reads every record, so a storm of failures shares one count. The guard adds its own
/// drains meanwhile.
const RECOUNT: Duration = Duration::from_secs(2);

/// Locked after the records, if both are.
#[derive(Default)]
pub struct Census {
    guard: Mutex<Guard>,
    taken: Mutex<Option<(Instant, Weak<Cluster>)>>,
}

impl Daemon {
    /// Call this before [`Self::take_report`].
    pub(super) fn count_failures(&self, node: &Node, report: &Report) {
        if report.failed_checks(&node.settings).next().is_none() {
            return;
        }
        self.fleet.read(|records| {
            let cluster = self.fleet.view().cluster.clone();
            let (mut taken, current) = (self.census.taken.lock(), Arc::downgrade(&cluster));
            let is_fresh =
                |(at, of): &(Instant, Weak<Cluster>)| at.elapsed() < RECOUNT && of.ptr_eq(&current);
            if !taken.as_ref().is_some_and(is_fresh) {
                *self.census.guard.lock() = Guard::new(&cluster, records);
                *taken = Some((Instant::now(), current));
            }
        });
    }

    pub(super) fn take_report(
        &self,
        record: &mut Record,
        (cluster, node): (&Cluster, &Node),
        key_hash: &str,
        report: Report,
        now: Timestamp,
    ) -> Result<(), Denied> {
        let (before, to_batch) = (record.report.clone(), hands_over(cluster, node));
        let guard = &mut self.census.guard.lock();
        record.reported(key_hash, node, report, to_batch, guard, now)?;
        if let Some((before, after)) = before.zip(record.report.as_ref()) {
            for change in after.feature_changes(&before) {
                self.fleet.tell(&node.name, change);
            }
        }
        if record.stage().is_out() {
            self.rollouts.wake.notify_one();
        }
        Ok(())
    }

    /// The checks that fail on many nodes.
    pub(super) fn health_alerts(&self) -> Vec<String> {
        let view = self.fleet.view();
        let guard = self.fleet.read(|all| Guard::new(&view.cluster, all));
        guard.alerts()
    }
}
