//! What the daemon publishes, and the routes and hooks read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::hooks::Hooks;
use super::server::Server;
use super::snapshot::StatusSnapshot;
use crate::inventory::Site;
use crate::text::counted;

/// How long a stopping daemon waits for hooks: enough for one more snapshot, and for all tries of a
/// URL that is busy.
const TIME_FOR_LAST_CALLS: Duration = Duration::from_secs(15);

/// The newest snapshot, the token, the listener and the hooks.
#[derive(Default)]
pub struct Web {
    pub(super) snapshot: watch::Sender<Arc<StatusSnapshot>>,
    /// The token that opens the API. Until there is one, nobody is let in.
    pub(super) token: watch::Sender<Option<String>>,
    pub(super) server: tokio::sync::Mutex<Server>,
    pub(super) server_fault: Mutex<Option<String>>,
    pub(super) hooks: Hooks,
    /// By state, how often a node has entered it.
    pub(super) entered: Mutex<BTreeMap<&'static str, u64>>,
}

impl Web {
    pub fn snapshot(&self) -> Arc<StatusSnapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn publish(&self, snapshot: StatusSnapshot, site: &Site) {
        let before = self.snapshot();
        let changes = snapshot.update_since(&before).changes;
        let mut entered = self.entered.lock();
        for change in &changes {
            *entered.entry(change.to.name()).or_default() += 1;
        }
        drop(entered);
        // In one step: whoever sees this snapshot finds its changes queued, and the reverse.
        self.snapshot.send_modify(|shown| {
            *shown = Arc::new(snapshot);
            self.hooks.notify(site, changes);
        });
    }

    /// Before the daemon stops: lets hooks hear of all that has happened until now.
    pub async fn finish_hooks(&self) {
        if self.hooks.backlogs().is_empty() {
            return;
        }
        let (now, mut snapshots) = (jiff::Timestamp::now(), self.snapshot.subscribe());
        let delivered = async {
            let _ = snapshots.wait_for(|it| it.overview.time >= now).await;
            while self.hooks.backlogs().iter().any(|(_, count)| *count > 0) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let _ = tokio::time::timeout(TIME_FOR_LAST_CALLS, delivered).await;
        for (name, count) in self.hooks.backlogs().iter().filter(|(_, count)| *count > 0) {
            let changes = counted(*count, "change");
            tracing::warn!("hook `{name}`: stopping before it was told of {changes}");
        }
    }

    pub fn token(&self) -> Option<String> {
        self.token.borrow().clone()
    }

    /// Replaces the token, and ends the streams that were opened with the one before.
    pub fn set_token(&self, token: String) {
        self.token.send_replace(Some(token));
    }

    pub fn warnings(&self) -> Vec<String> {
        let server = self.server_fault.lock().clone();
        server.into_iter().chain(self.hooks.warnings()).collect()
    }
}
