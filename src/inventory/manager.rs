//! The managers of chassis and nodes, and how to sign in to them.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use super::words::word_enum;
use super::{HardwareAddress, ManagerKind, Secret};

/// A node's BMC, or a chassis's management module.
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

impl Manager {
    /// The declared port, or else its type's.
    pub fn effective_port(&self) -> u16 {
        self.port.unwrap_or(self.kind.facts().port)
    }

    /// The declared port unless that is the default, so that writing the default out does not make
    /// it another manager.
    pub fn unusual_port(&self) -> Option<u16> {
        self.port.filter(|&port| port != self.kind.facts().port)
    }

    /// Its address and unusual port. Two managers with the same are one device, whatever their
    /// `type`.
    pub fn endpoint(&self) -> (Ipv4Addr, Option<u16>) {
        (self.address, self.unusual_port())
    }
}

/// The optional keys of a `manager`, with their defaults applied.
#[derive(Clone, Debug, PartialEq)]
pub struct ManagerOptions {
    /// Its own MAC. With it, our DHCP gives the manager its address.
    pub mac: Option<HardwareAddress>,
    /// The deadline for one request.
    pub timeout: Duration,
    /// The pause between two power-ons in a rack.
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

word_enum! {
    /// The kind of boot that a manager is asked for.
    pub enum BootMode {
        Uefi = "uefi",
        Bios = "bios",
    }
}

/// Which certificate a Redfish service may show.
#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    Nobody,
    Anyone,
    /// The one with this SHA-256.
    Fingerprint([u8; 32]),
    Authority(PathBuf),
}

/// A manager's `console`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConsoleOptions {
    pub protocol: ConsoleProtocol,
    pub port: Option<u16>,
    /// The set to sign in with, instead of the manager's.
    pub credentials: Option<String>,
    /// Whether the daemon keeps it open, and stores what it prints.
    pub log: bool,
}

/// One set of `credentials`.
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

word_enum! {
    /// SNMP v3's cipher.
    #[derive(Default)]
    pub enum Privacy {
        #[default]
        Des = "des",
        Aes = "aes",
    }
}

word_enum! {
    /// `snmp` in a set of credentials.
    pub enum SnmpVersion {
        V1 = "v1",
        V3 = "v3",
    }
}

word_enum! {
    /// How a console is reached, where a type of manager offers a choice.
    #[derive(Default)]
    pub enum ConsoleProtocol {
        #[default]
        Ssh = "ssh",
        Telnet = "telnet",
    }
}
