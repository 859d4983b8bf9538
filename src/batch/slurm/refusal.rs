//! The record of files that the controller did not take, by which they are not tried again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use super::beside::{self, GRES};
use super::node_lines::{NodeLine, is_one_of};
use super::{Slurm, hardware};
use crate::batch::file;

/// What else than their hardware changes in the files when nodes report.
const REPORTED: [&str; 4] = ["RealMemory", "Features", "Nodes", "DefMemPerCPU"];
pub const RUNS_AGAIN: &str = "the controller runs again with the last good files";

impl Slurm {
    pub(super) fn note_refusal(&self, text: &str, error: &anyhow::Error) -> Result<()> {
        let why = format!("{}\n{RUNS_AGAIN}: {error:#}", self.circumstances(text)?);
        file::write_private(&self.refusal_path(), why.as_bytes())
    }

    /// Why the controller did not return with `text`, if that has been tried.
    pub(super) fn refusal(&self, text: &str) -> Result<Option<String>> {
        let refusal = file::read_text(&self.refusal_path())?.unwrap_or_default();
        Ok(match refusal.split_once('\n') {
            Some((then, why)) if then == self.circumstances(text)? => Some(why.to_owned()),
            _ => None,
        })
    }

    pub(super) fn forget_refusal(&self) -> Result<()> {
        file::remove(&self.refusal_path())
    }

    pub(super) fn refusal_path(&self) -> PathBuf {
        self.batch.config.with_added_extension("refused")
    }

    /// A digest of what an admin would change to mend a failed start, and a node's report does not.
    fn circumstances(&self, text: &str) -> Result<String> {
        let mut all = format!("{} {:?}", self.batch.reload, self.batch.prefix);
        let is_declared = |word: &&str| {
            !word.is_empty() && !is_one_of(word, &hardware::KEYS) && !is_one_of(word, &REPORTED)
        };
        // Reports also split the nodes' lines, so each node is taken apart.
        let mut nodes = BTreeMap::new();
        for line in file::body(text).lines() {
            match NodeLine::parse(line) {
                Some(line) => {
                    let words = String::from_iter(line.words.iter().copied().filter(is_declared));
                    nodes.extend(line.names().iter().map(|it| (it.clone(), words.clone())));
                }
                None if beside::mentioned(line, GRES).is_some() => {}
                None => all.extend(line.split(' ').filter(is_declared)),
            }
        }
        all += &format!("{nodes:?}");
        if self.batch.config != self.slurm_conf {
            all.extend(file::read_text(&self.slurm_conf)?);
        }
        Ok(file::digest(all.as_bytes()))
    }
}
