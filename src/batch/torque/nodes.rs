//! Listing Torque's nodes and jobs, and draining and resuming nodes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Torque;
use super::listing::{self, NOTE_LIMIT, THEN};
use crate::batch::command::{NAMES_PER_COMMAND, failure_output, require_writable};
use crate::batch::names::entries;
use crate::batch::node::{Listing, OURS};
use crate::batch::{BatchNode, Condition, JobIds, Nodes};

/// How `pbsnodes` fails on a server that has none, from one version to another.
const NO_NODES: [&str; 2] = ["No nodes found", "has no node list"];
/// How `qselect` refuses an account that is no manager.
const NOT_PERMITTED: &str = "insufficient permission";
/// The criterion for suspended jobs. `qselect` refuses the state `S`, so this is none of the others.
const SUSPENDED: [&str; 2] = ["-s", ".ne.CEHQRTW"];

impl Torque {
    pub(super) async fn list_nodes(&self) -> Result<Nodes> {
        Ok(self.list().await?.0)
    }

    pub(super) async fn list_jobs(&self) -> Result<JobIds> {
        Ok(self.list().await?.1)
    }

    async fn list(&self) -> Result<(Nodes, JobIds)> {
        self.require_all_jobs().await?;
        // A node does not list the jobs that are suspended on it, and one may be resumed as we look.
        let before = self.qselect(SUSPENDED).await?;
        let nodes = match self.pbsnodes(&["-a"]).await {
            Err(error)
                if NO_NODES
                    .iter()
                    .any(|text| failure_output(&error).contains(text)) =>
            {
                String::new()
            }
            result => result?,
        };
        let ids = format!("{before} {}", self.qselect(SUSPENDED).await?);
        let there = |id: &str| match &self.server {
            Some(server) if !id.contains('@') => format!("{id}@{server}"),
            _ => id.to_owned(),
        };
        let mut ids = Vec::from_iter(ids.split_whitespace().map(there));
        ids.sort_unstable();
        ids.dedup();
        let mut suspended = String::new();
        for ids in ids.chunks(NAMES_PER_COMMAND) {
            let mut words = vec!["qstat", "-f"];
            words.extend(ids.iter().map(String::as_str));
            suspended += &self.run(&words).await?;
        }
        Ok(listing::parse(&nodes, &suspended, &self.names))
    }

    /// Fails unless this account sees every job. By default Torque leaves other users' out, with
    /// no error, and a node with a suspended job would pass for idle.
    async fn require_all_jobs(&self) -> Result<()> {
        // Only a manager may name this resource.
        match self.qselect(["-l", "neednodes.eq.none"]).await {
            Err(error) if failure_output(&error).contains(NOT_PERMITTED) => {}
            result => return result.map(drop),
        }
        let server = self.qmgr("list server").await?;
        ensure!(
            server.contains("query_other_jobs = True"),
            "Torque hides other users' jobs from this account; add it to the server's `managers`, or run `qmgr -c 'set server query_other_jobs = true'`"
        );
        Ok(())
    }

    /// Drains nodes. A note that someone else left on a node in service is kept after ours.
    pub(super) async fn set_offline(
        &self,
        names: &[&str],
        nodes: &Nodes,
        reason: &str,
    ) -> Result<()> {
        let note = |listing: &Listing| match &listing.others_note {
            Some(theirs) => {
                let room = NOTE_LIMIT.saturating_sub(THEN.len() + theirs.len());
                let ours = &reason[..room.max(OURS.len()).min(reason.len())];
                let note = format!("{ours}{THEN}{theirs}");
                note[..note.floor_char_boundary(NOTE_LIMIT)].to_owned()
            }
            None => reason.to_owned(),
        };
        self.annotate(&["-o"], &entries(names, nodes), note).await
    }

    pub(super) async fn set_online(&self, names: &[&str], nodes: &Nodes) -> Result<()> {
        // After a quick reinstall the server may not have missed the old system's MOM. `-r` keeps
        // jobs away until the new one reports, but a node with jobs must not look down.
        for (flag, has_jobs) in [("-r", false), ("-c", true)] {
            let mut due = entries(names, nodes);
            due.retain(|node| node.drained && node.has_jobs == has_jobs);
            self.mark(&[flag], &due).await?;
        }
        // The note goes last: an offline node without it would look like someone else's.
        let nodes = self.list_nodes().await?;
        let mut released = entries(names, &nodes);
        released.retain(|node| !node.drained && node.condition == Condition::HeldByUs);
        let theirs = |listing: &Listing| listing.others_note.clone().unwrap_or_default();
        self.annotate(&[], &released, theirs).await
    }

    async fn annotate(
        &self,
        flags: &[&str],
        nodes: &[&BatchNode],
        note: impl Fn(&Listing) -> String,
    ) -> Result<()> {
        let mut by_note: BTreeMap<String, Vec<&BatchNode>> = BTreeMap::new();
        for &node in nodes {
            by_note.entry(note(&node.listing)).or_default().push(node);
        }
        for (note, nodes) in &by_note {
            let flags = [flags, &["-N", note.as_str()]].concat();
            self.mark(&flags, nodes).await?;
        }
        Ok(())
    }

    /// Runs `pbsnodes` with `flags` on `nodes`. It succeeds even if the server refuses.
    async fn mark(&self, flags: &[&str], nodes: &[&BatchNode]) -> Result<()> {
        require_writable(&self.batch)?;
        for nodes in nodes.chunks(NAMES_PER_COMMAND) {
            let mut words = flags.to_vec();
            words.extend(nodes.iter().map(|node| node.listing.name.as_str()));
            self.pbsnodes(&words).await?;
        }
        Ok(())
    }
}
