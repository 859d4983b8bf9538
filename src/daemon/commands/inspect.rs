//! `status`, `why` and `log`

use std::sync::Arc;

use anyhow::Result;
use tokio::task::block_in_place;

use super::handler::Handler;
use crate::api::{Diagnosis, LogEntry, LogSource, Status, call};
use crate::daemon::reports::{Diagnoser, Logs, StatusReport};
use crate::daemon::state::{Fleet, Selector};
use crate::daemon::tasks::PowerPoll;
use crate::store::Store;

/// Answers the requests that only read what is known of nodes.
pub struct Inspect {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub selector: Arc<Selector>,
    pub status: Arc<StatusReport>,
    pub diagnoser: Arc<Diagnoser>,
    pub logs: Arc<Logs>,
    pub power_poll: Arc<PowerPoll>,
}

impl Handler<call::Status> for Inspect {
    async fn handle(&self, call: call::Status) -> Result<Status> {
        let (ticket, read) = (self.fleet.ticket(), || {
            self.status.of(call.nodes.as_deref())
        });
        let status = block_in_place(read)?;
        // It may show a change that was on its way to the disk, and has since been undone.
        match self.fleet.saved(ticket).await {
            Ok(()) => Ok(status),
            Err(_) => block_in_place(read),
        }
    }
}

impl Handler<call::Why> for Inspect {
    async fn handle(&self, call: call::Why) -> Result<Diagnosis> {
        let view = self.fleet.view();
        let node = self.selector.select_one(&view, &call.node)?;
        self.power_poll.refresh(&view.cluster, node).await;
        let _ = self.store.flush().await;
        let mut diagnosis = block_in_place(|| self.diagnoser.why(&call.node))?;
        self.diagnoser.quote_events(&mut diagnosis).await;
        Ok(diagnosis)
    }
}

impl Handler<call::ReadLog> for Inspect {
    async fn handle(&self, call: call::ReadLog) -> Result<Vec<LogEntry>> {
        let read = match call.source {
            LogSource::Timeline => {
                // What is stored is worth showing even if the newest entries cannot be.
                let _ = self.store.flush().await;
                Logs::timeline
            }
            LogSource::Installer => Logs::installer,
            LogSource::Console => Logs::console,
        };
        block_in_place(|| read(&self.logs, &call.nodes, call.since))
    }
}
