//! The package mirror: immutable snapshots of repos, whose files are kept by content hash.
//!
//! Any number of processes may use one state folder at once, a daemon among them. Methods block
//! unless they are `async`, and a blocking one must not be called on an async worker.
//!
//! A command that needs packages calls [`Mirror::hold`], then [`Mirror::snapshot`] for each repo,
//! and serves those with `services::http::mirror::Loopback`. An install calls
//! [`Mirror::installer_files`] before the node is reset, and [`Mirror::loaders_at_hand`] for TFTP.

mod artifacts;
mod catalog;
mod collect;
mod compression;
mod deb;
mod digest;
mod download;
mod draft;
mod export;
mod flight;
mod generate;
mod host;
mod installer;
mod local;
mod lookup;
pub mod path;
mod probe;
mod refresh;
mod rpm;
mod rpm_file;
mod shrink;
mod signers;
mod snapshot;
mod take;
mod treeinfo;
mod trust;
mod turns;
mod upkeep;
mod upstream;
mod watch;

use std::path::Path;
use std::sync::LazyLock;

pub use catalog::Hold;
pub use collect::Collected;
pub use flight::Content;
pub use host::apt_targets;
pub use installer::{InstallerFiles, Tree};
pub use lookup::{Found, Miss, Wanted};
pub use rpm_file::verify as verify_rpm;
pub use shrink::Shrink;
pub use snapshot::{Snapshot, Summary};
use tokio::runtime::{Builder, Runtime};
pub use trust::Keyring;
pub use upkeep::{Change, Difference, Missing};
pub use upstream::CLIENT as HTTP_CLIENT;

use crate::store::Owner;

pub struct Mirror {
    artifacts: artifacts::Artifacts,
    catalog: catalog::Catalog,
    errands: installer::Errands,
    flights: flight::Flights,
    looks: refresh::Looks,
    readers: lookup::Readers,
    troubles: watch::Troubles,
}

impl Mirror {
    /// Writes nothing yet.
    pub fn new(state_dir: &Path) -> Self {
        let (folder, owner) = (state_dir.join("mirror/v1"), Owner::of(state_dir));
        Self {
            artifacts: artifacts::Artifacts::new(&folder, owner),
            catalog: catalog::Catalog::new(&folder, owner),
            errands: Default::default(),
            flights: Default::default(),
            looks: Default::default(),
            readers: Default::default(),
            troubles: Default::default(),
        }
    }
}

/// Downloads have their own runtime, so that they outlive the client that started them, take no
/// thread from DHCP, and do not hold up the daemon's exit.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        let builder = builder.worker_threads(2).thread_name("mirror").enable_all();
        // Downloads that hang hold a thread each, and only their repo's turns may limit them.
        builder.max_blocking_threads(8192);
        builder.build().expect("threads can be started")
    });
    &RUNTIME
}
