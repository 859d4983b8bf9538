//! Keeping the controller running with the files that the inventory gives.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::Slurm;
use super::beside::{self, GRES};
use super::hardware::NodeFiles;
use super::{config, jobs};
use crate::batch::file::{self, is_foreign, text_at};
use crate::batch::pass::{HeldBack, Retry};
use crate::batch::undo::Texts;
use crate::batch::{BatchFile, Pass, PassOutcome, is_scheduled};
use crate::inventory::Manage;

/// While nodes fall idle one by one, loads are this many times their own length apart. Each holds up
/// the controller and every slurmd.
const PAUSE_FACTOR: u32 = 10;
const UNDECIDED: &str = "provision does not confine this cluster's jobs to their cores, memory and \
    devices, as it does on a new one; set `batch.confine` to true, or to false to leave it so";

/// Puts the files in service, unless the last try failed and the next is not yet due.
pub async fn sync(slurm: &Slurm, pass: &Pass<'_>, outcome: &mut PassOutcome) {
    let batch = &slurm.batch;
    let last = (pass.before.unwritten.as_ref()).filter(|last| last.0 == *batch);
    let failure = match last.map(|last| &last.1) {
        Some(last) if !last.is_due() => Some(last.clone()),
        last => (render_and_install(slurm, pass, outcome).await.err())
            .map(|error| Retry::after(last, format!("{error:#}"))),
    };
    (outcome.faults).extend(failure.as_ref().map(|last| last.why.clone()));
    (outcome.notices).extend(outcome.held_back.as_ref().map(|held| held.notice.clone()));
    let is_undecided = batch.manage == Manage::All && batch.confine.is_none();
    if is_undecided && config::confines(batch).is_ok_and(|confines| !confines) {
        outcome.notices.push(UNDECIDED.into());
    }
    outcome.unwritten = failure.map(|failure| (batch.clone(), failure));
}

async fn render_and_install(
    slurm: &Slurm,
    pass: &Pass<'_>,
    outcome: &mut PassOutcome,
) -> Result<()> {
    // A site whose nodes are all in its own configuration is spared a restart of its controller.
    let has_nodes = pass.cluster.nodes().iter().any(is_scheduled);
    if slurm.batch.manage == Manage::Nodes && !has_nodes && !slurm.batch.config.exists() {
        return Ok(());
    }
    let files = (pass.render)()?;
    let text = file::text_for(&files, &slurm.batch.config).unwrap_or_default();
    let digest = file::digest(text.as_bytes());
    let waits = |held: &HeldBack| held.digest == digest && Instant::now() < held.due;
    outcome.held_back = pass.before.held_back.clone().filter(waits);
    if outcome.held_back.is_some() {
        return Ok(());
    }
    let _loading = pass.loading.lock().await;
    let began = Instant::now();
    let held = install(slurm, &files).await?;
    outcome.held_back = (!held.is_empty()).then(|| HeldBack {
        digest,
        notice: format!(
            "Slurm keeps the old CPUs or GPUs of {}, since a change would end their jobs; each \
             changes once it has none, which `provision drain` hastens",
            jobs::names(&held)
        ),
        due: Instant::now() + began.elapsed() * PAUSE_FACTOR,
    });
    Ok(())
}

/// Fails if Slurm would not take a whole slurm.conf of ours now. It changes nothing.
pub async fn vet(slurm: &Slurm, files: &[BatchFile]) -> Result<()> {
    let batch = &slurm.batch;
    match file::text_for(files, &batch.config).filter(|_| batch.manage == Manage::All) {
        Some(text) if text_at(&file::loaded_path(&batch.config))? != text => {
            slurm.try_config(text).await?;
            match slurm.new_for_every_job(text)? {
                Some(key) if slurm.ping().await.is_ok() => slurm.require_no_job(key).await,
                Some(_) => slurm.spare_unseen_jobs(text).await,
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// Makes the controller run with `files`, and returns the nodes whose hardware must wait for that.
pub async fn install(slurm: &Slurm, files: &[BatchFile]) -> Result<BTreeSet<String>> {
    let batch = &slurm.batch;
    let Some(text) = file::text_for(files, &batch.config) else {
        return Ok(BTreeSet::new());
    };
    let mut beside = Texts::new();
    for name in beside::ALL.iter().filter(|_| batch.manage == Manage::All) {
        let path = batch.config.with_file_name(name);
        let wanted = files.iter().find(|file| file.name == *name);
        ensure!(
            wanted.is_none() || !is_foreign(&text_at(&path)?),
            "{} is not ours, and the inventory needs one; move it aside, and keep its rules in a template",
            path.display()
        );
        beside.insert(name.to_string(), wanted.map(|file| file.text.clone()));
    }
    let mut new = NodeFiles {
        conf: text.to_owned(),
        gres: beside.get(GRES).cloned().flatten(),
    };
    let mut held = BTreeSet::new();
    if let Some(drift) = slurm.drift(text)? {
        (new, held) = slurm.hold_back(new).await.context(drift)?;
        beside.entry(GRES.into()).and_modify(|it| *it = new.gres);
    }
    let text = &new.conf;
    let drift = slurm.drift(text)?;
    let drift = drift.unwrap_or_else(|| format!("{} was being loaded", batch.config.display()));
    let installed = slurm.install_config(text, &beside).await;
    if installed.with_context(|| drift.clone())? {
        tracing::info!("batch system: {drift}; it is now written and loaded");
    }
    Ok(held)
}
