//! The scheduler's files on disk, compared with ours and put in service.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use similar::TextDiff;

use super::Change;
use crate::batch::config::{BESIDE_SLURM_CONF, File};
use crate::batch::{Slurm, command, file};
use crate::inventory::{Batch, BatchKind, Manage};

const ACCOUNTING: &str = "accounting_storage/slurmdbd";

fn on_disk(files: &[File]) -> impl Iterator<Item = (&Path, &str)> {
    (files.iter()).filter_map(|file| Some((file.path.as_deref()?, file.text.as_str())))
}

fn text_at(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&file::read(path)?.unwrap_or_default()).into_owned())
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

/// Makes the scheduler run with `files`.
pub async fn install(batch: &Batch, files: &[File]) -> Result<()> {
    let Some((path, text)) = on_disk(files).find(|(path, _)| *path == batch.config) else {
        return Ok(());
    };
    if batch.kind == BatchKind::Slurm {
        return install_for_slurm(batch, text, files).await;
    }
    file::replace(path, text)?;
    let shell = command::prefixed(&[], &["sh", "-c", &batch.reload]);
    command::output(shell, &batch.reload, command::RELOAD_LIMIT).await?;
    file::record_loaded(path, text)
}

async fn install_for_slurm(batch: &Batch, text: &str, files: &[File]) -> Result<()> {
    let slurm = Slurm::new(batch);
    let drift = slurm.drift(text)?;
    if batch.manage == Manage::All {
        if drift.is_some() {
            require_slurmdbd(batch, text).await?;
        }
        // First, since the controller does not start without those that its configuration names.
        for name in BESIDE_SLURM_CONF {
            let wanted = files.iter().find(|file| file.name == name);
            settle(batch.config.with_file_name(name), wanted)?;
        }
    }
    if let Some(drift) = drift {
        let installed = slurm.install_config(text).await;
        installed.with_context(|| drift.clone())?;
        tracing::info!("batch system: {drift}; it is now written and loaded");
    }
    Ok(())
}

fn settle(path: PathBuf, wanted: Option<&File>) -> Result<()> {
    let Some(wanted) = wanted else {
        // One that we cannot read is not ours.
        if let Ok(Some(text)) = file::read(&path)
            && file::layout(&text).is_some()
        {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        return Ok(());
    };
    ensure!(
        !is_foreign(&text_at(&path)?),
        "{} is not ours, and the inventory needs one; move it aside, and keep its rules in a template",
        path.display()
    );
    file::replace(&path, &wanted.text)
}

/// A controller that has never reached slurmdbd exits if it is told to use it and cannot.
async fn require_slurmdbd(batch: &Batch, text: &str) -> Result<()> {
    let loaded = text_at(&file::loaded_path(&batch.config))?;
    // Another host need not see a file that we write for the trial.
    let remote = command::is_remote(&batch.prefix);
    if remote || !text.contains(ACCOUNTING) || loaded.contains(ACCOUNTING) {
        return Ok(());
    }
    let mut trial = batch.clone();
    trial.config.add_extension("trial");
    // Asking takes no rights, and a sudo rule need not allow `env`.
    if trial.prefix.first().is_some_and(|it| it.ends_with("sudo")) {
        trial.prefix.clear();
    }
    file::replace(&trial.config, text)?;
    let answer = Slurm::new(&trial)
        .run(&["sacctmgr", "show", "cluster"])
        .await;
    fs::remove_file(&trial.config)?;
    answer.context(
        "fairshare needs slurmdbd, which does not answer, so slurm.conf is left as it is",
    )?;
    Ok(())
}
