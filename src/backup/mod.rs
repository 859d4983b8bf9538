//! A head in one file: a tar archive compressed with zstd. This is a stored format.
//!
//! `backup.json` comes first. `state/` has the state folder's files, and `site/` the inventory and
//! the small files that it names, each by its absolute path.

mod progress;
mod restore;
mod save;
mod scratch;
mod site;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
pub use progress::refuse_half_restored;
pub use restore::{Restored, restore};
pub use save::{Saved, save};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MANIFEST: &str = "backup.json";
const STATE: &str = "state";
const SITE: &str = "site";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    pub cluster: String,
    pub made: Timestamp,
    /// It has the images and the snapshots.
    pub full: bool,
    /// The file or folder that was applied, and where its relative paths start.
    inventory: PathBuf,
    folder: PathBuf,
}

type Archive = tar::Archive<zstd::Decoder<'static, BufReader<File>>>;

fn open(file: File) -> Result<Archive> {
    Ok(Archive::new(zstd::Decoder::new(file)?))
}

fn read_manifest(entries: &mut tar::Entries<impl Read>) -> Result<Manifest> {
    let first = entries.next().and_then(Result::ok);
    let first = first.filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let manifest = first.and_then(|entry| serde_json::from_reader(entry.take(1 << 20)).ok());
    let manifest: serde_json::Value = manifest.context("it is not a backup of provision")?;
    ensure!(
        manifest["version"] == VERSION,
        "a newer provision made it; upgrade this one"
    );
    Ok(serde_json::from_value(manifest)?)
}
