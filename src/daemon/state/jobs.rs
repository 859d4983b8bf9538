//! Whether nodes have jobs. Those who ask at the same time share one question to the batch system.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use crate::batch::{self, BatchNode};
use crate::inventory::{Batch, Cluster, Manage, Node};
use crate::lifecycle::{Record, Workload};
use crate::text::printable;

/// The batch system's nodes at one moment, or why it could not be asked.
pub struct Jobs {
    known: Result<HashMap<String, BatchNode>, String>,
    /// A node with jobs that is none of ours by its name, and so may be any of them.
    busy_unknown: Option<String>,
}

impl Jobs {
    pub async fn ask(cluster: &Cluster) -> Self {
        let known = match &cluster.site.batch {
            Some(_) => async { batch::scheduler(cluster)?.nodes().await }.await,
            None => Ok(HashMap::new()),
        };
        Self::from(cluster, known)
    }

    /// Takes nodes that the batch system has just listed.
    pub fn from(cluster: &Cluster, known: Result<HashMap<String, BatchNode>>) -> Self {
        let busy = known.iter().flatten().filter(|(_, there)| there.has_jobs);
        let unknown = busy.filter(|(name, _)| cluster.node(name).is_none());
        Self {
            busy_unknown: unknown.map(|(name, _)| printable(name, 80)).min(),
            known: known.map_err(|error| format!("{error:#}")),
        }
    }

    /// Whether a node has jobs. A compute node that is not listed may be there under another name.
    pub fn of(&self, cluster: &Cluster, node: &Node, record: &Record) -> Workload {
        let batch = cluster.site.batch.as_ref();
        let listed = self.known.as_ref().map(|known| known.get(&node.name));
        match (listed, &self.busy_unknown) {
            (Ok(Some(there)), _) if there.has_jobs => Workload::Busy,
            (Ok(Some(_)), _) => Workload::Idle,
            // One whose disk we have erased has no system to run them.
            _ if batch.is_none() || !batch::may_run_jobs(node) || record.erased() => Workload::Idle,
            (Err(why), _) => Workload::Unknown(why.clone()),
            _ if batch.is_some_and(|batch| batch.manage == Manage::Observe) => {
                Workload::Unknown("the batch system does not list it".into())
            }
            (_, Some(other)) => Workload::Unknown(format!(
                "the batch system does not list it, and has jobs on `{other}`, which is not in the inventory"
            )),
            (_, None) => Workload::Idle,
        }
    }
}

/// Asks the batch system for its jobs, once for all who wait at the same time.
#[derive(Default)]
pub struct JobPoll(tokio::sync::Mutex<Option<Reading>>);

struct Reading {
    began: Instant,
    batch: Option<Batch>,
    jobs: Arc<Jobs>,
}

impl JobPoll {
    /// The jobs, as the batch system told them no earlier than `since`.
    pub async fn since(&self, cluster: &Cluster, since: Instant) -> Arc<Jobs> {
        let (mut last, batch) = (self.0.lock().await, &cluster.site.batch);
        if let Some(reading) =
            (last.as_ref()).filter(|one| one.began >= since && one.batch == *batch)
        {
            return reading.jobs.clone();
        }
        let (began, batch) = (Instant::now(), batch.clone());
        let jobs = Arc::new(Jobs::ask(cluster).await);
        last.insert(Reading { began, batch, jobs }).jobs.clone()
    }
}
