//! One interface, as each tool's files need it.

use std::net::Ipv4Addr;

use crate::inventory::{BOOT_PORT, InterfaceKind};
use crate::render::config::{Action, File, Kind};

/// The MTU above which IP over InfiniBand needs connected mode.
const DATAGRAM_MTU: u16 = 4092;

/// What the files call an InfiniBand boot port. No interface can have so long a name.
pub const BOOT_INFINIBAND: &str = "boot-infiniband-port";

/// An interface, with what follows from the others.
#[derive(Clone)]
pub struct Link {
    pub name: String,
    pub kind: InterfaceKind,
    /// Its MAC, if the port is found by that.
    pub mac: Option<String>,
    /// Its address, with the length of its prefix.
    pub address: Option<(Ipv4Addr, u8)>,
    pub gateway: Option<Ipv4Addr>,
    pub mtu: Option<u16>,
    pub bond: Option<String>,
    pub vlans: Vec<String>,
    /// The way to the head depends on it.
    pub vital: bool,
    /// The trait of the nodes that have it, if not all do.
    pub only_with: Option<&'static str>,
}

impl Link {
    pub fn port(name: &str) -> Self {
        Self {
            name: name.into(),
            kind: InterfaceKind::Ethernet,
            mac: None,
            address: None,
            gateway: None,
            mtu: None,
            bond: None,
            vlans: Vec::new(),
            vital: false,
            only_with: None,
        }
    }

    pub fn is_boot_port(&self) -> bool {
        self.name == BOOT_PORT || self.name == BOOT_INFINIBAND
    }

    pub fn is_connected_mode(&self) -> bool {
        self.kind == InterfaceKind::Infiniband && self.mtu > Some(DATAGRAM_MTU)
    }

    /// Whether it is a bond that the node's own address has moved to.
    pub fn holds_boot_port(&self) -> bool {
        self.vital && matches!(self.kind, InterfaceKind::Bond { .. })
    }

    pub fn file(&self, text: String) -> File {
        let kind = if text.contains("@BOOT_") {
            Kind::Port
        } else {
            Kind::Whole
        };
        let mut file = File::of_kind(kind, text).then(Action::Reboot("network".into()));
        file.only_with.extend(self.only_with);
        if !self.vital {
            file.if_new = vec![Action::Link(self.name.clone())];
        }
        file
    }
}

/// `KEY=VALUE` and a line break, or nothing.
pub fn line(key: &str, value: Option<impl std::fmt::Display>) -> String {
    value
        .map(|value| format!("{key}={value}\n"))
        .unwrap_or_default()
}

pub fn cidr(link: &Link) -> Option<String> {
    link.address
        .map(|(address, prefix)| format!("{address}/{prefix}"))
}
