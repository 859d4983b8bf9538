//! Sparing running jobs when Slurm's files change.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::Slurm;
use super::beside::GRES;
use super::by_hand::Undo;
use super::hardware::{InService, NodeFiles};
use super::records::setting;
use crate::batch::{Nodes, file};
use crate::inventory::Manage;
use crate::nodeset::fold;
use crate::text::{counted, printable};

/// The settings by which every job is tracked and counted. One that started under others would be
/// lost, or would have its memory given to its neighbours.
const FOR_EVERY_JOB: [&str; 4] = [
    "ProctrackType",
    "TaskPlugin",
    "SelectType",
    "SelectTypeParameters",
];
const RUNNING: [&str; 5] = [
    "squeue",
    "--all",
    "--noheader",
    "--states=R,S,ST,CF,CG",
    "--format=%i",
];

impl Slurm {
    /// `new`, except that nodes with jobs keep their hardware, and those nodes.
    pub(super) async fn hold_back(&self, new: NodeFiles) -> Result<(NodeFiles, BTreeSet<String>)> {
        self.ensure_include()?;
        let is_up = self.ping().await.is_ok();
        let now = self.in_service(&new.conf, is_up).await?;
        let mut held = now.changed_by(&new);
        // The saved state of a controller that is away may have jobs anywhere.
        if is_up && !held.is_empty() {
            held = busy(&held, &self.list_nodes().await?);
        }
        Ok(match held.is_empty() {
            true => (new, held),
            false => (now.hold(&new, &held), held),
        })
    }

    /// Makes our include file if it is missing. The site's file names it already, so no command
    /// works without it.
    pub(super) fn ensure_include(&self) -> Result<()> {
        let path = &self.batch.config;
        match *path == self.slurm_conf || path.exists() {
            true => Ok(()),
            false => file::replace(path, &file::seal("")),
        }
    }

    /// The hardware that the controller has for the nodes of `conf`.
    pub(super) async fn in_service(&self, conf: &str, is_up: bool) -> Result<InService> {
        let path = &self.batch.config;
        let (undo, loaded) = (Undo::read(path)?, file::last_good(path)?);
        // After an edit, or a change that was cut short, it may run with either file.
        let is_sure = !undo.is_open() && loaded == file::read_text(path)?;
        let gres = match self.batch.manage {
            Manage::All => file::read_text(&path.with_file_name(GRES)).unwrap_or_default(),
            Manage::Nodes | Manage::Observe => None,
        };
        let mut now = InService::from_files(NodeFiles {
            conf: loaded.or(undo.good).unwrap_or_default(),
            gres: gres.filter(|text| file::was_ours(text)),
        });
        // A node that is new to our file may come from the site's own, with its jobs.
        if is_up && !(is_sure && now.covers(conf)) {
            now.learn(&self.show("nodes").await?, !is_sure);
        }
        Ok(now)
    }

    /// Notes that `changed` are about to change, and tells whether a job could start on one first.
    pub(super) async fn begin_change(&self, changed: &BTreeSet<String>) -> Result<bool> {
        if changed.is_empty() {
            return Ok(false);
        }
        let nodes = self.list_nodes().await?;
        self.note_changed(changed, &nodes)?;
        let is_open = |name: &String| nodes.get(name).is_none_or(|node| !node.drained);
        Ok(changed.iter().any(is_open))
    }

    /// Fails if one of `changed` has a job.
    pub(super) async fn require_idle(&self, changed: &BTreeSet<String>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let busy = busy(changed, &self.list_nodes().await?);
        ensure!(
            busy.is_empty(),
            "it waits, since it would end the jobs on {}",
            names(&busy)
        );
        Ok(())
    }

    /// The first of the settings for every job that `text` changes.
    pub(super) fn new_for_every_job(&self, text: &str) -> Result<Option<&'static str>> {
        let Some(old) = file::last_good(&self.batch.config)? else {
            return Ok(None);
        };
        let value = |conf, key| setting(conf, key).map(str::to_lowercase);
        let differs = |key: &&'static str| value(&old, *key) != value(text, *key);
        Ok(FOR_EVERY_JOB.into_iter().find(differs))
    }

    /// Fails if `text` may harm jobs of a controller that does not answer us.
    pub(super) async fn spare_unseen_jobs(&self, text: &str) -> Result<()> {
        let loaded = file::loaded_path(&self.batch.config);
        if let Some(key) = self.new_for_every_job(text)? {
            bail!(
                "Slurm's {key} can change only while no job runs, and the controller does not \
                 answer; start it or, if it cannot start as it is, remove {}",
                loaded.display()
            );
        }
        // With the site's slurm.conf moved aside, only ours leads to a controller that still runs.
        let is_first = self.batch.manage == Manage::All && !loaded.exists();
        if is_first && self.try_on(text, &["scontrol", "ping"]).await.is_ok() {
            let count = self.try_on(text, &RUNNING).await?.lines().count();
            ensure!(
                count == 0,
                "the controller runs with another slurm.conf and has {}, which ours could end; \
                 put that file back, drain the compute nodes, and let their jobs end",
                counted(count, "job")
            );
        }
        Ok(())
    }

    /// Fails if any job runs, since the setting `key` is to change.
    pub(super) async fn require_no_job(&self, key: &str) -> Result<()> {
        let count = self.run(&RUNNING).await?.lines().count();
        ensure!(
            count == 0,
            "Slurm's {key} can change only while no job runs, and it has {}; drain the compute \
             nodes, and let their jobs end",
            counted(count, "job")
        );
        Ok(())
    }
}

fn busy(names: &BTreeSet<String>, nodes: &Nodes) -> BTreeSet<String> {
    let has_jobs = |name: &&String| nodes.get(*name).is_some_and(|node| node.has_jobs);
    names.iter().filter(has_jobs).cloned().collect()
}

/// `nodes` for a message.
pub fn names(nodes: &BTreeSet<String>) -> String {
    printable(&fold(nodes.iter().map(String::as_str)), 200)
}
