//! Assembles the netboot's tools as soon as a build needs them, since a diskless node may reboot
//! at any time.

use std::sync::Arc;
use std::time::Duration;

use crate::daemon::state::Software;

const ROUND: Duration = Duration::from_secs(2);
const AFTER_A_FAILURE: Duration = Duration::from_secs(60);

pub struct NetbootTools {
    pub software: Arc<Software>,
}

impl NetbootTools {
    pub async fn run(self: Arc<Self>) {
        loop {
            let mut pause = ROUND;
            for arch in self.software.lacking_tools() {
                tracing::info!("assembling the netboot's tools for {arch}");
                let (software, (done, outcome)) =
                    (self.software.clone(), tokio::sync::oneshot::channel());
                // A thread of its own, for which a stop does not wait.
                std::thread::spawn(move || done.send(software.require_tools(arch)));
                if let Ok(Err(why)) = outcome.await {
                    tracing::warn!("{why:#}");
                    pause = AFTER_A_FAILURE;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }
}
