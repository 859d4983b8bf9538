//! What admins are told of nodes. It only reads, and the commands and the web page share it.

mod logs;
mod status;
mod warnings;
mod web;
mod why;

pub use logs::Logs;
pub use status::StatusReport;
pub use warnings::Warnings;
pub use web::{WebHost, summary};
pub use why::Diagnoser;
