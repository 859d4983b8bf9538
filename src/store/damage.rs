//! Telling a damaged database from one that merely cannot be opened, and saying what to do.

use std::path::Path;

use anyhow::{Error, Result, anyhow, ensure};
use rusqlite::{Connection, ErrorCode};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Damage(String);

/// Fails if the database's file has been emptied. SQLite would take an empty file for a new
/// database, and every node would be forgotten. The keys are made after the tables, so they show
/// that it is not new.
pub(super) fn refuse_if_emptied(state_dir: &Path) -> Result<()> {
    let file = state_dir.join(super::file::NAME).metadata();
    ensure!(
        !(file.is_ok_and(|file| file.len() == 0) && crate::trust::folder(state_dir).exists()),
        Damage("it is empty".into())
    );
    Ok(())
}

/// Reads every page, so that damage shows at the start and not in the middle of an install.
pub(super) fn check(connection: &Connection) -> Result<()> {
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    let finding = verdict.lines().last().unwrap_or_default();
    ensure!(verdict == "ok", Damage(finding.into()));
    Ok(())
}

/// Adds the way out to an error from the database, if it is about damage.
pub fn advise(state_dir: &Path, error: Error) -> Error {
    let is_damage = error.chain().any(|cause| match cause.downcast_ref() {
        Some(rusqlite::Error::SqliteFailure(failure, _)) => {
            [ErrorCode::DatabaseCorrupt, ErrorCode::NotADatabase].contains(&failure.code)
        }
        _ => {
            cause.is::<Damage>()
                || cause.is::<serde_json::Error>()
                || cause.is::<rusqlite::types::FromSqlError>()
        }
    });
    if !is_damage {
        return error;
    }
    let (state, file) = (state_dir.display(), super::file::NAME);
    anyhow!(
        "{error:#}\n\
         The database is damaged. Move all that is in {state} elsewhere, and run \
         `provision restore BACKUP`.\n\
         With no backup, move only {file}* away: keys and images stay, and nodes are `declared` again."
    )
}
