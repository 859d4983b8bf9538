//! The torrents of the files that are served, each made once.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::torrent::torrent;
use crate::atomic;

/// It is made whether or not anyone waits for it, and is `None` if the file cannot be read.
type Torrent = Shared<BoxFuture<'static, Option<Bytes>>>;

pub struct Torrents {
    salt: Arc<Salt>,
    /// With the time of each file, since the netboot's tools may be assembled again.
    made: Mutex<HashMap<PathBuf, (Option<SystemTime>, Torrent)>>,
}

/// It is stored only so that a swarm stays whole when the daemon restarts.
struct Salt(PathBuf, OnceLock<Vec<u8>>);

impl Torrents {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            salt: Arc::new(Salt(state_dir.join("netboot/swarm-salt"), OnceLock::new())),
            made: Default::default(),
        }
    }

    pub fn of(&self, path: PathBuf) -> Torrent {
        let changed = path.metadata().and_then(|it| it.modified()).ok();
        let mut made = self.made.lock();
        let is_good =
            |(of, torrent): &(_, Torrent)| *of == changed && !matches!(torrent.peek(), Some(None));
        if !made.get(&path).is_some_and(is_good) {
            made.retain(|other, _| *other != path && other.exists());
        }
        let entry = made.entry(path);
        let (_, torrent) = entry.or_insert_with_key(|path| (changed, self.make(path.clone())));
        torrent.clone()
    }

    fn make(&self, path: PathBuf) -> Torrent {
        let salt = self.salt.clone();
        let work = tokio::task::spawn_blocking(move || {
            let failed = |error: &_| tracing::error!("cannot read {}: {error}", path.display());
            torrent(&path, salt.get()).inspect_err(failed).ok()
        });
        work.map(|made| Some(made.ok()??.into())).boxed().shared()
    }
}

impl Salt {
    fn get(&self) -> &[u8] {
        let new = |_| {
            let mut salt = vec![0; 16];
            getrandom::fill(&mut salt).expect("the kernel has random bytes");
            if let Err(error) = atomic::write(&self.0, &salt, 0o600) {
                tracing::warn!("cannot write {}: {error}", self.0.display());
            }
            salt
        };
        self.1.get_or_init(|| fs::read(&self.0).unwrap_or_else(new))
    }
}
