//! A node's SSH identity, as templates see it.

use serde::Serialize;

use crate::trust::{HostKeys, KnownHosts};

/// The cluster's host keys, and the list by which nodes know each other.
#[derive(Clone, Copy)]
pub struct Ssh<'a> {
    pub keys: &'a HostKeys,
    pub known_hosts: &'a KnownHosts,
}

/// The template variable `ssh`.
#[derive(Serialize)]
pub struct SshVariables {
    pub keys: Vec<HostKey>,
    /// Whether the node has keys yet. If not, `keys` has a stand-in.
    #[serde(skip)]
    pub has_keys: bool,
    #[serde(skip)]
    pub known_hosts: String,
}

/// The public half of a host key.
#[derive(Serialize)]
pub struct HostKey {
    /// Where sshd has the private half.
    pub file: String,
    pub public: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<String>,
}

/// The private half of a host key.
#[derive(Serialize)]
pub struct PrivateHostKey {
    pub file: String,
    pub text: String,
}
