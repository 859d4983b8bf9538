//! Where the inventory and the files that it names go. No file is ever replaced, and none is
//! written outside the inventory's folder and the state folder.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

use super::copies::{OTHERS_READ, write_copy};
use super::format::{Manifest, plain};
use crate::atomic;
use crate::inventory::{Copied, Sources};
use crate::store::Owner;

/// Where a restore has put the site's files.
pub struct Placed {
    /// The inventory was written, where there was none.
    pub written: bool,
    /// It is not where the old head had it.
    pub moved: bool,
    /// Files that this machine lacks or has otherwise: each one's copy, and where it is expected.
    pub aside: Vec<(PathBuf, PathBuf)>,
}

pub fn is_vacant(inventory: &Path) -> bool {
    match fs::read_dir(inventory) {
        Ok(mut entries) => entries.next().is_none(),
        Err(_) => !inventory.exists(),
    }
}

/// Writes the site's files where there are none, and sets aside those that differ. `unpacked`
/// stands for the old head's `/`, and so does `aside`.
pub fn place(
    (unpacked, sources): (&Path, &Sources),
    manifest: &Manifest,
    (inventory, is_vacant): (&Path, bool),
    aside: &Path,
    owner: Owner,
) -> Result<Placed> {
    let is_file = Sources::is_yaml(inventory) || inventory.is_file();
    let folder = inventory.parent().filter(|_| is_file).unwrap_or(inventory);
    let was_file = manifest.inventory != manifest.folder;
    let mut placed = Placed {
        written: is_vacant && (was_file || !is_file),
        moved: *inventory != manifest.inventory,
        aside: Vec::new(),
    };
    for copy in files_below(unpacked)? {
        let relative = copy.strip_prefix(unpacked)?;
        let old = Path::new("/").join(relative);
        let inside = match old.strip_prefix(&manifest.folder) {
            _ if is_file && old == manifest.inventory => Some(inventory.to_owned()),
            rest => rest.ok().map(|rest| folder.join(rest)),
        };
        let wanted = inside.as_ref().unwrap_or(&old);
        if placed.written && inside.is_some() && !wanted.exists() {
            duplicate(&copy, wanted, owner)?;
        } else if fs::read(wanted).ok() != Some(fs::read(&copy)?) {
            let _owner = owner.act();
            duplicate(&copy, &aside.join(relative), owner)?;
            placed.aside.push((aside.join(relative), wanted.clone()));
        }
    }
    let copies = sources.copies.iter();
    for (old, copied) in copies.filter(|(_, copied)| matches!(copied, Copied::Found(_))) {
        let old = plain(old);
        let inside = (old.strip_prefix(&manifest.folder).ok()).map(|rest| folder.join(rest));
        let wanted = inside.as_ref().unwrap_or(&old);
        let write = |to: &Path| {
            create_open_folders(to.parent().unwrap_or(to))?;
            write_copy(copied, to, owner)
        };
        let found = Copied::read(wanted);
        if placed.written && inside.is_some() && found == Copied::Absent {
            write(wanted)?;
        } else if found != *copied {
            let (_owner, copy) = (owner.act(), aside.join(old.strip_prefix("/")?));
            // It may be inside another copy that was set aside.
            if !copy.exists() {
                write(&copy)?;
            }
            placed.aside.push((copy, wanted.clone()));
        }
    }
    Ok(placed)
}

/// Copies a file, whole or not at all. A secret has its mode from the moment that it exists.
/// Whatever the umask, the daemon can read it: it goes to the state folder's owner, while the
/// inventory stays root's.
fn duplicate(from: &Path, to: &Path, owner: Owner) -> Result<()> {
    let write = || {
        create_open_folders(to.parent().unwrap_or(to))?;
        let mode = fs::metadata(from)?.permissions().mode();
        // A file that was cut short would be kept by the next try, so it appears whole.
        let mut part = OsString::from(".");
        part.extend([to.file_name().unwrap_or_default(), ".restoring".as_ref()]);
        let part = to.with_file_name(part);
        let _ = fs::remove_file(&part);
        let mut new = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(&part)?;
        new.set_permissions(Permissions::from_mode(mode))?;
        if let Some((user, group)) = owner.other().filter(|_| mode & OTHERS_READ == 0) {
            fchown(&new, Some(user.as_raw()), Some(group.as_raw()))?;
        }
        std::io::copy(&mut File::open(from)?, &mut new)?;
        new.sync_all()?;
        TempPath::try_from_path(part)?.persist_noclobber(to)?;
        atomic::sync(to.parent().unwrap_or(to))
    };
    write().with_context(|| format!("cannot write {}", to.display()))
}

fn create_open_folders(folder: &Path) -> std::io::Result<()> {
    let missing = Vec::from_iter(folder.ancestors().take_while(|one| !one.exists()));
    fs::create_dir_all(folder)?;
    (missing.iter()).try_for_each(|one| fs::set_permissions(one, Permissions::from_mode(0o755)))
}

fn files_below(top: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.is_dir() {
                folders.push(path)
            } else {
                files.push(path)
            }
        }
    }
    files.sort();
    Ok(files)
}
