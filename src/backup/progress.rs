//! How far a restore has come. While this is in the state folder, no daemon starts there.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::atomic;
use crate::store::Database;

/// The file in the state folder that marks a restore as unfinished.
pub const FILE: &str = ".restore-unfinished";
/// Where the archive is unpacked.
pub const STAGING: &str = ".restoring";

/// What a restore may have written so far, so that the next try can clear it away.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The path at which there was no inventory, and we may have written a part of one.
    pub inventory: Option<PathBuf>,
    /// What we may have put in the state folder.
    pub placed: Vec<PathBuf>,
}

impl Progress {
    pub fn read(state: &Path) -> Result<Option<Self>> {
        let text = match fs::read_to_string(state.join(FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        // The last line may be cut short, and then nothing has come of it.
        let mut lines = text.lines().rev();
        let last = lines.find_map(|line| serde_json::from_str(line).ok());
        Ok(Some(last.unwrap_or_default()))
    }

    pub fn write(&self, state: &Path) -> Result<()> {
        let mut options = File::options();
        let mut file = options.create(true).append(true).open(state.join(FILE))?;
        write!(file, "\n{}", serde_json::to_string(self)?)?;
        file.sync_all()?;
        Ok(atomic::sync(state)?)
    }

    pub fn end(state: &Path) -> Result<()> {
        fs::remove_file(state.join(FILE))?;
        Ok(atomic::sync(state)?)
    }
}

/// Fails while a restore is unfinished. A daemon would take what is there for a new cluster, and
/// make new keys.
pub fn refuse_half_restored(state: &Path) -> Result<()> {
    let has = |name| state.join(name).exists();
    ensure!(
        !has(FILE) && (!has(STAGING) || has(Database::FILE)),
        "a restore into {} has not finished; run `provision restore` again",
        state.display()
    );
    Ok(())
}
