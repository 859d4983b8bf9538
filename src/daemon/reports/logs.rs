//! What `log` shows: a node's timeline, and what its installer and its console printed.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::api::LogEntry;
use crate::daemon::netboot::InstallerLogs;
use crate::daemon::state::{Fleet, Selector};
use crate::hardware::Hardware;
use crate::store::Store;

/// Reads the logs of a selection of nodes. All of it blocks.
pub struct Logs {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub selector: Arc<Selector>,
    pub installer_logs: Arc<InstallerLogs>,
    pub hardware: Arc<Hardware>,
}

impl Logs {
    pub fn timeline(&self, nodes: &str, since: Option<Timestamp>) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        for node in self.selector.select(&self.fleet.view(), nodes)? {
            let timeline = self.store.database.timeline_since(&node.name, since)?;
            entries.extend(timeline.into_iter().map(|entry| LogEntry {
                time: entry.at,
                node: entry.node,
                text: entry.text,
            }));
        }
        entries.sort_by_key(|entry| entry.time);
        Ok(entries)
    }

    pub fn installer(&self, nodes: &str, since: Option<Timestamp>) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        for node in self.selector.select(&self.fleet.view(), nodes)? {
            let lines = self.installer_logs.files.read(&node.name, since);
            let lines = lines.with_context(|| format!("cannot read the log of {}", node.name))?;
            entries.extend(lines.into_iter().map(|(time, text)| LogEntry {
                time,
                node: node.name.clone(),
                text,
            }));
        }
        Ok(entries)
    }

    pub fn console(&self, nodes: &str, since: Option<Timestamp>) -> Result<Vec<LogEntry>> {
        let view = self.fleet.view();
        let (mut entries, selected) = (Vec::new(), self.selector.select_some(&view, nodes)?);
        for node in &selected {
            let lines = self.hardware.consoles.read(&node.name, since);
            let lines = lines.with_context(|| format!("cannot read the log of {}", node.name))?;
            entries.extend(lines.into_iter().map(|(time, text)| LogEntry {
                time,
                node: node.name.clone(),
                text,
            }));
        }
        let any_logged = selected.iter().any(|node| view.cluster.logs_console(node));
        ensure!(
            any_logged || !entries.is_empty(),
            "no console of `{nodes}` is logged; give its `manager` `console: {{log: true}}`"
        );
        Ok(entries)
    }
}
