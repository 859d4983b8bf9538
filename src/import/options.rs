//! What the admin adds to the files on the command line.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

/// What the admin says, which beats what the files do.
#[derive(Default)]
pub struct ImportOptions {
    pub head: Option<Ipv4Addr>,
    pub domain: Option<String>,
    pub subnets: Vec<Ipv4Net>,
}
