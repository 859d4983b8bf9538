//! Whose share a packet counts against.

use crate::inventory::HardwareAddress;

/// Who sent a packet, as far as its share goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sender {
    Address(std::net::Ipv4Addr),
    /// A DHCP client, which may have no address, or share a relay's.
    Hardware(HardwareAddress),
}

impl std::fmt::Display for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Hardware(address) => address.fmt(f),
        }
    }
}
