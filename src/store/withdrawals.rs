//! Consent that was taken back while the database could not be written. The file has its room from
//! the start and is overwritten in place, so a full disk does not stop a cancel.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::lifecycle::Record;

const FILE: &str = "withdrawn";
/// The file's size, which is enough for about 10,000 lines.
const ROOM: usize = 256 << 10;

/// One consent that was taken back. This is a stored format, one a line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    /// A node's install or one-off boot.
    Arming(String),
    /// What a node's manager was still to do.
    Power(String),
    Rollout {
        id: u32,
        for_good: bool,
    },
}

impl Withdrawal {
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Arming(name) | Self::Power(name) => Some(name),
            Self::Rollout { .. } => None,
        }
    }

    /// Applies it to its node's record.
    pub fn apply(&self, record: &mut Record, now: Timestamp) {
        match self {
            Self::Arming(_) if record.is_armed() => _ = record.cancel(now),
            Self::Power(_) => record.drop_power_order(),
            Self::Arming(_) | Self::Rollout { .. } => {}
        }
    }
}

/// The withdrawals that the database does not have yet.
pub struct Withdrawals(Mutex<Noted>);

struct Noted {
    file: Option<File>,
    length: usize,
    /// The withdrawals, each with the store's serial number from which the database has it too.
    all: BTreeMap<Withdrawal, u64>,
}

impl Withdrawals {
    /// Reads the file, or makes it. The daemon starts even if there is no room for it.
    pub fn open(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600);
        let (mut file, mut bytes) = (options.open(&path).ok(), Vec::new());
        ensure!(
            file.is_some() || !path.exists(),
            "cannot open {}",
            path.display()
        );
        if let Some(file) = &mut file {
            (file.read_to_end(&mut bytes))
                .with_context(|| format!("cannot read {}", path.display()))?;
            let _ = file.write_all(&vec![0; ROOM.saturating_sub(bytes.len())]);
        }
        let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        // A line that a crash cut short was never acknowledged.
        let lines = text.split(|&byte| byte == b'\n');
        let all = lines.filter_map(|line| Some((serde_json::from_slice(line).ok()?, u64::MAX)));
        Ok(Self(Mutex::new(Noted {
            file,
            length: text.len(),
            all: all.collect(),
        })))
    }

    pub fn all(&self) -> Vec<Withdrawal> {
        self.0.lock().all.keys().cloned().collect()
    }

    /// Writes a withdrawal to the disk. This blocks.
    pub fn note(&self, withdrawal: Withdrawal, serial: u64) -> Result<()> {
        let noted = &mut *self.0.lock();
        if !noted.all.contains_key(&withdrawal) {
            let line = line(&withdrawal)?;
            ensure!(noted.length + line.len() <= ROOM, "{FILE} is full");
            noted.write(&line, noted.length)?;
            noted.length += line.len();
        }
        noted.all.insert(withdrawal, serial);
        Ok(())
    }

    /// Drops those that the database has by now. If that fails, it is tried at the next call.
    pub fn settle(&self, is_stored: impl Fn(&Withdrawal, u64) -> bool) -> Result<()> {
        let noted = &mut *self.0.lock();
        let mut left = noted.all.clone();
        left.retain(|withdrawal, serial| !is_stored(withdrawal, *serial));
        if left.len() < noted.all.len() {
            let mut text = left.keys().map(line).collect::<Result<Vec<_>>>()?.concat();
            let length = text.len();
            text.resize(noted.length.max(length), 0);
            noted.write(&text, 0)?;
            (noted.all, noted.length) = (left, length);
        }
        Ok(())
    }
}

impl Noted {
    fn write(&self, bytes: &[u8], at: usize) -> Result<()> {
        let file = self.file.as_ref().context("there was no room to make it")?;
        file.write_all_at(bytes, at as u64)?;
        Ok(file.sync_data()?)
    }
}

fn line(withdrawal: &Withdrawal) -> Result<Vec<u8>> {
    Ok(format!("\n{}", serde_json::to_string(withdrawal)?).into_bytes())
}
