//! The daemon's part in `doctor`.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Daemon;
use crate::api::{HeadCheck, Remark};
use crate::check::doctor::Patient;
use crate::inventory::Sources;

const LONGEST: Duration = Duration::from_secs(3600);

impl Daemon {
    /// Only for the inventory in service, so that our secrets go nowhere without an `apply`.
    pub(super) async fn examine(
        &self,
        check: HeadCheck,
        sources: Sources,
        limit: Duration,
    ) -> Option<Vec<Remark>> {
        let view = self.fleet.view();
        if sources != view.sources {
            return None;
        }
        let patient = Arc::new(Patient {
            sources,
            cluster: view.cluster.clone(),
            state_dir: self.state_dir.clone(),
            deadline: Instant::now() + limit.min(LONGEST),
        });
        Some(patient.undergo(check, &self.hardware).await)
    }
}
