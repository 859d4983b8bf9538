//! Putting Maui's file in service. Maui cannot check one, so the last good one is kept at hand.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::batch::command::{self, COMMAND_LIMIT};
use crate::batch::file;
use crate::batch::undo::{self, Texts};
use crate::inventory::{Batch, Manage};

/// The way back from a change of Maui's file. Nothing that was set by hand is kept.
type Undo = undo::Undo<()>;

/// Whether `maui.cfg` is ours.
pub fn is_ours(batch: &Batch) -> bool {
    batch.manage == Manage::All && !batch.policy.pbs_sched
}

/// Notes on disk that any Maui of ours must be restarted, so that no crash loses that.
pub fn owe_restart(batch: &Batch) -> Result<()> {
    let was_started = is_ours(batch) && file::loaded_path(&batch.config).exists();
    match was_started && !is_restart_owed(batch) {
        true => file::record_loaded(&batch.config, ""),
        false => Ok(()),
    }
}

pub fn is_restart_owed(batch: &Batch) -> bool {
    let loaded = fs::metadata(file::loaded_path(&batch.config));
    is_ours(batch) && loaded.is_ok_and(|file| file.len() == 0)
}

/// Restarts Maui with `text` as its file, or with the last good one if it does not come back.
pub async fn install(batch: &Batch, text: &str) -> Result<()> {
    let (path, mut undo) = (&batch.config, Undo::read(&batch.config)?);
    let before = ask(batch).await.ok();
    ensure!(
        !before.iter().any(|it| it.contains("currently stopped")),
        "someone has stopped Maui's scheduling, which a restart would resume; run `schedctl -r` first"
    );
    // Its commands may be out of our reach, and then only `reload` can tell of a failure.
    let answers = before.is_some() || undo.is_open();
    undo.remember(&Texts::new())?;
    undo.good = undo.good.take().or(file::read_text(path)?);
    if answers {
        undo.save()?;
    }
    file::record_loaded(path, "")?;
    file::replace(path, text)?;
    let outcome = match restart(batch, answers).await {
        Ok(()) => file::record_loaded(path, text),
        Err(error) if undo.good.as_deref() == Some(text) || undo.put_back()?.is_none() => {
            Err(error)
        }
        Err(error) => Err(match restart(batch, answers).await {
            Ok(()) => error.context("Maui runs again with the last good file"),
            Err(_) => error.context("the last good file is back, but its restart failed too"),
        }),
    };
    undo.close()?;
    outcome
}

/// Finishes a change during which we were killed.
pub async fn recover(batch: &Batch) -> Result<()> {
    let undo = Undo::read(&batch.config)?;
    if !undo.is_open() {
        return Ok(());
    }
    let mut outcome = Ok(());
    if ask(batch).await.is_err() {
        undo.put_back()?;
        outcome = restart(batch, true).await;
    }
    undo.close()?;
    outcome.context("Maui has not come back after a change of its file")
}

async fn ask(batch: &Batch) -> Result<String> {
    let diagnose = command::prefixed(&batch.prefix, &["diagnose", "-S"]);
    command::output(diagnose, "diagnose", COMMAND_LIMIT).await
}

async fn restart(batch: &Batch, answers: bool) -> Result<()> {
    command::reload(&batch.reload, &[]).await?;
    if answers {
        let answer = command::until_it_works(COMMAND_LIMIT, || ask(batch)).await;
        answer.context("Maui does not answer after its restart; see its log")?;
    }
    Ok(())
}
