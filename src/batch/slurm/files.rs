//! Keeping the controller running with the files that the inventory gives.

use anyhow::{Context, Result, ensure};

use super::Slurm;
use super::config::BESIDE_SLURM_CONF;
use crate::batch::file::{self, is_foreign, text_at};
use crate::batch::pass::Retry;
use crate::batch::undo::Texts;
use crate::batch::{BatchFile, Pass, PassOutcome, is_scheduled};
use crate::inventory::Manage;

/// Puts the files in service, unless the last try failed and the next is not yet due.
pub async fn sync(slurm: &Slurm, pass: &Pass<'_>, outcome: &mut PassOutcome) {
    let batch = &slurm.batch;
    let last = (pass.before.unwritten.as_ref()).filter(|last| last.0 == *batch);
    let failure = match last.map(|last| &last.1) {
        Some(last) if !last.is_due() => Some(last.clone()),
        last => (render_and_install(slurm, pass).await.err())
            .map(|error| Retry::after(last, format!("{error:#}"))),
    };
    (outcome.faults).extend(failure.as_ref().map(|last| last.why.clone()));
    outcome.unwritten = failure.map(|failure| (batch.clone(), failure));
}

async fn render_and_install(slurm: &Slurm, pass: &Pass<'_>) -> Result<()> {
    // A site whose nodes are all in its own configuration is spared a restart of its controller.
    let has_nodes = pass.cluster.nodes().iter().any(is_scheduled);
    if slurm.batch.manage == Manage::Nodes && !has_nodes && !slurm.batch.config.exists() {
        return Ok(());
    }
    let files = (pass.render)()?;
    let _loading = pass.loading.lock().await;
    install(slurm, &files).await
}

/// Fails if Slurm would not take a whole slurm.conf of ours. It changes nothing.
pub async fn vet(slurm: &Slurm, files: &[BatchFile]) -> Result<()> {
    let batch = &slurm.batch;
    match file::text_for(files, &batch.config).filter(|_| batch.manage == Manage::All) {
        Some(text) if text_at(&file::loaded_path(&batch.config))? != text => {
            slurm.try_config(text).await
        }
        _ => Ok(()),
    }
}

/// Makes the controller run with `files`.
pub async fn install(slurm: &Slurm, files: &[BatchFile]) -> Result<()> {
    let batch = &slurm.batch;
    let Some(text) = file::text_for(files, &batch.config) else {
        return Ok(());
    };
    let mut beside = Texts::new();
    for name in BESIDE_SLURM_CONF
        .iter()
        .filter(|_| batch.manage == Manage::All)
    {
        let path = batch.config.with_file_name(name);
        let wanted = files.iter().find(|file| file.name == *name);
        ensure!(
            wanted.is_none() || !is_foreign(&text_at(&path)?),
            "{} is not ours, and the inventory needs one; move it aside, and keep its rules in a template",
            path.display()
        );
        beside.insert(name.to_string(), wanted.map(|file| file.text.clone()));
    }
    let drift = slurm.drift(text)?;
    let drift = drift.unwrap_or_else(|| format!("{} was being loaded", batch.config.display()));
    let installed = slurm.install_config(text, &beside).await;
    if installed.with_context(|| drift.clone())? {
        tracing::info!("batch system: {drift}; it is now written and loaded");
    }
    Ok(())
}
