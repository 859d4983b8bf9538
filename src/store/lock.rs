//! One process at a time owns a state folder.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Creates the state folder if need be, and locks it for as long as the result lives. Two daemons
/// on one folder would each arm and serve by their own idea of the nodes.
pub fn lock(state_dir: &Path) -> Result<File> {
    let state = state_dir.display();
    let created = DirBuilder::new()
        .recursive(true)
        .mode(0o750)
        .create(state_dir);
    let folder = created.and_then(|()| File::open(state_dir));
    let folder = folder.with_context(|| format!("cannot use the state folder {state}"))?;
    match folder.try_lock() {
        Ok(()) => Ok(folder),
        Err(TryLockError::WouldBlock) => bail!("another daemon is running on {state}"),
        Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {state}")),
    }
}
