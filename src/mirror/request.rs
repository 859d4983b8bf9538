//! What a client asks for, and why it may not get it.

use std::net::Ipv4Addr;

use crate::inventory::Repo;

/// A client's request for one file of a repo.
pub struct FileRequest<'a> {
    pub repo: &'a Repo,
    /// The snapshot's id, or `None` for the current one.
    pub snapshot: Option<&'a str>,
    /// The path in the repo, from [`super::path::clean`].
    pub path: &'a str,
    pub client: Ipv4Addr,
}

/// Why a file is not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    NotFound,
    /// It cannot be had now. The cause is in [`super::Mirror::warnings`].
    Unavailable,
}
