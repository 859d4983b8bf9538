//! The daemon's part in `doctor`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::handler::Handler;
use crate::api::{Remark, call};
use crate::check::doctor::DoctorContext;
use crate::daemon::state::Fleet;
use crate::hardware::Hardware;

const LONGEST: Duration = Duration::from_secs(3600);

/// Runs a check with the daemon's own user and environment.
pub struct Doctor {
    pub state_dir: PathBuf,
    pub fleet: Arc<Fleet>,
    pub hardware: Arc<Hardware>,
}

impl Handler<call::Examine> for Doctor {
    async fn handle(&self, call: call::Examine) -> Result<Option<Vec<Remark>>> {
        let call::Examine {
            check,
            sources,
            limit,
        } = call;
        let view = self.fleet.view();
        // Our secrets go nowhere without an `apply`.
        if sources != view.sources {
            return Ok(None);
        }
        let context = Arc::new(DoctorContext {
            sources,
            cluster: view.cluster.clone(),
            state_dir: self.state_dir.clone(),
            deadline: Instant::now() + limit.min(LONGEST),
        });
        Ok(Some(context.run_check(check, &self.hardware).await))
    }
}
