//! Gives the state machine of rollouts a fresh view of the jobs, and has managers do what it
//! allows.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::power_orders::PowerOrders;
use crate::batch::{self, BatchNode, Condition};
use crate::daemon::state::{BatchState, Fleet, Rollouts};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::RolloutStage;
use crate::rollout::{self, Load, RolloutState, World};

/// The pause between passes. It grows while nothing happens, since a job may run for days.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Moves rollouts on, pass by pass.
pub struct RolloutDriver {
    pub fleet: Arc<Fleet>,
    pub rollouts: Arc<Rollouts>,
    pub batch: Arc<BatchState>,
    pub power_orders: Arc<PowerOrders>,
}

impl RolloutDriver {
    pub async fn run(self: Arc<Self>) {
        let mut pause = Duration::ZERO;
        let mut last = Vec::new();
        loop {
            let obstacle = self.pass().await.err();
            *self.rollouts.obstacle.lock() = obstacle.map(|error| format!("{error:#}"));
            let stages = self.stages_out();
            pause = match stages == last {
                true => (pause + SHORTEST_PAUSE).min(LONGEST_PAUSE),
                false => Duration::ZERO,
            };
            last = stages;
            tokio::time::sleep(SHORTEST_PAUSE).await;
            let woken = tokio::time::timeout(pause, self.rollouts.wake.notified()).await;
            if woken.is_ok() {
                pause = Duration::ZERO;
            }
        }
    }

    fn stages_out(&self) -> Vec<(String, RolloutStage)> {
        self.fleet.read(|records| {
            let out = records
                .iter()
                .filter(|(_, record)| record.rollout_stage().is_out());
            (out.map(|(name, record)| (name.clone(), record.rollout_stage()))).collect()
        })
    }

    async fn pass(&self) -> Result<()> {
        let all = self.rollouts.all.load_full();
        let running = all.iter().any(|one| one.state == RolloutState::Running);
        let out = self.stages_out();
        if out.is_empty() && all.iter().all(|one| one.ended.is_some()) {
            return Ok(());
        }
        // No node is resumed between our reading of its jobs and what we make of that.
        let _changing = self.batch.changing.lock().await;
        let view = self.fleet.view();
        let known = match running
            || out
                .iter()
                .any(|(_, stage)| *stage == RolloutStage::Changing)
        {
            true => jobs(&view.cluster).await.map(Some),
            false => Ok(None),
        };
        let seen = Instant::now();
        let mut on_call = Vec::new();
        let cleared = self.rollouts.change(|all| {
            let known = known.as_ref().ok().and_then(Option::as_ref);
            let world = World {
                nodes: &*self.fleet,
                load: &|node| Some(load(&view.cluster, node, known?.get(&node.name))),
                awake: self.fleet.awake(),
                now: Timestamp::now(),
            };
            let cleared = rollout::pass(all, &world);
            on_call = rollout::on_call(all, &world);
            Ok(cleared)
        });
        let cleared = cleared.await;
        let names = cleared.iter().flatten();
        *self.rollouts.cleared.lock() = names.map(|name| (name.clone(), seen)).collect();
        (self.rollouts.on_call).send_replace(on_call.into_iter().collect());
        self.power_orders.carry_out_orders(&cleared?);
        let known = known.map_err(|error| error.context("the batch system does not answer"));
        known.map(drop)
    }
}

async fn jobs(cluster: &Cluster) -> Result<HashMap<String, BatchNode>> {
    match &cluster.site.batch {
        Some(_) => batch::scheduler(cluster)?.nodes().await,
        None => Ok(HashMap::new()),
    }
}

fn load(cluster: &Cluster, node: &Node, there: Option<&BatchNode>) -> Load {
    match there {
        Some(there) => Load {
            has_jobs: there.has_jobs,
            closed: there.drained
                || matches!(
                    there.condition,
                    Condition::HeldByOthers | Condition::Invalid
                ),
        },
        // A compute node that the batch system does not know yet could get a job at any moment.
        None => Load {
            has_jobs: false,
            closed: cluster.site.batch.is_none() || !batch::may_run_jobs(node),
        },
    }
}
