//! The read-only side for admins and their tools: the web page, `/api/v1/`, `/metrics`, and hooks.
//!
//! The daemon publishes a [`StatusSnapshot`] of every node about once a second. Everything here
//! follows from comparing two snapshots, so no client or hook can make the daemon wait.

mod api;
mod assets;
mod events;
mod hooks;
mod host;
mod install_times;
mod metrics;
mod openapi;
mod page_key;
mod rollouts;
mod server;
mod snapshot;
mod state;
pub mod wire;

use std::sync::Arc;

use anyhow::Result;
pub use host::Host;
pub use install_times::install_times;
pub use snapshot::StatusSnapshot;
pub use state::Web;

use crate::inventory::Site;

impl Web {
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
        let fault = (url.as_ref().err()).map(|error| format!("web page: {error:#}"));
        let before = std::mem::replace(&mut *self.server_fault.lock(), fault.clone());
        if let Some(news) = fault.filter(|fault| Some(fault) != before.as_ref()) {
            tracing::warn!("{news}");
        }
        url
    }
}
