//! The threads that do the mirror's slow work.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// The runtime for downloads. It is their own, so that they outlive the client that started them,
/// take no thread from DHCP, and do not hold up the daemon's exit.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        let builder = builder.worker_threads(2).thread_name("mirror").enable_all();
        // Downloads that hang hold a thread each, and only their repo's permits may limit them.
        builder.max_blocking_threads(8192);
        builder.build().expect("threads can be started")
    });
    &RUNTIME
}
