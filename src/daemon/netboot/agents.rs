//! Step 6: a running node's agent says hello, and reports its hardware and checks.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::config::NodeConfigs;
use super::documents::Documents;
use super::failure_counts::FailureCounts;
use super::munge::NodeMunge;
use super::node_actions::NodeActions;
use super::request::{credential, gated_transition, not_a_node, required, transition};
use crate::daemon::state::{BatchState, Fleet, Rollouts, View, hands_over};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Credential, Denied, Fields, Record, Report};
use crate::render::{Disclosure, Document, launch_script};
use crate::services::http::{Answer, Caller, Refusal};
use crate::stall;

/// Answers nodes that sign in with their own key.
pub struct Agents {
    pub fleet: Arc<Fleet>,
    pub batch: Arc<BatchState>,
    pub documents: Arc<Documents>,
    pub configs: Arc<NodeConfigs>,
    pub rollouts: Arc<Rollouts>,
    pub actions: Arc<NodeActions>,
    pub failure_counts: Arc<FailureCounts>,
    pub node_munge: Arc<NodeMunge>,
}

/// What a node's record asks of it at a hello.
struct Due {
    report: bool,
    key_change: bool,
    launch: bool,
    /// The launch may stand in for the report.
    only_launch: bool,
}

impl Agents {
    /// Signs a node in, and answers with the script that it is to run, if any.
    pub async fn hello(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        let view = self.fleet.view();
        let node = self.reporter(&view, caller.address)?;
        let key = credential(caller, &fields)?;
        let boot = required(&fields, "boot")?;
        let urgent = (self.node_munge).urgent_script((&view.cluster, node), &key, &boot);
        if let Some(script) = urgent.await? {
            return Ok(script);
        }
        // Only an agent that has nothing else to do says that it can wait.
        let on_call = (fields.text("can_wait")).and_then(|_| self.actions.on_call(&node.name));
        let outlook = self.actions.outlook(&view.cluster, node).await;
        let hello = gated_transition(&self.fleet, node, |record, gate| {
            let had = record.installed().map(|system| system.key_hash.clone());
            let action = record.action().cloned();
            let only_launch = record.lacks_only_a_launch(gate.node, &boot, gate.now);
            let wanted = record.hello(&key, gate.node, &boot, gate.now)?;
            let due = Due {
                report: wanted,
                key_change: record.hand_out_key_change(gate, &boot),
                launch: record.is_due_a_launch(&boot),
                only_launch,
            };
            let errand = (outlook.as_ref())
                .and_then(|outlook| self.actions.hand_out(record, gate, outlook, &boot));
            // It has rebooted, or its kexec has given way to a power cycle.
            if record.action() != action.as_ref() {
                self.rollouts.wake.notify_one();
            }
            Ok((due, had.is_some_and(|had| had != key.key_hash), errand))
        });
        let (due, has_new_key, errand) = hello.await?;
        if has_new_key {
            (self.fleet).log_event(&node.name, "signed in with a new key".into());
        }
        if let Some(errand) = errand {
            let script = self.actions.script(&view, node, errand);
            return script.ok_or(Refusal::Unavailable);
        }
        let script = self.usual_script(&view, node, &boot, due).await?;
        Ok(match on_call {
            Some(passes) => self.actions.keep_near(&node.name, passes, script).await,
            None => script,
        })
    }

    /// The script for a node that has no errand. It is empty if nothing is due.
    async fn usual_script(&self, view: &View, node: &Node, boot: &str, due: Due) -> Answer {
        // Once it has a new key, that script signs in again and ends, and the rest is not run.
        let new_key = (due.key_change).then(|| stall::aside(|| self.new_key_script(view, node)));
        let config = self.configs.due_config(view, node, boot).await;
        let munge = self.node_munge.due_script(&view.cluster, node).await;
        if !due.report && !due.key_change && config.is_none() {
            return Ok(munge.unwrap_or_default());
        }
        let (cluster, controller) = (&*view.cluster, self.batch.controller());
        let is_due = due.launch && node.runs_jobs() && hands_over(cluster, node);
        let launch = launch_script(cluster, node, controller.as_deref(), is_due);
        let is_alone = due.only_launch && !due.key_change && munge.is_none() && config.is_none();
        if let Some(launch) = launch.as_ref().filter(|_| is_due && is_alone) {
            return Ok(launch.clone());
        }
        let script = self
            .documents
            .serve(view, node, None, Document::Report, Disclosure::Masked);
        let before = String::from_iter(
            [new_key.flatten(), munge, config, launch]
                .into_iter()
                .flatten(),
        );
        Ok(before + &script.ok_or(Refusal::Unavailable)?)
    }

