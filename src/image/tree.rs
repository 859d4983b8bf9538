//! Working on a tree whose links may point anywhere.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::{Mode, umask};

/// Runs `work` in a thread whose `/` is `tree`, so that the kernel keeps every path and link in it.
pub fn inside<T: Send>(tree: &Path, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let confined = || {
        unshare(CloneFlags::CLONE_FS)?;
        nix::unistd::chroot(tree).with_context(|| format!("cannot enter {}", tree.display()))?;
        std::env::set_current_dir("/")?;
        umask(Mode::from_bits_truncate(0o022));
        work()
    };
    let outcome = std::thread::scope(|scope| scope.spawn(confined).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Visits all below `top`, and follows no link.
pub fn walk(top: &Path, mut visit: impl FnMut(&Path, &Metadata) -> Result<()>) -> Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(&folder).with_context(|| format!("cannot read {folder:?}"))?;
        for entry in entries {
            let entry = entry?;
            let (path, metadata) = (entry.path(), entry.metadata()?);
            visit(&path, &metadata).with_context(|| format!("cannot read {path:?}"))?;
            if metadata.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// Removes whatever is at `path`, if anything is.
pub fn remove(path: &Path) -> std::io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(())
        }
        Err(error) => Err(error),
    }
}
