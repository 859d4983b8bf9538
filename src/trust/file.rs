//! Versioned files that hold keys.

use std::fs::{self, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn folder(state: &Path) -> PathBuf {
    state.join("trust")
}

pub fn path(state: &Path, name: &str) -> PathBuf {
    folder(state).join(name)
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => (read.map(Some)).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(text) = read_text(path)? else {
        return Ok(None);
    };
    // The parser's own message could quote the key.
    let damaged = |_| anyhow!("{} is damaged; restore it from a backup", path.display());
    let file: Versioned<serde_json::Value> = serde_json::from_str(&text).map_err(damaged)?;
    ensure!(
        file.version == VERSION,
        "{} was written by a newer provision; upgrade this one",
        path.display()
    );
    (serde_json::from_value(file.content).map(Some)).map_err(damaged)
}

/// Only the owner can read the file, from the moment it exists.
pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    let version = VERSION;
    let text = serde_json::to_string_pretty(&Versioned { version, content })?;
    replace(path, &text, 0o600)
}

pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        (file.as_file()).set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
