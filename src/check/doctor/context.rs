//! What every check is given.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{UnixCredentials, getsockopt, sockopt};
use tokio::time::Instant;

use crate::api::SocketPath;
use crate::inventory::{Cluster, Sources};

/// The inventory and state folder that are checked, and the time by which to finish.
pub struct DoctorContext {
    pub sources: Sources,
    pub cluster: Arc<Cluster>,
    pub state_dir: PathBuf,
    pub deadline: Instant,
}

impl DoctorContext {
    pub(super) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// The process that serves this state folder.
    pub(super) fn daemon(&self) -> std::io::Result<UnixCredentials> {
        let stream = UnixStream::connect(SocketPath::new(&self.state_dir)?.get())?;
        Ok(getsockopt(&stream, sockopt::PeerCredentials)?)
    }
}
