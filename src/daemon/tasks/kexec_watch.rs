//! Has managers restart the nodes whose kexec has led nowhere.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use jiff::Timestamp;

use super::power_orders::PowerOrders;
use crate::daemon::state::{Fleet, JobPoll, Rollouts};

const PAUSE: Duration = Duration::from_secs(5);

pub struct KexecWatch {
    pub fleet: Arc<Fleet>,
    pub rollouts: Arc<Rollouts>,
    pub job_poll: Arc<JobPoll>,
    pub power_orders: Arc<PowerOrders>,
}

impl KexecWatch {
    pub async fn run(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PAUSE).await;
            self.pass().await;
        }
    }

    async fn pass(&self) {
        let (view, awake, now) = (self.fleet.view(), self.fleet.awake(), Timestamp::now());
        let overdue = self.fleet.names_where(|name, record| {
            record.awaits_kexec()
                && (view.cluster.node(name))
                    .is_some_and(|it| record.kexec_is_overdue(it, awake, now))
        });
        if overdue.is_empty() {
            return;
        }
        let jobs = self.job_poll.since(&view.cluster, Instant::now()).await;
        let end = |name: &String| {
            self.fleet.commit(name, |record, gate| {
                // It may have been heard while we asked.
                if record.kexec_is_overdue(gate.node, awake, gate.now) {
                    record.end_overdue_kexec(gate, &jobs.of(gate.cluster, gate.node, record));
                }
                Ok::<_, ()>(())
            })
        };
        let stored = join_all(Vec::from_iter(overdue.iter().map(end))).await;
        // One that was not stored is overdue again in the next pass.
        let stored = overdue.iter().zip(stored).filter(|(_, it)| it.is_ok());
        (self.power_orders).carry_out_orders(stored.map(|(name, _)| name));
        self.rollouts.wake.notify_one();
    }
}
