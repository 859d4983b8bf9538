//! What `status` shows that is not one node's.

use std::sync::Arc;

use crate::daemon::listeners::SocketFaults;
use crate::daemon::netboot::LdapHost;
use crate::daemon::state::{BatchState, Fleet, InventoryFiles, Rollouts, Software, View};
use crate::lifecycle::DrainBreaker;
use crate::stall;
use crate::store::Store;
use crate::text::printable;
use crate::web::Web;

/// Asks each part of the daemon what is wrong with it.
pub struct Warnings {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub batch: Arc<BatchState>,
    pub software: Arc<Software>,
    pub rollouts: Arc<Rollouts>,
    pub files: Arc<InventoryFiles>,
    pub web: Arc<Web>,
    pub directory: Arc<LdapHost>,
    pub socket_faults: Arc<SocketFaults>,
}

impl Warnings {
    /// All warnings, safe to print. This blocks.
    pub fn all(&self, view: &View) -> Vec<String> {
        let seen = self.batch.seen.load_full();
        let mut warnings = Vec::from_iter(self.store.fault());
        warnings.extend(self.socket_faults.warnings(&view.cluster));
        warnings.extend(self.files.drift(view));
        warnings.extend(stall::warnings());
        let refused = |why| format!("the inventory in service has an error: {why}");
        warnings.extend(view.refusals.iter().map(refused));
        warnings.extend(self.web.warnings());
        warnings.extend(
            self.software
                .find_builds()
                .unwrap_or_else(|error| vec![format!("{error:#}")]),
        );
        let of_batch = seen.faults.iter().chain(&seen.notices);
        warnings.extend(of_batch.map(|why| format!("batch system: {why}")));
        warnings.extend(
            self.directory
                .directory
                .load()
                .iter()
                .flat_map(|ldap| ldap.warnings()),
        );
        warnings.extend(self.health_alerts());
        warnings.extend(self.rollouts.warnings());
        warnings.extend(self.software.mirror_warnings(&view.cluster));
        match self.store.dropped_entries() {
            0 => {}
            dropped => warnings.push(format!("{dropped} timeline entries could not be stored")),
        }
        warnings.iter().map(|text| printable(text, 600)).collect()
    }

    /// The checks that fail on many nodes.
    fn health_alerts(&self) -> Vec<String> {
        let view = self.fleet.view();
        let breaker = self.fleet.read(|all| DrainBreaker::new(&view.cluster, all));
        breaker.alerts()
    }
}
