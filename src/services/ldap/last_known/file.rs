//! The copy on disk, in SQLite. It is only a cache, so one that cannot be read is started anew.
//! Every call blocks.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::known::{Key, KnownAnswer};
use crate::services::ldap::reply::{Answer, Memory};

const FOLDER: &str = "directory-cache";
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS answers (
    request BLOB PRIMARY KEY, fetched_ns INTEGER NOT NULL, server TEXT NOT NULL,
    code INTEGER NOT NULL, entries BLOB NOT NULL
) STRICT";

/// Deletes the copy, for a head that no longer asks a directory.
pub fn discard(state_dir: &Path) {
    let _ = fs::remove_dir_all(state_dir.join(FOLDER));
}

/// The file for one set of settings, and what it holds.
pub struct File {
    folder: PathBuf,
    path: PathBuf,
    /// When each answer in it was fetched.
    stored: HashMap<Key, Timestamp>,
}

impl File {
    /// Names the file, and opens nothing yet. Each `name` has a file of its own, so during an apply
    /// the old settings' last save cannot reach the new ones' file.
    pub fn new(state_dir: &Path, name: &str) -> Self {
        let folder = state_dir.join(FOLDER);
        Self {
            path: folder.join(format!("{name}.db")),
            folder,
            stored: HashMap::new(),
        }
    }

    /// Reads the answers, and deletes the files of other names.
    pub fn load(&mut self, memory: &Memory) -> Vec<(Key, KnownAnswer)> {
        for other in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            // SQLite's journal has the same stem.
            if other.path().file_stem() != self.path.file_stem() {
                let _ = fs::remove_file(other.path());
            }
        }
        let answers = self.read(memory).unwrap_or_else(|error| {
            let path = self.path.display();
            tracing::warn!("cannot read {path}, so it is started anew: {error:#}");
            let _ = fs::remove_file(&self.path);
            Vec::new()
        });
        self.stored = HashMap::from_iter(answers.iter().map(|(key, known)| (*key, known.fetched)));
        answers
    }

    fn read(&self, memory: &Memory) -> Result<Vec<(Key, KnownAnswer)>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        let connection = self.open()?;
        let mut statement = connection.prepare("SELECT * FROM answers")?;
        let rows = statement.query_and_then([], |row| {
            let answer = Answer::decode(row.get(3)?, row.get_ref(4)?.as_blob()?, memory);
            let known = KnownAnswer {
                fetched: Timestamp::from_nanosecond(row.get::<_, i64>(1)?.into())?,
                server: row.get_ref(2)?.as_str()?.into(),
                answer: answer.context("an answer is damaged")?.into(),
            };
            Ok((row.get(0)?, known))
        })?;
        rows.collect()
    }

    /// Makes the file hold just `answers`, by writing what differs.
    pub fn save(&mut self, answers: impl Iterator<Item = (Arc<Key>, KnownAnswer)>) -> Result<()> {
        if !self.path.exists() {
            self.stored.clear();
        }
        let write = || -> Result<_> {
            let (mut connection, mut stored) = (self.open()?, HashMap::new());
            let transaction = connection.transaction()?;
            let answers = Vec::from_iter(answers);
            stored.extend(answers.iter().map(|(key, known)| (**key, known.fetched)));
            for key in self.stored.keys().filter(|key| !stored.contains_key(*key)) {
                transaction.execute("DELETE FROM answers WHERE request = ?", [key])?;
            }
            for (key, known) in &answers {
                if self.stored.get(&**key) != Some(&known.fetched) {
                    let fetched = i64::try_from(known.fetched.as_nanosecond())?;
                    let (code, entries) = known.answer.encode();
                    let row = params![**key, fetched, &*known.server, code, entries];
                    transaction.execute("REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", row)?;
                }
            }
            transaction.commit()?;
            Ok(stored)
        };
        self.stored = write().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(())
    }

    fn open(&self) -> Result<Connection> {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&self.folder)?;
        (OpenOptions::new().append(true).create(true).mode(0o600)).open(&self.path)?;
        let connection = Connection::open(&self.path)?;
        connection.pragma_update(None, "secure_delete", true)?;
        connection.execute_batch(SCHEMA)?;
        Ok(connection)
    }
}
