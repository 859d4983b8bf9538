//! Keeps the mirror in step with the repos.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::{JoinHandle, block_in_place};

use crate::daemon::state::Fleet;
use crate::inventory::Repo;
use crate::mirror::Mirror;

const ROUND: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(300);

/// Checks each repo when it is new or edited, and now and then after that.
pub struct MirrorUpkeep {
    pub fleet: Arc<Fleet>,
    pub mirror: Arc<Mirror>,
}

impl MirrorUpkeep {
    pub async fn run(self: Arc<Self>) {
        let mut checks: HashMap<String, (Repo, Instant, JoinHandle<()>)> = HashMap::new();
        loop {
            for (name, repo) in &self.fleet.view().cluster.site.repos {
                let due = |(seen, at, check): &(Repo, Instant, JoinHandle<()>)| {
                    check.is_finished() && (seen != repo || at.elapsed() > CHECK_EVERY)
                };
                if checks.get(name).is_none_or(due) {
                    let check = tokio::spawn(self.mirror.clone().poll_source(repo.clone()));
                    checks.insert(name.clone(), (repo.clone(), Instant::now(), check));
                }
            }
            block_in_place(|| self.mirror.tidy());
            tokio::time::sleep(ROUND).await;
        }
    }
}
