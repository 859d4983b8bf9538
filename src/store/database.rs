//! The state database's tables. Every call blocks.

use std::net::Ipv4Addr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nix::unistd::{AccessFlags, access};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;

use super::file::create_private;
use super::{Changes, Entry, Lease, damage};
use crate::inventory::{Bindings, Sources};
use crate::lifecycle::Records;

mod controller;
mod munge;
mod pins;
mod rollouts;

pub use munge::{MungeRotation, MungeStage};

/// Entries kept for each node, of each of the two kinds.
const TIMELINE_LENGTH: u32 = 200;
/// How many entries one statement adds.
const ROWS_AT_ONCE: usize = 64;
const INVENTORIES_KEPT: u32 = 10;

/// The steps that build the schema. `user_version` counts the steps taken. A released step never
/// changes.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE nodes (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
    CREATE TABLE leases (address TEXT PRIMARY KEY, lease TEXT NOT NULL) STRICT;
    CREATE TABLE bindings (anchor TEXT PRIMARY KEY, binding TEXT NOT NULL) STRICT;
    CREATE TABLE rollouts (id TEXT PRIMARY KEY, rollout TEXT NOT NULL) STRICT;
    CREATE TABLE inventories (id INTEGER PRIMARY KEY, sources TEXT NOT NULL) STRICT;
    CREATE TABLE timeline (
        id INTEGER PRIMARY KEY, node TEXT NOT NULL, sighting INTEGER NOT NULL,
        at_ms INTEGER NOT NULL, text TEXT NOT NULL
    ) STRICT;
    CREATE INDEX timeline_by_node ON timeline (node, sighting, id);
",
    "CREATE TABLE learned (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;",
];

/// A connection to `state.db`.
pub struct Database(Mutex<Connection>);

