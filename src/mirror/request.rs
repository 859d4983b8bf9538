//! What a client asks for, and why it may not get it.

use std::net::Ipv4Addr;

use crate::inventory::Repo;

pub struct FileRequest<'a> {
    pub repo: &'a Repo,
    /// `None` for the current one.
    pub snapshot: Option<&'a str>,
    /// From [`path::clean`].
    pub path: &'a str,
    pub client: Ipv4Addr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    NotFound,
    /// The cause is in [`Mirror::warnings`].
    Unavailable,
}
