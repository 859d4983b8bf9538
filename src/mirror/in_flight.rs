//! The downloads that are under way.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::digest::Digest;
use super::fair_queue::FairQueue;
use super::request::Miss;

const DOWNLOADS_PER_REPO: usize = 32;
const DOWNLOADS_PER_CLIENT: usize = 8;

/// The table of running downloads, and the queue for new ones.
pub struct InFlight {
    /// Downloads by what they fetch. Only those with a permit are here, so that nobody joins one at
    /// the back of another's queue.
    pub active: Mutex<HashMap<String, watch::Receiver<DownloadProgress>>>,
    pub queue: FairQueue,
}

impl Default for InFlight {
    fn default() -> Self {
        Self {
            active: Mutex::default(),
            queue: FairQueue::new(DOWNLOADS_PER_REPO, DOWNLOADS_PER_CLIENT),
        }
    }
}

/// How far one download has come.
#[derive(Default)]
pub struct DownloadProgress {
    /// The file being written and its final size, once upstream has announced that.
    pub arriving: Option<(Arc<File>, u64)>,
    pub have: u64,
    pub outcome: Option<Result<Digest, Miss>>,
}
