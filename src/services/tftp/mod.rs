//! Read-only TFTP.

pub mod packet;
pub mod path;
mod server;
mod session;
mod source;
pub mod transfer;

use std::net::Ipv4Addr;
use std::path::PathBuf;

use bytes::Bytes;

use crate::lifecycle::TransferOutcome;

pub use server::Server;

pub enum Content {
    Generated(Bytes),
    File(PathBuf),
}

pub enum Refusal {
    NotFound,
    /// The message goes to the client, so it holds nothing private.
    Failed(&'static str),
}

pub trait Host: Send + Sync + 'static {
    /// Finds a file for this client; it may block. `path` is clean: parts joined by one `/`, with
    /// none empty, `.` or `..`.
    fn find(&self, client: Ipv4Addr, path: &str) -> Result<Content, Refusal>;

    fn max_blksize(&self) -> Option<u16>;

    /// The file's last bytes go out when this returns. Their ACK may be lost, or be overtaken by the
    /// client's next request, so this is when the file counts as sent. `path` is printable.
    fn completing(&self, _client: Ipv4Addr, _path: &str) {}

    /// Called once for each request. `path` is printable.
    fn finished(&self, client: Ipv4Addr, path: &str, outcome: TransferOutcome);
}

#[cfg(test)]
mod tests;
