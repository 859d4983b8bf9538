//! The threads that serve LDAP.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// The threads for connections. They are their own, so that no search delays DHCP, DNS or TFTP.
pub static WORKERS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.thread_name("ldap").enable_all().build();
    runtime.expect("threads can be started")
});
