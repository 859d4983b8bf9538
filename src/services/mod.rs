//! One protocol each: a core without sockets, and a thin loop that moves its bytes.
//!
//! Each service has a `Host` trait, which is all it knows of the daemon. `Server::bind` takes the
//! sockets for one head address and `run` serves on them until its future is dropped.

pub mod boot_path;
pub mod capture;
pub mod dhcp;
pub mod dns;
pub mod http;
pub mod intake;
pub mod ldap;
pub mod ntp;
pub mod quota;
mod segments;
pub mod syslog;
pub mod tftp;
pub mod throttle;

/// How another server's answer differs from the one that we would give. Its texts are safe to print.
pub struct Comparison {
    /// A node's name, a MAC or a DNS name.
    pub subject: String,
    pub differences: Vec<String>,
}
