//! `provision init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};

use super::Paths;
use crate::inventory::Sources;

const STARTER: &str = include_str!("../inventory/starter.yaml");

pub fn run(paths: &Paths) -> Result<ExitCode> {
    let file = target(&paths.inventory)?;
    let shown = file.display();
    let cannot = || format!("cannot write {shown}; choose another place with --inventory");
    fs::create_dir_all(file.parent().unwrap_or(&file)).with_context(cannot)?;
    match File::create_new(&file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(exists(&file)),
        created => created
            .and_then(|mut created| created.write_all(STARTER.as_bytes()))
            .with_context(cannot)?,
    }
    eprintln!("Wrote {shown}. Put in your own network and nodes, then run `provision check`.");
    Ok(ExitCode::SUCCESS)
}

/// The file to write. A path that does not exist yet is a file if it is named like one.
fn target(inventory: &Path) -> Result<PathBuf> {
    if inventory.is_dir() {
        if let Some(file) = Sources::files_in(inventory)?.first() {
            bail!(exists(file));
        }
    } else if inventory.exists() || Sources::is_yaml(inventory) {
        return Ok(inventory.to_owned());
    }
    Ok(inventory.join("cluster.yaml"))
}

fn exists(file: &Path) -> anyhow::Error {
    anyhow!(
        "{} exists and was left as it is; edit it, or choose another place with --inventory",
        file.display()
    )
}
