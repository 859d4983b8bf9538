//! The scheduler's files on disk, compared with ours and put in service.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use similar::TextDiff;

use super::Change;
use crate::batch::config::{BESIDE_SLURM_CONF, File};
use crate::batch::undo::Texts;
use crate::batch::{Slurm, file, maui};
use crate::inventory::{Batch, BatchKind, Manage};

fn on_disk(files: &[File]) -> impl Iterator<Item = (&Path, &str)> {
    (files.iter()).filter_map(|file| Some((file.path.as_deref()?, file.text.as_str())))
}

fn text_at(path: &Path) -> Result<String> {
    Ok(file::read_text(path)?.unwrap_or_default())
}

fn is_foreign(text: &str) -> bool {
    !text.trim().is_empty() && !file::was_ours(text)
}

pub fn changes(batch: &Batch, files: &[File]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for (path, text) in on_disk(files) {
        let (live, mut change) = (text_at(path)?, Change::new(path.display().to_string()));
        if live != text {
            let diff = TextDiff::from_lines(file::body(&live), file::body(text));
            let diff = diff.unified_diff().context_radius(0).to_string();
            let lines = diff.lines().filter(|line| line.starts_with(['-', '+']));
            change.diff = lines.map(String::from).collect();
            change.needs_force = batch.kind == BatchKind::Torque && is_foreign(&live);
        } else if path == batch.config && text_at(&file::loaded_path(path))? != text {
            change.differs("loaded", Some("no"), Some("yes"));
        } else {
            continue;
        }
        changes.push(change);
    }
    Ok(changes)
}

/// Notes on disk that any Maui of ours must be restarted, so that no crash loses that.
pub fn owe_restart(batch: &Batch) -> Result<()> {
    let was_started = batch.configures_maui() && file::loaded_path(&batch.config).exists();
    match was_started && !is_restart_owed(batch) {
        true => file::record_loaded(&batch.config, ""),
        false => Ok(()),
    }
}

pub fn is_restart_owed(batch: &Batch) -> bool {
    let loaded = fs::metadata(file::loaded_path(&batch.config));
    batch.configures_maui() && loaded.is_ok_and(|file| file.len() == 0)
}

fn main_text<'a>(batch: &Batch, files: &'a [File]) -> Option<&'a str> {
    on_disk(files).find_map(|(path, text)| (path == batch.config).then_some(text))
}

/// Fails if Slurm would not take a whole slurm.conf of ours. It changes nothing.
pub async fn vet(batch: &Batch, files: &[File]) -> Result<()> {
    let is_ours = batch.kind == BatchKind::Slurm && batch.manage == Manage::All;
    match main_text(batch, files).filter(|_| is_ours) {
        Some(text) if text_at(&file::loaded_path(&batch.config))? != text => {
            Slurm::new(batch).vet(text).await
        }
        _ => Ok(()),
    }
}

/// Makes the scheduler run with `files`.
pub async fn install(batch: &Batch, files: &[File]) -> Result<()> {
    let Some(text) = main_text(batch, files) else {
        return Ok(());
    };
    if batch.kind == BatchKind::Torque {
        return maui::install(batch, text).await;
    }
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
    let slurm = Slurm::new(batch);
    let drift = slurm.drift(text)?;
    let drift = drift.unwrap_or_else(|| format!("{} was being loaded", batch.config.display()));
    let installed = slurm.install_config(text, &beside).await;
    if installed.with_context(|| drift.clone())? {
        tracing::info!("batch system: {drift}; it is now written and loaded");
    }
    Ok(())
}
