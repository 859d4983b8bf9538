//! Versioned files that hold keys.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::atomic;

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

/// Writes `content` with the format's version. Only the owner can read the file, from the moment it
/// exists.
pub fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    let version = VERSION;
    let text = serde_json::to_string_pretty(&Versioned { version, content })?;
    replace(path, &text, 0o600)
}

pub fn replace(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        atomic::write(path, text.as_bytes(), mode)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
