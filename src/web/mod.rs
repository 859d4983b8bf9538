//! The read-only side for admins and their tools: the web page, `/api/v1/`, `/metrics`, and hooks.
//!
//! The daemon looks at every node about once a second and publishes a [`StatusSnapshot`]. Everything here
//! follows from comparing two pictures, so no client or hook can make the daemon wait.

mod api;
mod assets;
mod events;
mod hooks;
mod install_times;
mod metrics;
mod openapi;
mod page_key;
mod rollouts;
mod server;
mod snapshot;
pub mod wire;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use install_times::install_times;
use parking_lot::Mutex;
use server::Server;
pub use snapshot::StatusSnapshot;
use tokio::sync::watch;

use crate::inventory::Site;
use crate::text::counted;

/// Enough for a look, and for all tries of a URL that is busy.
const TIME_FOR_LAST_CALLS: Duration = Duration::from_secs(15);

/// What is too large or too rarely wanted to be in every picture. All of it blocks.
pub trait Host: Send + Sync {
    fn names(&self, nodes: &str) -> Result<HashSet<String>>;
    fn detail(&self, node: &str) -> Result<wire::NodeDetail>;
    fn diagnose(&self, node: &str) -> Result<wire::Why>;
    fn all_rollouts(&self) -> Vec<crate::api::RolloutStatus>;
    fn timeline(&self, node: &str) -> Result<Vec<wire::LogLine>>;
    fn installer_lines(&self, node: &str) -> Result<Vec<wire::LogLine>>;
}

#[derive(Default)]
pub struct Web {
    snapshot: watch::Sender<Arc<StatusSnapshot>>,
    /// Until there is one, nobody is let in.
    token: watch::Sender<Option<String>>,
    server: tokio::sync::Mutex<Server>,
    server_trouble: Mutex<Option<String>>,
    hooks: hooks::Hooks,
    /// By state, how often a node has entered it.
    entered: Mutex<BTreeMap<&'static str, u64>>,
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
        // In one step: whoever sees this picture finds its changes queued, and the reverse.
        self.snapshot.send_modify(|shown| {
            *shown = Arc::new(snapshot);
            self.hooks.tell(site, changes);
        });
    }

    /// Before the daemon stops: lets hooks hear of all that has happened until now.
    pub async fn finish_hooks(&self) {
        if self.hooks.backlogs().is_empty() {
            return;
        }
        let (now, mut snapshots) = (jiff::Timestamp::now(), self.snapshot.subscribe());
        let told = async {
            let _ = snapshots.wait_for(|it| it.overview.time >= now).await;
            while self.hooks.backlogs().iter().any(|(_, count)| *count > 0) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let _ = tokio::time::timeout(TIME_FOR_LAST_CALLS, told).await;
        for (name, count) in self.hooks.backlogs().iter().filter(|(_, count)| *count > 0) {
            let changes = counted(*count, "change");
            tracing::warn!("hook `{name}`: stopping before it was told of {changes}");
        }
    }

    pub fn token(&self) -> Option<String> {
        self.token.borrow().clone()
    }

    /// Ends the streams that were opened with the one before.
    pub fn set_token(&self, token: String) {
        self.token.send_replace(Some(token));
    }

    /// Listens where `site` says, if it does not yet, and returns the page's URL. A failure is only
    /// a warning: any user of the head can take the port, and must not stop the daemon by that.
    pub async fn follow(
        self: &Arc<Self>,
        site: &Site,
        host: Arc<dyn Host>,
    ) -> Result<Option<String>> {
        let mut server = self.server.lock().await;
        let router = |listener| api::router(self.clone(), host, listener);
        let url = server.follow(site.services.web.as_ref(), router).await;
        let trouble = (url.as_ref().err()).map(|error| format!("web page: {error:#}"));
        let before = std::mem::replace(&mut *self.server_trouble.lock(), trouble.clone());
        if let Some(news) = trouble.filter(|trouble| Some(trouble) != before.as_ref()) {
            tracing::warn!("{news}");
        }
        url
    }

    pub fn warnings(&self) -> Vec<String> {
        let server = self.server_trouble.lock().clone();
        server.into_iter().chain(self.hooks.warnings()).collect()
    }
}
