//! Torque, scheduled by Maui or by `pbs_sched`. It learns its nodes and queues by command, and only
//! Maui has a file.

mod client;
mod config;
mod directives;
mod listing;
mod maui;
mod member;
mod membership;
mod nodes;
mod queues;

use anyhow::Result;
use async_trait::async_trait;
pub use client::Torque;
use membership::{LEFT, Membership};

use super::change::{Change, file_changes};
use super::{BatchFile, BatchNode, JobIds, Measured, Nodes, Pass, PassOutcome, Scheduler, file};
use crate::inventory::{Batch, Cluster, Diagnostics, Manage, Node};
use crate::lifecycle::Record;
use crate::render::Templates;

#[async_trait]
impl Scheduler for Torque {
    fn batch(&self) -> &Batch {
        &self.batch
    }

    async fn nodes(&self) -> Result<Nodes> {
        self.list_nodes().await
    }

    async fn jobs(&self) -> Result<JobIds> {
        self.list_jobs().await
    }

    async fn hold(&self, names: &[&str], nodes: &Nodes, reason: &str) -> Result<()> {
        self.set_offline(names, nodes, reason).await
    }

    async fn release(&self, names: &[&str], nodes: &Nodes) -> Result<()> {
        self.set_online(names, nodes).await
    }

    fn hint_if_ignored(&self) -> Option<&'static str> {
        Some("is this account among the server's `managers`?")
    }

    fn check(&self, cluster: &Cluster, diagnostics: &mut Diagnostics) {
        if self.batch.manage != Manage::Observe {
            self.roll.check(cluster, diagnostics);
        }
    }

    fn render(
        &self,
        cluster: &Cluster,
        templates: &Templates,
        _measured: &dyn Fn(&Node) -> Measured,
    ) -> Result<Vec<BatchFile>> {
        config::render(cluster, &self.batch, templates)
    }

    async fn sync_files(&self, pass: &Pass<'_>, outcome: &mut PassOutcome) {
        if maui::is_ours(&self.batch) {
            let _loading = pass.loading.lock().await;
            let failure = maui::recover(&self.batch).await.err();
            outcome.faults.extend(failure.map(|why| format!("{why:#}")));
        }
    }

    async fn sync_members(
        &self,
        pass: &Pass<'_>,
        known: &mut Nodes,
        outcome: &mut PassOutcome,
    ) -> Result<()> {
        let membership = Membership { torque: self, pass };
        let leavers = membership.reconcile(known, outcome).await?;
        if !leavers.is_empty() {
            (self as &dyn Scheduler).drain(&leavers, LEFT).await?;
        }
        Ok(())
    }

    fn is_current(&self, node: &Node, record: &Record, there: Option<&BatchNode>) -> bool {
        self.has_as_recorded(node, record, there)
    }

    fn file_changes(&self, files: &[BatchFile]) -> Result<Vec<Change>> {
        file_changes(&self.batch, files, file::is_foreign)
    }

    async fn live_changes(&self, _cluster: &Cluster, declared: &str) -> Vec<Result<Vec<Change>>> {
        vec![queues::changes(self, declared).await]
    }

    async fn load(&self, files: &[BatchFile]) -> Result<()> {
        match file::text_for(files, &self.batch.config) {
            Some(text) => maui::install(&self.batch, text).await,
            None => Ok(()),
        }
    }

    fn before_commands(&self, changes: &[Change]) -> Result<()> {
        // Maui learns what a queue gains but never what it loses, so it must start again.
        match changes.iter().any(queues::is_of_a_queue) {
            true => maui::owe_restart(&self.batch),
            false => Ok(()),
        }
    }

    async fn run_command(&self, words: &[String]) -> Result<()> {
        self.qmgr(&words.join(" ")).await.map(drop)
    }
}
