//! What installers send by syslog.

use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;

use crate::daemon::state::Fleet;
use crate::lifecycle::BootTrace;
use crate::services::syslog;
use crate::store::NodeLogs;

/// What the syslog service asks of the daemon.
pub struct InstallerLogs {
    pub fleet: Arc<Fleet>,
    pub files: NodeLogs,
}

impl syslog::Host for InstallerLogs {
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
        if let Some(package) = BootTrace::package_missed_in(&line) {
            (self.fleet).update(&node.name, |record, _, _, _| record.missed_package(package));
        }
        if self.files.add(&node.name, &line, Timestamp::now()) {
            self.fleet
                .update(&node.name, |record, _, _, now| record.installer_logged(now));
        }
    }
}