impl Database {
    pub const FILE: &str = super::file::NAME;

    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(Self::FILE);
        let open = || -> Result<Self> {
            damage::refuse_if_emptied(state_dir)?;
            create_private(&path)?;
            let mut connection = Connection::open(&path)?;
            let version = known_version(&connection)?;
            damage::check(&connection)?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            connection.pragma_update(None, "synchronous", "FULL")?;
            let transaction = connection.transaction()?;
            for (number, step) in (1..).zip(MIGRATIONS).skip(version) {
                transaction.execute_batch(step)?;
                transaction.pragma_update(None, "user_version", number)?;
            }
            transaction.commit()?;
            Ok(Self(Mutex::new(connection)))
        };
        open().with_context(|| format!("cannot open the state database {}", path.display()))
    }

    /// Reads the records, for a command that runs without the daemon. With no database yet, there
    /// are none.
    pub fn read_records(state_dir: &Path) -> Result<Records> {
        Self::peek(state_dir, Self::records)
    }

    /// Reads the inventory in service, without the daemon.
    pub fn read_inventory(state_dir: &Path) -> Result<Option<Sources>> {
        Self::peek(state_dir, |database| database.inventory(0))
    }

    /// Reads the learned MACs, without the daemon.
    pub fn read_bindings(state_dir: &Path) -> Result<Bindings> {
        Self::peek(state_dir, Self::bindings)
    }

    fn peek<T: Default>(state_dir: &Path, query: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let path = state_dir.join(Self::FILE);
        let read = || {
            if !path.try_exists()? {
                return Ok(T::default());
            }
            access(&path, AccessFlags::R_OK).context("it is for its owner alone; try sudo")?;
            damage::refuse_if_emptied(state_dir)?;
            let connection = Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            known_version(&connection)?;
            query(&Self(Mutex::new(connection)))
        };
        read()
            .with_context(|| format!("cannot read the state database {}", path.display()))
            .map_err(|error| damage::advise(state_dir, error))
    }

    pub fn records(&self) -> Result<Records> {
        Ok(self.pairs("SELECT name, record FROM nodes")?.collect())
    }

    pub fn leases(&self) -> Result<Vec<(Ipv4Addr, Lease)>> {
        let leases = self.pairs("SELECT address, lease FROM leases")?;
        (leases.map(|(address, lease)| Ok((address.parse()?, lease)))).collect()
    }

    pub fn bindings(&self) -> Result<Bindings> {
        let rows = self.pairs("SELECT anchor, binding FROM bindings")?;
        (rows.map(|(anchor, binding)| Ok((serde_json::from_str(&anchor)?, binding)))).collect()
    }

    /// Writes what differs from `stored`, all or nothing.
    pub fn set_bindings(&self, stored: &Bindings, wanted: &Bindings) -> Result<()> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        for anchor in stored.keys().filter(|one| !wanted.contains_key(one)) {
            let delete = "DELETE FROM bindings WHERE anchor = ?";
            transaction.execute(delete, [serde_json::to_string(anchor)?])?;
        }
        for (anchor, binding) in wanted {
            if stored.get(anchor) != Some(binding) {
                let row = [
                    serde_json::to_string(anchor)?,
                    serde_json::to_string(binding)?,
                ];
                transaction.execute("REPLACE INTO bindings VALUES (?, ?)", row)?;
            }
        }
        Ok(transaction.commit()?)
    }

    fn pairs<T: DeserializeOwned>(&self, query: &str) -> Result<std::vec::IntoIter<(String, T)>> {
        let connection = self.0.lock();
        let mut statement = connection.prepare(query)?;
        let rows = statement.query_and_then([], |row| {
            let key: String = row.get(0)?;
            let value = serde_json::from_str(row.get_ref(1)?.as_str()?)
                .with_context(|| format!("the state database's entry for {key} is damaged"))?;
            Ok((key, value))
        })?;
        Ok(rows.collect::<Result<Vec<_>>>()?.into_iter())
    }

    /// The inventory in service, or the one `back` applies before it.
    pub fn inventory(&self, back: u32) -> Result<Option<Sources>> {
        let query = "SELECT sources FROM inventories ORDER BY id DESC LIMIT 1 OFFSET ?";
        let connection = self.0.lock();
        let text = connection.query_row(query, [back], |row| row.get::<_, String>(0));
        let sources = text.optional()?.map(|text| serde_json::from_str(&text));
        sources.transpose().context("a stored inventory is damaged")
    }

    pub fn push_inventory(&self, sources: &Sources) -> Result<()> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        let insert = "INSERT INTO inventories (sources) VALUES (?)";
        transaction.execute(insert, [serde_json::to_string(sources)?])?;
        let prune = "DELETE FROM inventories WHERE id <= last_insert_rowid() - ?";
        transaction.execute(prune, [INVENTORIES_KEPT])?;
        Ok(transaction.commit()?)
    }

    pub fn pop_inventory(&self) -> Result<()> {
        let delete = "DELETE FROM inventories WHERE id = (SELECT max(id) FROM inventories)";
        self.0.lock().execute(delete, [])?;
        Ok(())
    }

    /// A node's timeline, oldest first.
    pub fn timeline(&self, node: &str) -> Result<Vec<Entry>> {
        self.timeline_since(node, None)
    }

    pub fn timeline_since(&self, node: &str, since: Option<Timestamp>) -> Result<Vec<Entry>> {
        let since = since.map_or(i64::MIN, Timestamp::as_millisecond);
        let connection = self.0.lock();
        let mut statement = connection.prepare_cached(
            "SELECT at_ms, sighting, text FROM timeline WHERE node = ? AND at_ms >= ? ORDER BY id",
        )?;
        let entries = statement.query_and_then(params![node, since], |row| {
            Ok(Entry {
                node: node.to_owned(),
                at: Timestamp::from_millisecond(row.get(0)?)?,
                from_wire: row.get(1)?,
                text: row.get(2)?,
            })
        })?;
        entries.collect()
    }

    pub(super) fn commit(&self, changes: &Changes) -> Result<()> {
        let mut connection = self.0.lock();
        let transaction = connection.transaction()?;
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        for (name, record) in &changes.records {
            let record = serde_json::to_string(record)?;
            run("REPLACE INTO nodes VALUES (?, ?)", params![name, record])?;
        }
        for (address, lease) in &changes.leases {
            let address = address.to_string();
            match lease.as_ref().map(serde_json::to_string).transpose()? {
                Some(lease) => run("REPLACE INTO leases VALUES (?, ?)", params![address, lease])?,
                None => run("DELETE FROM leases WHERE address = ?", params![address])?,
            };
        }
        extend_timelines(&transaction, &changes.timeline)?;
        Ok(transaction.commit()?)
    }
}

