//! The daemon: it joins the inventory with what we have learned, and answers from that.
//!
//! Each folder imports only from those after it: `commands`, `tasks`, `reports`, `listeners`,
//! `netboot`, `state`. Only `wiring` knows all the parts, and gives each what it uses.

mod admin;
mod commands;
mod listeners;
mod netboot;
mod notify;
mod observe;
mod reports;
mod serve;
mod state;
mod tasks;
mod wiring;

pub use observe::observe;
pub use serve::serve;
