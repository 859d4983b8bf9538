//! `console`, and the consoles that are logged all the time.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::Daemon;
use crate::api::LogEntry;
use crate::hardware::{Console, Viewer};
use crate::inventory::{Cluster, Node};

const PAUSE: Duration = Duration::from_secs(1);

fn is_logged(cluster: &Cluster, node: &Node) -> bool {
    (cluster.manager_of(node)).is_some_and(|manager| manager.options.console.log)
}

impl Daemon {
    pub(super) async fn keep_consoles_held(self: Arc<Self>) {
        let mut followed = std::sync::Weak::new();
        loop {
            let current = Arc::downgrade(&self.fleet.view().declared);
            if !current.ptr_eq(&followed) {
                self.hold_consoles();
                followed = current;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    pub(super) fn hold_consoles(&self) {
        let view = self.fleet.view();
        let cluster = &*view.cluster;
        let logged = cluster
            .nodes()
            .iter()
            .filter(|node| is_logged(cluster, node));
        // `check` reports a console that cannot be had.
        let console = |node: &Node| Some((node.name.clone(), Console::of(cluster, node).ok()?));
        let wanted = logged.filter_map(console).collect();
        (self.hardware.consoles).hold(&self.state_dir, &self.modules_host_keys(), wanted);
    }

    /// The daemon's user may have no home for ssh to keep them in.
    pub(super) fn modules_host_keys(&self) -> PathBuf {
        self.state_dir.join("modules_known_hosts")
    }

    /// `None` if it is to be had through [`Self::viewer`].
    pub(super) fn console(&self, nodes: &str) -> Result<Option<Console>> {
        let view = self.fleet.view();
        let node = self.select_one(&view, nodes)?;
        let console = Console::of(&view.cluster, node).context(node.name.clone())?;
        Ok((!is_logged(&view.cluster, node)).then_some(console))
    }

    pub(super) fn viewer(&self, nodes: &str) -> Option<Viewer> {
        // An `apply` may be less than a pause ago.
        self.hold_consoles();
        let view = self.fleet.view();
        (self.hardware.consoles).viewer(&self.select_one(&view, nodes).ok()?.name)
    }

    /// This blocks.
    pub(super) fn console_log(
        &self,
        nodes: &str,
        since: Option<Timestamp>,
    ) -> Result<Vec<LogEntry>> {
        let view = self.fleet.view();
        let (mut entries, selected) = (Vec::new(), self.select_some(&view, nodes)?);
        for node in &selected {
            let lines = self.hardware.consoles.read(&node.name, since);
            let lines = lines.with_context(|| format!("cannot read the log of {}", node.name))?;
            entries.extend(lines.into_iter().map(|(time, text)| LogEntry {
                time,
                node: node.name.clone(),
                text,
            }));
        }
        let any_logged = selected.iter().any(|node| is_logged(&view.cluster, node));
        ensure!(
            any_logged || !entries.is_empty(),
            "no console of `{nodes}` is logged; give its `manager` `console: {{log: true}}`"
        );
        Ok(entries)
    }
}
