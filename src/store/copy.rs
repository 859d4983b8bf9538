//! The database on its way into a backup, and out of one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};

use super::{Changes, Database};

impl Database {
    /// Makes `folder` a state folder with the database as it is at one moment, and returns the file.
    pub fn copy(state_dir: &Path, folder: &Path) -> Result<PathBuf> {
        let (from, to) = (state_dir.join(Self::FILE), folder.join(Self::FILE));
        ensure!(
            from.try_exists()?,
            "{} has no state database; name the daemon's folder with --state",
            state_dir.display()
        );
        let copy = || -> Result<()> {
            super::database::create_private(&to)?;
            let connection = Connection::open_with_flags(&from, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.execute(
                "VACUUM INTO ?",
                [to.to_str().context("the path is not UTF-8")?],
            )?;
            Ok(())
        };
        copy().with_context(|| format!("cannot copy {}", from.display()))?;
        Ok(to)
    }

    /// An admin's consent was to the cluster as it was then. Returns how many records there are,
    /// and the nodes that were armed.
    pub fn after_restore(self, now: Timestamp) -> Result<(usize, Vec<String>)> {
        let (mut records, mut disarmed) = (self.records()?, Vec::new());
        for (name, record) in &mut records {
            if record.arming.is_some() {
                record.disarm("disarmed by a restore from backup", now);
                disarmed.push(name.clone());
            }
            record.window = None;
        }
        let count = records.len();
        self.commit(&Changes {
            records,
            ..Changes::default()
        })?;
        Ok((count, disarmed))
    }
}
