//! A node's serial console: IPMI's Serial over LAN, or a manager's command line.

mod attach;
mod dialogue;
mod lines;
mod link;
mod recorder;
mod session;
mod terminal;

pub use attach::{Console, attach_shared};
pub use link::{ConsoleLink, ShellDialect};
pub use recorder::{Recorder, Viewer};
pub use session::Session;
