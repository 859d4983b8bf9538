//! What an `apply` may do to running nodes only when forced.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::Daemon;
use super::handoff::hands_over;
use super::view::View;
use crate::batch::{self, BatchNode, Scheduler};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::Record;
use crate::nodeset::fold;

/// What would be done to some nodes, and why that hurts.
type Harm = (&'static str, &'static str);

impl Daemon {
    pub(super) async fn refuse_harm(&self, before: &View, after: &View) -> Result<()> {
        let (old, new) = (&*before.cluster, &*after.cluster);
        batch::queues::refuse_stranding(old.site.batch.as_ref(), new.site.batch.as_ref()).await?;
        // A new name for the same slot keeps its machine, and so is harmless.
        let changes_machine = |node: &Node| {
            let edited = new
                .node_at(node.address)
                .filter(|edited| !after.has_typed_macs(edited));
            !node.macs.is_empty()
                && !before.has_typed_macs(node)
                && edited.is_some_and(|edited| {
                    edited.macs != node.macs && new.slot_of(edited) != old.slot_of(node)
                })
        };
        let leaves_batch = |node: &Node| {
            hands_over(old, node)
                && batch::takes(node)
                && new.site.batch.is_some()
                && !new.node(&node.name).is_some_and(batch::takes)
        };
        let jobs = match old.nodes().iter().any(leaves_batch) {
            true => scheduler_view(old).await,
            false => None,
        };
        let mut harmed: BTreeMap<Harm, Vec<&str>> = BTreeMap::new();
        for node in old.nodes() {
            let record = self.fleet.record(&node.name);
            let may_have_jobs = match &jobs {
                Some(known) => known.get(&node.name).is_some_and(|there| there.has_jobs),
                None => record.installed.is_some(),
            };
            let jobs_end = may_have_jobs && leaves_batch(node);
            let rebound = (
                "change the learned MACs of",
                "whose manager or slot is now another",
            );
            let harm = harm_to(node, &record, old, new)
                .or(changes_machine(node).then_some(rebound))
                .or(jobs_end.then_some(("take out of the batch system", "which may have jobs")));
            if let Some(harm) = harm {
                harmed.entry(harm).or_default().push(&node.name);
            }
        }
        if harmed.is_empty() {
            return Ok(());
        }
        let describe =
            |((deed, why), nodes): (Harm, Vec<&str>)| format!("{deed} {}, {why}", fold(nodes));
        let harms: Vec<_> = harmed.into_iter().map(describe).collect();
        bail!(
            "this would {}; add --force if that is meant",
            harms.join("; and ")
        )
    }
}

async fn scheduler_view(cluster: &Cluster) -> Option<HashMap<String, BatchNode>> {
    let scheduler = Scheduler::new(cluster).ok()?;
    scheduler.nodes().await.ok()
}

/// An installed node has its name, its address, its key and the head's address on its own disk.
fn harm_to(node: &Node, record: &Record, old: &Cluster, new: &Cluster) -> Option<Harm> {
    let edited = new.node(&node.name);
    if record.is_being_written()
        && edited.is_none_or(|node| record.void_arming(new, node, Timestamp::now()).is_some())
    {
        return Some(("stop the install of", "whose disk is already erased"));
    }
    record.installed.as_ref()?;
    let deed = match edited {
        None => "remove or rename",
        Some(edited) if edited.address != node.address => "readdress",
        Some(edited) if new.head_url(edited) != old.head_url(node) => "move the head away from",
        Some(_) if !record.is_managed(node) => return None,
        Some(edited) if !record.is_managed(edited) => "stop managing",
        Some(_) if record.is_adopted() => return None,
        Some(edited) if edited.settings.boot != node.settings.boot => "change `boot` on",
        Some(_) => return None,
    };
    let why = match record.is_adopted() {
        true => "which we adopted and which could then fail to report in",
        false => "which we installed and which could then fail to report in",
    };
    Some((deed, why))
}
