//! One remembered answer, and the key that it is kept under.

use std::sync::Arc;

use jiff::Timestamp;

use crate::services::ldap::reply::Answer;

/// The hash of a request, which could hold a password that was typed in place of a name.
pub type Key = [u8; 32];

/// An answer, with when and where it was fetched.
#[derive(Clone)]
pub struct KnownAnswer {
    pub answer: Arc<Answer>,
    pub fetched: Timestamp,
    /// The URL of the server that gave it.
    pub server: Arc<str>,
}
