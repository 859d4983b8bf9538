//! Installers' logs, by syslog over UDP and TCP.

mod message;
mod server;

use std::net::Ipv4Addr;

pub use message::line;
pub use server::Server;

/// What syslog asks of the daemon, and reports to it.
pub trait Host: Send + Sync + 'static {
    /// Whether an installer may be running at this address.
    fn is_installing(&self, client: Ipv4Addr) -> bool;

    /// Passes on a line, which is printable, short and redacted.
    fn logged(&self, client: Ipv4Addr, line: String);
}