/// Adds the entries, and drops the oldest of each timeline that is then too long.
fn extend_timelines(connection: &Connection, entries: &[Entry]) -> Result<()> {
    // Node by node, so that each page of the index is visited once.
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|entry| &entry.node);
    let (many, rest) = entries.as_chunks::<ROWS_AT_ONCE>();
    for (rows, entries) in [(ROWS_AT_ONCE, many.as_flattened()), (1, rest)] {
        if entries.is_empty() {
            continue;
        }
        // An error ends the transaction, so `OR FAIL` may spare the statement its own journal.
        let mut insert = connection.prepare_cached(&format!(
            "INSERT OR FAIL INTO timeline (node, sighting, at_ms, text) VALUES {}",
            vec!["(?, ?, ?, ?)"; rows].join(", ")
        ))?;
        for entries in entries.chunks(rows) {
            for (first, entry) in (1_usize..).step_by(4).zip(entries) {
                insert.raw_bind_parameter(first, &entry.node)?;
                insert.raw_bind_parameter(first + 1, entry.from_wire)?;
                insert.raw_bind_parameter(first + 2, entry.at.as_millisecond())?;
                insert.raw_bind_parameter(first + 3, &entry.text)?;
            }
            insert.raw_execute()?;
        }
    }
    let mut newest_surplus = connection.prepare_cached(
        "SELECT id FROM timeline WHERE node = ? AND sighting = ? ORDER BY id DESC LIMIT 1 OFFSET ?",
    )?;
    let mut delete = connection
        .prepare_cached("DELETE FROM timeline WHERE node = ? AND sighting = ? AND id <= ?")?;
    for own in entries.chunk_by(|a, b| a.node == b.node) {
        let has_grown = |from_wire: &bool| own.iter().any(|entry| entry.from_wire == *from_wire);
        for from_wire in [false, true].into_iter().filter(has_grown) {
            let (node, id) = (&own[0].node, |row: &Row| row.get::<_, i64>(0));
            let surplus = newest_surplus.query_row(params![node, from_wire, TIMELINE_LENGTH], id);
            if let Some(id) = surplus.optional()? {
                delete.execute(params![node, from_wire, id])?;
            }
        }
    }
    Ok(())
}

fn known_version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        version as usize <= MIGRATIONS.len(),
        "a newer provision wrote it (format {version}); upgrade this one"
    );
    Ok(version as usize)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_flood_of_wire_events_is_capped_and_pushes_no_history_out() {
        let state = tempfile::tempdir().unwrap();
        let database = Database::open(state.path()).unwrap();
        let entry = |number: u32| Entry {
            node: "n01".into(),
            at: Timestamp::UNIX_EPOCH,
            from_wire: number > 0,
            text: number.to_string(),
        };
        let changes = Changes {
            timeline: (0..=1000).map(entry).collect(),
            ..Changes::default()
        };
        database.commit(&changes).unwrap();
        let kept: Vec<_> = std::iter::once(0).chain(801..=1000).map(entry).collect();
        assert_eq!(database.timeline("n01").unwrap(), kept);
    }

    #[test]
    fn interleaved_timelines_each_keep_their_order_and_their_newest() {
        let state = tempfile::tempdir().unwrap();
        let database = Database::open(state.path()).unwrap();
        let entry = |number: u32| Entry {
            node: format!("n{}", number % 3),
            at: Timestamp::UNIX_EPOCH,
            from_wire: number.is_multiple_of(2),
            text: number.to_string(),
        };
        for numbers in [0..1000, 1000..1003, 1003..1500] {
            let changes = Changes {
                timeline: numbers.map(entry).collect(),
                ..Changes::default()
            };
            database.commit(&changes).unwrap();
        }
        for node in 0..3 {
            let kept = Vec::from_iter((300 + node..1500).step_by(3).map(entry));
            assert_eq!(database.timeline(&format!("n{node}")).unwrap(), kept);
        }
    }

    #[test]
    fn bindings_of_the_first_format_stay_readable_and_removable() {
        let state = tempfile::tempdir().unwrap();
        let database = Database::open(state.path()).unwrap();
        for anchor in [
            r#"{"slot":{"manager":"10.5.0.11","port":null,"slot":3}}"#,
            r#"{"switch_port":{"switch":"s1","port":"ge/7"}}"#,
            r#"{"node":"n01"}"#,
        ] {
            let row = [anchor, r#"{"macs":["02:00:00:00:00:01"],"serial":"S1"}"#];
            let insert = "INSERT INTO bindings VALUES (?, ?)";
            database.0.lock().execute(insert, row).unwrap();
        }
        let stored = database.bindings().unwrap();
        assert_eq!(stored.len(), 3);
        database.set_bindings(&stored, &Bindings::new()).unwrap();
        assert!(database.bindings().unwrap().is_empty());
    }

    #[test]
    fn every_file_is_for_its_owner_alone() {
        let state = tempfile::tempdir().unwrap();
        let _open = Database::open(state.path()).unwrap();
        let files = std::fs::read_dir(state.path()).unwrap();
        let modes = files.map(|file| file.unwrap().metadata().unwrap().permissions().mode());
        assert_eq!(modes.map(|m| m & 0o777).collect::<Vec<_>>(), [0o600; 3]);
    }

    #[test]
    fn a_database_from_a_newer_release_is_refused_by_name() {
        let state = tempfile::tempdir().unwrap();
        let database = Database::open(state.path()).unwrap();
        let connection = database.0.into_inner();
        connection.pragma_update(None, "user_version", 99).unwrap();
        let error = Database::open(state.path()).err().unwrap();
        assert!(format!("{error:#}").contains("a newer provision wrote it (format 99)"));
    }
}
