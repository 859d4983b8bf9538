//! `drain` and `resume`. An admin's drain is kept in the node's record, and `BatchSync` does the
//! rest.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::handler::Handler;
use crate::api::{Outcome, call};
use crate::batch::{self, BatchNode, Condition, JobIds, Step, Want};
use crate::daemon::state::{BatchState, Fleet, Seen, Selector};
use crate::daemon::tasks::BatchSync;
use crate::inventory::Manage;
use crate::text::printable;

const NOT_IN_BATCH: &str = "it is not one of the compute nodes";
const JOBS_SHOWN: usize = 5;

/// What became of a node: an error if that is not yet what the admin asked for.
type Verdict = Result<String, String>;

/// Takes nodes out of service for an admin, and returns them.
pub struct Drains {
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub batch: Arc<BatchState>,
    pub batch_sync: Arc<BatchSync>,
}

impl Handler<call::Drain> for Drains {
    async fn handle(&self, call: call::Drain) -> Result<Outcome<(String, String)>> {
        self.set_drained(&call.nodes, true, Some(call.reason)).await
    }
}

impl Handler<call::Resume> for Drains {
    async fn handle(&self, call: call::Resume) -> Result<Outcome<(String, String)>> {
        self.set_drained(&call.nodes, false, call.reason).await
    }
}

impl Drains {
    /// Drains the nodes, or with `drain` false resumes them.
    async fn set_drained(
        &self,
        nodes: &str,
        drain: bool,
        reason: Option<String>,
    ) -> Result<Outcome<(String, String)>> {
        let view = self.fleet.view();
        let batch = view.cluster.site.batch.as_ref();
        let batch = batch.context(
            "the inventory has no `batch` section, so there is nothing to drain or resume",
        )?;
        ensure!(
            batch.manage != Manage::Observe,
            "the inventory says `manage: observe`; use the batch system's own commands, or `manage: nodes`"
        );
        let reason = reason.map(|reason| printable(reason.trim(), 200));
        let mut outcome = Outcome::default();
        let (mut names, ticket) = (Vec::new(), self.fleet.ticket());
        for node in self.selector.select_some(&view, nodes)? {
            let name = node.name.clone();
            if !batch::may_run_jobs(node) {
                outcome.refused.push((name, NOT_IN_BATCH.to_owned()));
                continue;
            }
            self.fleet.update(&name, |record, _, _, _| match drain {
                true => record.drain(reason.clone().unwrap_or_default()),
                false => record.resume(),
            });
            let verb = if drain { "drain" } else { "resume" };
            let why = reason
                .as_ref()
                .map(|why| format!(": {why}"))
                .unwrap_or_default();
            self.fleet
                .log_event(&name, format!("an admin asked to {verb} it{why}"));
            names.push(name);
        }
        self.fleet.saved(ticket).await?;
        self.batch_sync.pass().await;

        let seen = self.batch.seen.load_full();
        let mut jobs = JobIds::new();
        if drain && seen.nodes.is_some() {
            // The jobs' ids only add detail.
            jobs = batch::scheduler(&view.cluster)?
                .jobs()
                .await
                .unwrap_or_default();
        }
        for name in names {
            let there = seen.nodes.as_ref().and_then(|nodes| nodes.get(&name));
            let verdict = match (there, self.fleet.record(&name).hold()) {
                (_, Some(why)) if !drain => {
                    Err(format!("it stays drained until this is over: {why}"))
                }
                (None, _) => Err(pending(&seen)),
                (Some(there), _) if drain => drained(there, jobs.get(&name), &seen),
                (Some(there), _) => resumed(there, &seen),
            };
            match verdict {
                Ok(what) => outcome.done.push((name, what)),
                Err(why) => outcome.refused.push((name, why)),
            }
        }
        Ok(outcome)
    }
}

fn pending(seen: &Seen) -> String {
    let why = match seen.faults.is_empty() {
        true => "the batch system does not show it yet".into(),
        false => seen.faults.join("; "),
    };
    format!(
        "not done yet, but stored and tried until it works: {}",
        printable(&why, 600)
    )
}

fn drained(there: &BatchNode, jobs: Option<&Vec<String>>, seen: &Seen) -> Verdict {
    let state = match jobs {
        Some(ids) if ids.len() > JOBS_SHOWN => format!("draining, with {} jobs", ids.len()),
        Some(ids) => format!("draining, with the jobs {}", ids.join(", ")),
        None if there.has_jobs => "draining".into(),
        None => "drained".into(),
    };
    match there.condition {
        Condition::HeldByUs if there.drained => Ok(state),
        Condition::HeldByOthers | Condition::Invalid => Ok(format!(
            "{state}; it was already out of service, and keeps that reason: {}",
            reason_of(there)
        )),
        _ => Err(pending(seen)),
    }
}

fn resumed(there: &BatchNode, seen: &Seen) -> Verdict {
    match batch::step(&Want::InService, Some(there)) {
        _ if there.condition == Condition::HeldByOthers => Err(format!(
            "someone else drained it ({}); resume it with the batch system's own command",
            reason_of(there)
        )),
        Step::Settled => Ok("resumed".into()),
        Step::Wait(_) => Ok(format!(
            "resumed; it takes jobs once {} has registered",
            there.daemon
        )),
        Step::Refused(why) => Err(why),
        Step::Resume | Step::Drain(_) => Err(pending(seen)),
    }
}

fn reason_of(there: &BatchNode) -> &str {
    there.reason.as_deref().unwrap_or("no reason given")
}
