//! One difference between the inventory and the live batch system, with the commands that remove it.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::file::{self, BatchFile, text_at};
use crate::inventory::Batch;

/// A file, queue, reservation or account that is not as the inventory has it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// What differs, such as `queue short` or a file's path.
    pub what: String,
    /// The lines of the difference: what is there starts with `-`, and what is wanted with `+`.
    pub diff: Vec<String>,
    /// It removes something that the inventory never had.
    pub needs_force: bool,
    /// The commands that make it, each as words for `Scheduler::run_command`.
    #[serde(skip)]
    pub(super) commands: Vec<Vec<String>>,
    /// What takes back a command, with that one's position, should a later one fail.
    #[serde(skip)]
    pub(super) undoing: Vec<(usize, Vec<String>)>,
}

impl Change {
    pub(super) fn new(what: String) -> Self {
        Self {
            what,
            ..Self::default()
        }
    }

    /// Adds to the difference one value, as it is and as it should be.
    pub(super) fn differs(&mut self, name: &str, live: Option<&str>, wanted: Option<&str>) {
        (self.diff).extend(live.map(|value| format!("-{name} = {value}")));
        (self.diff).extend(wanted.map(|value| format!("+{name} = {value}")));
    }

    /// Adds a command. `line` is split at its spaces.
    pub(super) fn runs(&mut self, line: &str) {
        (self.commands).push(line.split(' ').map(String::from).collect());
    }

    /// Adds the command that takes back the last one.
    pub(super) fn undone_by(&mut self, line: &str) {
        let words = line.split(' ').map(String::from).collect();
        self.undoing.push((self.commands.len() - 1, words));
    }
}

/// The changes to those of `files` that differ from the disk's, or have yet to be loaded. Replacing
/// a text for which `needs_force` holds takes `--force`.
pub fn file_changes(
    batch: &Batch,
    files: &[BatchFile],
    needs_force: fn(&str) -> bool,
) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let on_disk =
        (files.iter()).filter_map(|file| Some((file.path.as_deref()?, file.text.as_str())));
    for (path, text) in on_disk {
        let (live, mut change) = (text_at(path)?, Change::new(path.display().to_string()));
        if live != text {
            let diff = TextDiff::from_lines(file::body(&live), file::body(text));
            let diff = diff.unified_diff().context_radius(0).to_string();
            let lines = diff.lines().filter(|line| line.starts_with(['-', '+']));
            change.diff = lines.map(String::from).collect();
            change.needs_force = needs_force(&live);
        } else if path == batch.config && text_at(&file::loaded_path(path))? != text {
            change.differs("loaded", Some("no"), Some("yes"));
        } else {
            continue;
        }
        changes.push(change);
    }
    Ok(changes)
}
