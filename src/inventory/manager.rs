//! The managers of chassis and nodes, and how to sign in to them.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::{HardwareAddress, Secret};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Manager {
    #[serde(rename = "type")]
    pub kind: ManagerKind,
    pub address: Ipv4Addr,
    pub port: Option<u16>,
    /// A key of `Site::credentials`.
    pub credentials: Option<String>,
    #[serde(skip)]
    pub options: ManagerOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ManagerKind {
    Bladecenter,
    Ipmi,
    Redfish,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ManagerOptions {
    /// With it, our DHCP gives the manager its address.
    pub mac: Option<HardwareAddress>,
    /// For one request.
    pub timeout: Duration,
    /// Between two power-ons in a rack.
    pub stagger: Duration,
    pub firmware: Option<BootMode>,
    pub cipher_suite: Option<u8>,
    pub trust: Trust,
    /// The id of the Redfish system, where there are several.
    pub system: Option<String>,
    pub console: ConsoleOptions,
}

impl Default for ManagerOptions {
    fn default() -> Self {
        Self {
            mac: None,
            timeout: Duration::from_secs(15),
            stagger: Duration::from_millis(500),
            firmware: None,
            cipher_suite: None,
            trust: Trust::Nobody,
            system: None,
            console: ConsoleOptions::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootMode {
    Bios,
    Uefi,
}

/// Which certificate a Redfish service may show.
#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    Nobody,
    Anyone,
    /// SHA-256.
    Fingerprint([u8; 32]),
    Authority(PathBuf),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsoleOptions {
    /// For a BladeCenter, instead of ssh.
    pub telnet: bool,
    pub port: Option<u16>,
    /// Instead of the manager's.
    pub credentials: Option<String>,
    /// The daemon keeps it open, and stores what it prints.
    pub log: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Credentials {
    SnmpV1 {
        community: Secret,
    },
    SnmpV3 {
        user: String,
        password: Secret,
        privacy: Privacy,
    },
    Login {
        user: String,
        password: Secret,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privacy {
    Des,
    Aes,
}
