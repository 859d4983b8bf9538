//! Filling an empty state folder. All is unpacked and checked before any of it is put in place.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::site::{Placed, place};
use super::{Manifest, SITE, STATE};
use crate::store::{self, Database, Owner};

/// In the state folder.
const STAGING: &str = ".restoring";
const ASIDE: &str = "restored";

pub struct Restored {
    pub manifest: Manifest,
    pub nodes: usize,
    pub disarmed: Vec<String>,
    pub paused: Vec<u32>,
    pub site: Placed,
}

pub fn restore(file: &Path, state: &Path, inventory: &Path) -> Result<Restored> {
    let archive = File::open(file)?;
    let _lock = store::lock(state)?;
    let owner = Owner::of(state);
    let acting = owner.act();
    for entry in fs::read_dir(state)? {
        match entry?.file_name().to_str() {
            Some(STAGING) => fs::remove_dir_all(state.join(STAGING))?,
            Some("lost+found") => {}
            _ => bail!(
                "{} is not empty; move what is in it elsewhere, or name another with --state",
                state.display()
            ),
        }
    }
    let staging = state.join(STAGING);
    DirBuilder::new().mode(0o700).create(&staging)?;
    drop(acting);
    let restored = fill(archive, &staging, state, inventory, owner);
    fs::remove_dir_all(staging)?;
    restored
}

fn fill(
    archive: File,
    staging: &Path,
    state: &Path,
    inventory: &Path,
    owner: Owner,
) -> Result<Restored> {
    let acting = owner.act();
    let manifest = unpack(archive, staging)?;
    let unpacked = staging.join(STATE);
    ensure!(
        Database::read_inventory(&unpacked)?.is_some(),
        "it has no state database"
    );
    let (nodes, disarmed, paused) = Database::open(&unpacked)?.after_restore(Timestamp::now())?;
    nix::unistd::syncfs(File::open(staging)?)?;

    let aside = std::path::absolute(state.join(ASIDE))?;
    DirBuilder::new().mode(0o700).create(&aside)?;
    drop(acting);
    let site = place(&staging.join(SITE), &manifest, inventory, &aside, owner);
    // After a failure the folder is empty again, for another try.
    if !site.as_ref().is_ok_and(|site| !site.aside.is_empty()) {
        fs::remove_dir_all(aside)?;
    }
    let site = site?;

    // The database comes last: without it, no daemon takes the folder for a whole one.
    let entries = fs::read_dir(&unpacked)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.sort_by_key(|name| name == Database::FILE);
    let _acting = owner.act();
    for name in names {
        fs::rename(unpacked.join(&name), state.join(name))?;
    }
    nix::unistd::syncfs(File::open(state)?)?;
    Ok(Restored {
        manifest,
        nodes,
        disarmed,
        paused,
        site,
    })
}

fn unpack(file: File, staging: &Path) -> Result<Manifest> {
    let mut archive = super::open(file)?;
    let mut entries = archive.entries()?;
    let manifest = super::read_manifest(&mut entries)?;
    let damaged = "it is damaged or cut short, or this disk is full";
    for entry in entries {
        let mut entry = entry.context(damaged)?;
        let (path, kind): (PathBuf, _) = (entry.path()?.into(), entry.header().entry_type());
        ensure!(
            (kind.is_file() || kind.is_dir())
                && (path.starts_with(STATE) || path.starts_with(SITE))
                && (path.components()).all(|part| matches!(part, Component::Normal(_))),
            "it has {path:?}, which no backup of provision has"
        );
        entry.unpack_in(staging).context(damaged)?;
    }
    // The checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(damaged)?;
    Ok(manifest)
}
