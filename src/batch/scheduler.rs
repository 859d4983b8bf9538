//! What is asked of any batch system. Exit status 0 does not prove a change, so each is read back.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;

use super::change::{Change, file_changes};
use super::handoff::our_reason;
use super::node::chosen;
use super::{
    BatchFile, BatchNode, JobIds, LabScheduler, Measured, Nodes, Pass, PassOutcome, Step, Want,
    step,
};
use crate::inventory::{Batch, Cluster, Controller, Diagnostics, Node};
use crate::lifecycle::Record;
use crate::nodeset::fold;
use crate::render::Templates;

/// One kind of batch system. The first five methods are enough to list, drain and resume nodes
/// that the site has told it of. The others do nothing by default.
#[async_trait]
pub trait Scheduler: Send + Sync {
    /// The inventory's `batch` section.
    fn batch(&self) -> &Batch;

    /// Every node that the server knows.
    async fn nodes(&self) -> Result<Nodes>;

    /// The jobs on each node.
    async fn jobs(&self) -> Result<JobIds>;

    /// Asks the server to start no job on `names`, for `reason`. `nodes` were listed just before.
    /// Callers use `drain`, which reads the change back.
    async fn hold(&self, names: &[&str], nodes: &Nodes, reason: &str) -> Result<()>;

    /// Asks the server to return `names` to service. Callers use `resume`, which reads that back.
    async fn release(&self, names: &[&str], nodes: &Nodes) -> Result<()>;

    /// What nodes must match of the server, if anything. `known` is its last answer.
    async fn controller(&self, _known: Option<&Controller>) -> Result<Option<Controller>> {
        Ok(None)
    }

    // Advice, checks and rehearsals.

    /// What to suggest when a drain or a resume gave no error, and had no effect.
    fn hint_if_ignored(&self) -> Option<&'static str> {
        None
    }

    /// Adds to `provision check` what the server would not take of the cluster's nodes.
    fn check(&self, _cluster: &Cluster, _diagnostics: &mut Diagnostics) {}

    /// Whether the server cannot answer yet, because `serve` has to write its files and start it.
    fn awaits_first_start(&self) -> bool {
        false
    }

    /// How a rehearsal runs one of its own. Without that, it rehearses with no batch system.
    fn lab(&self) -> Option<&'static LabScheduler> {
        None
    }

    // Its files.

    /// All that the batch system is given. The first file says what the queues are.
    fn render(
        &self,
        _cluster: &Cluster,
        _templates: &Templates,
        _measured: &dyn Fn(&Node) -> Measured,
    ) -> Result<Vec<BatchFile>> {
        Ok(Vec::new())
    }

    /// Fails if the server would not take `files`, which stops an `apply`. It changes nothing.
    async fn vet(&self, _files: &[BatchFile]) -> Result<()> {
        Ok(())
    }

    /// Fails if a move to the settings `new` would end jobs, for which an `apply` needs `--force`.
    async fn refuse_stranding(&self, _new: &Batch) -> Result<()> {
        Ok(())
    }

    // Each pass of the daemon, in this order. Neither runs with `manage: observe`.

    /// Keeps the server running with the right files. Nodes are listed afterwards.
    async fn sync_files(&self, _pass: &Pass<'_>, _outcome: &mut PassOutcome) {}

    /// Adds, changes and removes nodes by command. `known` is what the server has, before and after.
    async fn sync_members(
        &self,
        _pass: &Pass<'_>,
        _known: &mut Nodes,
        _outcome: &mut PassOutcome,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether the server has `node` as its record describes it. Until then it is not resumed.
    fn is_current(&self, _node: &Node, _record: &Record, _there: Option<&BatchNode>) -> bool {
        true
    }

    // `batch plan` and `batch apply`.

    /// How `files` differ from those on disk.
    fn file_changes(&self, files: &[BatchFile]) -> Result<Vec<Change>> {
        file_changes(self.batch(), files, |_| false)
    }

    /// How the live queues differ from `declared`, the first file's text, in parts that fail apart.
    async fn live_changes(&self, _cluster: &Cluster, _declared: &str) -> Vec<Result<Vec<Change>>> {
        Vec::new()
    }

    /// Whether loading its files makes the queues. They are then loaded before any command is run,
    /// and otherwise after the last.
    fn has_queues_in_files(&self) -> bool {
        false
    }

    /// Writes `files`, and makes the server run with them.
    async fn load(&self, _files: &[BatchFile]) -> Result<()> {
        bail!("this batch system is given no files")
    }

    /// Prepares for the commands of `changes`, before the first is run.
    fn before_commands(&self, _changes: &[Change]) -> Result<()> {
        Ok(())
    }

    /// Runs one command of a change from [`Self::live_changes`].
    async fn run_command(&self, _words: &[String]) -> Result<()> {
        bail!("this batch system's queues are not changed by command")
    }
}

impl dyn Scheduler {
    /// Lets running jobs finish and no new ones start. A node that someone else holds keeps their
    /// reason.
    pub async fn drain(&self, names: &[impl AsRef<str>], reason: &str) -> Result<()> {
        let names = names.iter().map(AsRef::as_ref).collect();
        self.drain_each(&[(reason.to_owned(), names)].into()).await
    }

    /// [`Self::drain`] for many reasons, with one listing of the nodes before and one after.
    pub async fn drain_each(&self, reasons: &BTreeMap<String, Vec<&str>>) -> Result<()> {
        let due = |reason: &str| {
            let want = Want::Held(reason.to_owned());
            move |node: &BatchNode| matches!(step(&want, Some(node)), Step::Drain(_))
        };
        let nodes = self.nodes().await?;
        for (reason, names) in reasons {
            let (names, reason) = (chosen(names, &nodes, due(reason)), our_reason(reason));
            self.hold(&names, &nodes, &reason).await?;
        }
        let nodes = self.nodes().await?;
        (reasons.iter())
            .try_for_each(|(reason, names)| self.confirm(names, &nodes, due(reason), "drain"))
    }

    /// Returns nodes to service, except those that someone else holds. They count as responding
    /// only once their daemon has registered anew, so poll until [`step`] is settled.
    pub async fn resume(&self, names: &[impl AsRef<str>]) -> Result<()> {
        let due = |node: &BatchNode| step(&Want::InService, Some(node)) == Step::Resume;
        let nodes = self.nodes().await?;
        let resumed = chosen(names, &nodes, due);
        self.release(&resumed, &nodes).await?;
        self.confirm(names, &self.nodes().await?, due, "resume")
    }

    /// Fails if any of `names` is still `due` for the change, or is unknown to the server.
    fn confirm(
        &self,
        names: &[impl AsRef<str>],
        nodes: &Nodes,
        due: impl Fn(&BatchNode) -> bool,
        verb: &str,
    ) -> Result<()> {
        let (system, left) = (self.batch().kind.facts().title, chosen(names, nodes, due));
        let hint = self.hint_if_ignored().map(|hint| format!("; {hint}"));
        let hint = hint.unwrap_or_default();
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
