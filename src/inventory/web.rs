//! Where admins and their tools see the cluster, and who is told when it changes.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::Secret;

/// The web page's listener: `services.web`.
#[derive(Clone, Debug, PartialEq)]
pub struct Web {
    pub listen: SocketAddr,
    /// The name in the link, which a certificate must have.
    pub host: Option<String>,
    /// The certificate chain and its key. Always there unless `listen` is loopback.
    pub tls: Option<(PathBuf, Secret)>,
}

impl Default for Web {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8067).into(),
            host: None,
            tls: None,
        }
    }
}

/// One of the `hooks`.
#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub action: HookAction,
    /// The states that it hears of nodes entering. Empty means all.
    pub states: Vec<String>,
    pub timeout: Duration,
}

/// What a hook runs or calls.
#[derive(Clone, Debug, PartialEq)]
pub enum HookAction {
    Command(String),
    Url(String),
    /// A URL that is kept as a secret, since whoever knows a chat service's URL can post to it.
    SecretUrl(Secret),
}