    /// Takes a node's report, or its word on a node action, the munge key or its test launch.
    pub async fn report(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        let view = self.fleet.view();
        let key = credential(caller, &fields)?;
        let node = self.reporter(&view, caller.address)?;
        if let Some(said) = fields.text("errand") {
            let noted = transition(&self.fleet, node, |record, _, _, now| {
                record.reported_action(&key, &said, now)
            });
            noted.await?;
            self.rollouts.wake.notify_one();
            return Ok(String::new());
        }
        if let Some(said) = fields.text("munge_key") {
            self.node_munge.reported(node, &key, &said).await?;
            if fields.text("cpus").is_none() {
                return Ok(String::new());
            }
        }
        if fields.text("cpus").is_none() && fields.text("launch").is_some() {
            let noted = transition(&self.fleet, node, |record, _, _, now| {
                self.wake_rollout_of(record);
                record.reported_launch(&key, &fields, now)
            });
            self.log_launch_failure(node, noted.await?);
            return Ok(String::new());
        }
        let report = Report::parse(&fields).map_err(Refusal::BadRequest)?;
        self.failure_counts.recount(node, &report);
        let reported = transition(&self.fleet, node, |record, cluster, node, now| {
            self.take_report(record, (cluster, node), &key, report, now)?;
            let failure = record.launch_reported(&fields);
            Ok((record.config_reported(node, &fields, now), failure))
        });
        let (news, failure) = reported.await?;
        self.log_launch_failure(node, failure);
        if let Some(news) = news {
            (self.fleet).log_event(&node.name, format!("applied its configuration; {news}"));
        }
        Ok(String::new())
    }

    /// Takes the hash of the key that a node is about to use, or why it has none.
    pub async fn next_key(&self, caller: &Caller, fields: Fields<'_>) -> Answer {
        let view = self.fleet.view();
        let key = credential(caller, &fields)?;
        let node = self.reporter(&view, caller.address)?;
        let next = match fields.text("failed") {
            Some(why) => Err(why),
            None => Ok(required(&fields, "next_key")?),
        };
        transition(&self.fleet, node, |record, _, _, _| {
            record.announce_key(&key, next)
        })
        .await?;
        Ok(String::new())
    }

    fn new_key_script(&self, view: &View, node: &Node) -> Option<String> {
        let script = (self.documents).serve(view, node, None, Document::NewKey, Disclosure::Masked);
        match self.fleet.record(&node.name).needs_a_new_key(&view.cluster) {
            true => script,
            false => Some(format!("ONLY_TO_TLS=yes\n{}", script?)),
        }
    }

    /// The node at this address that we boot, or that we adopted.
    fn reporter<'a>(&self, view: &'a View, client: Ipv4Addr) -> Result<&'a Node, Refusal> {
        let is_known =
            |node: &&Node| node.is_ours() || self.fleet.record(&node.name).may_sign_in(node);
        let node = view.cluster.node_at(client).filter(is_known);
        node.ok_or_else(|| not_a_node(client))
    }

    fn take_report(
        &self,
        record: &mut Record,
        (cluster, node): (&Cluster, &Node),
        key: &Credential,
        report: Report,
        now: Timestamp,
    ) -> Result<(), Denied> {
        let (before, to_batch) = (record.report().cloned(), hands_over(cluster, node));
        let breaker = &mut self.failure_counts.breaker.lock();
        record.reported(key, node, report, to_batch, breaker, now)?;
        if let Some((before, after)) = before.zip(record.report()) {
            for change in after.feature_changes(&before) {
                self.fleet.log_event(&node.name, change);
            }
        }
        self.wake_rollout_of(record);
        Ok(())
    }

    fn wake_rollout_of(&self, record: &Record) {
        if record.rollout_stage().is_out() {
            self.rollouts.wake.notify_one();
        }
    }

    fn log_launch_failure(&self, node: &Node, failure: Option<String>) {
        if let Some(why) = failure {
            (self.fleet).log_event(&node.name, format!("its test launch failed: {why}"));
        }
    }
}
