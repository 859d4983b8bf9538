//! What is asked of any batch system. Exit status 0 does not prove a change, so each is read back.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};

use super::handoff::our_reason;
use super::{BatchNode, Slurm, Step, Torque, Want, step};
use crate::inventory::{Batch, BatchKind, Cluster, Manage};
use crate::nodeset::fold;

/// Nodes by the names that the inventory has for them.
pub type Nodes = HashMap<String, BatchNode>;
/// By node, the ids of the jobs that are running, suspended or ending there.
pub type Jobs = HashMap<String, Vec<String>>;

/// They differ in how they learn which nodes there are: Slurm from a file, and Torque by command.
#[derive(Clone, Debug)]
pub enum Scheduler {
    Slurm(Slurm),
    Torque(Torque),
}

impl Scheduler {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let batch = cluster.site.batch.as_ref();
        let batch = batch.context("the inventory has no `batch` section")?;
        Ok(match batch.kind {
            BatchKind::Slurm => Self::Slurm(Slurm::of(cluster, batch)),
            BatchKind::Torque => Self::Torque(Torque::of(cluster, batch)),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Slurm(_) => "Slurm",
            Self::Torque(_) => "Torque",
        }
    }

    /// Every node that the server knows.
    pub async fn nodes(&self) -> Result<Nodes> {
        match self {
            Self::Slurm(slurm) => slurm.nodes().await,
            Self::Torque(torque) => torque.nodes().await,
        }
    }

    pub async fn jobs(&self) -> Result<Jobs> {
        match self {
            Self::Slurm(slurm) => slurm.jobs().await,
            Self::Torque(torque) => torque.jobs().await,
        }
    }

    /// Lets running jobs finish and no new ones start. A node that someone else holds keeps their
    /// reason.
    pub async fn drain(&self, names: &[impl AsRef<str>], reason: &str) -> Result<()> {
        let names = names.iter().map(AsRef::as_ref).collect();
        self.drain_each(&[(reason.to_owned(), names)].into()).await
    }

    /// [`Self::drain`] for many reasons, with one look at the cluster before and one after.
    pub async fn drain_each(&self, reasons: &BTreeMap<String, Vec<&str>>) -> Result<()> {
        let due = |reason: &str| {
            let want = Want::Held(reason.to_owned());
            move |node: &BatchNode| matches!(step(&want, Some(node)), Step::Drain(_))
        };
        let nodes = self.nodes().await?;
        for (reason, names) in reasons {
            let (names, reason) = (chosen(names, &nodes, due(reason)), our_reason(reason));
            match self {
                Self::Slurm(slurm) => slurm.hold(&names, &nodes, &reason).await?,
                Self::Torque(torque) => torque.hold(&names, &nodes, &reason).await?,
            }
        }
        let nodes = self.nodes().await?;
        (reasons.iter())
            .try_for_each(|(reason, names)| self.confirm(names, &nodes, due(reason), "drain"))
    }

    /// Returns nodes to service, except those that someone else holds. They count as responding
    /// only once their daemon has registered anew, so look again until [`step`] is settled.
    pub async fn resume(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let due = |node: &BatchNode| step(&Want::InService, Some(node)) == Step::Resume;
        let nodes = self.nodes().await?;
        let resumed = chosen(names, &nodes, due);
        match self {
            Self::Slurm(slurm) => slurm.release(&resumed, &nodes).await?,
            Self::Torque(torque) => torque.release(&resumed, &nodes).await?,
        }
        self.confirm(names, &self.nodes().await?, due, "resume")
    }

    fn confirm(
        &self,
        names: &[impl AsRef<str>],
        nodes: &Nodes,
        due: impl Fn(&BatchNode) -> bool,
        verb: &str,
    ) -> Result<()> {
        let (system, left) = (self.name(), chosen(names, nodes, due));
        let hint = match self {
            Self::Slurm(_) => "",
            Self::Torque(_) => "; is this account among the server's `managers`?",
        };
        ensure!(
            left.is_empty(),
            "{system} did not {verb} {}{hint}",
            fold(left)
        );
        let names = names.iter().map(AsRef::as_ref);
        let unknown: Vec<_> = names.filter(|name| !nodes.contains_key(*name)).collect();
        ensure!(
            unknown.is_empty(),
            "{system} does not know {}",
            fold(unknown)
        );
        Ok(())
    }
}

pub(super) fn chosen<'a>(
    names: &'a [impl AsRef<str>],
    nodes: &Nodes,
    wanted: impl Fn(&BatchNode) -> bool,
) -> Vec<&'a str> {
    let names = names.iter().map(AsRef::as_ref);
    (names.filter(|name| nodes.get(*name).is_some_and(&wanted))).collect()
}

pub(super) fn require_writable(batch: &Batch) -> Result<()> {
    ensure!(
        batch.manage != Manage::Observe,
        "the batch system is not ours to change: the inventory says `manage: observe`"
    );
    Ok(())
}
