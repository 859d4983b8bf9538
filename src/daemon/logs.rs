//! What the syslog and time services ask of the daemon.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Daemon;
use crate::api::LogEntry;
use crate::lifecycle::Trail;
use crate::services::{ntp, syslog};

impl ntp::Host for Daemon {
    fn serves(&self, client: Ipv4Addr) -> bool {
        let view = self.fleet.view();
        view.cluster
            .network_of(client)
            .is_some_and(|network| network.head.is_some())
    }
}

impl syslog::Host for Daemon {
    fn is_installing(&self, client: Ipv4Addr) -> bool {
        let view = self.fleet.view();
        let node = view.cluster.node_at(client);
        node.is_some_and(|node| self.fleet.record(&node.name).may_log(Timestamp::now()))
    }

    fn logged(&self, client: Ipv4Addr, line: String) {
        let view = self.fleet.view();
        let Some(node) = view.cluster.node_at(client) else {
            return;
        };
        if let Some(package) = Trail::package_missed_in(&line) {
            (self.fleet).update(&node.name, |record, _, _, _| {
                record.trail.package = Some(package)
            });
        }
        if self.installer_logs.add(&node.name, &line, Timestamp::now()) {
            self.fleet
                .update(&node.name, |record, _, _, now| record.installer_logged(now));
        }
    }
}

impl Daemon {
    /// This blocks.
    pub(super) fn installer_log(
        &self,
        nodes: &str,
        since: Option<Timestamp>,
    ) -> Result<Vec<LogEntry>> {
        let mut entries = Vec::new();
        for node in self.select(&self.fleet.view(), nodes)? {
            let lines = self.installer_logs.read(&node.name, since);
            let lines = lines.with_context(|| format!("cannot read the log of {}", node.name))?;
            entries.extend(lines.into_iter().map(|(time, text)| LogEntry {
                time,
                node: node.name.clone(),
                text,
            }));
        }
        Ok(entries)
    }
}
