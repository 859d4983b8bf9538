//! Names and the time, which come straight from the inventory in service.

use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::daemon::state::Fleet;
use crate::services::{dns, ntp};

impl dns::Host for Fleet {
    fn zone(&self) -> Arc<dns::Zone> {
        self.view().zone.clone()
    }
}

impl ntp::Host for Fleet {
    fn serves(&self, client: Ipv4Addr) -> bool {
        let view = self.view();
        view.cluster
            .network_of(client)
            .is_some_and(|network| network.head.is_some())
    }
}
