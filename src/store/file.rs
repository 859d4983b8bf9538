//! The state database's file.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const NAME: &str = "state.db";

/// Creates the file, if need be, for its owner alone, since it holds window tokens. SQLite gives
/// its journal the same mode.
pub fn create_private(path: &Path) -> std::io::Result<()> {
    let mut private = OpenOptions::new();
    private
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .map(drop)
}
