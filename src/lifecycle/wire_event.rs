//! What a service saw on the wire. Anyone can send a packet, so a wire event only annotates a
//! node's timeline.

use std::fmt;
use std::net::Ipv4Addr;

use super::Cause;
use crate::inventory::Arch;

/// What is asking to boot, decided once from its DHCP request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Firmware {
    Bios,
    UefiX64,
    UefiArm64,
    /// iPXE itself, from a ROM or loaded by us, whatever runs below it.
    Ipxe,
    /// UEFI HTTP boot, with its option 93.
    UefiHttp(u16),
    /// Plain BOOTP, as old Open Firmware speaks it.
    Bootp,
    /// Any other value of option 93.
    Other(u16),
}

/// Something that a service saw a node do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WireEvent {
    /// It was given its address, by a DHCP ACK or a BOOTP reply.
    Addressed,
    /// It took the offer of another DHCP server.
    OtherDhcpServer(Ipv4Addr),
    /// The site's DHCP server, to which we are a proxy, gave it this address and not its own.
    OtherAddress(Ipv4Addr),
    /// It found its address in use by another machine.
    Declined,
    /// It asked on this network, which is not the one its address is in.
    WrongNetwork(String),
    /// Its firmware asked to boot through a relay that the inventory does not declare.
    UndeclaredRelay(Ipv4Addr),
    /// It asked by HTTP for a file that we do not have. `file` is already printable.
    NotOnHttp { file: String },
    /// A TFTP transfer ended. `file` is already printable.
    Transfer {
        file: String,
        outcome: TransferOutcome,
    },
}

/// How a transfer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferOutcome {
    Delivered,
    /// The client only wanted the size: neither a download nor a failure.
    SizeProbe,
    Aborted,
    TimedOut,
    NotFound,
    /// A write, a path outside the tree, a file we could not produce, or too many transfers.
    Refused,
}

impl WireEvent {
    /// The fault that it shows, if any.
    pub fn cause(&self) -> Option<Cause> {
        match self {
            Self::Addressed => None,
            Self::OtherDhcpServer(_) | Self::OtherAddress(_) => Some(Cause::OtherDhcpServer),
            Self::Declined => Some(Cause::AddressInUse),
            Self::WrongNetwork(_) => Some(Cause::WrongNetwork),
            Self::UndeclaredRelay(_) => Some(Cause::UndeclaredRelay),
            Self::NotOnHttp { .. } => None,
            Self::Transfer { outcome, .. } => {
                (*outcome == TransferOutcome::TimedOut).then_some(Cause::TransferFails)
            }
        }
    }
}

impl Firmware {
    /// The architecture that it runs on, where its request tells.
    pub fn arch(self) -> Option<Arch> {
        match self {
            Self::Bios | Self::UefiX64 | Self::UefiHttp(16) => Some(Arch::X86_64),
            Self::UefiArm64 | Self::UefiHttp(19) => Some(Arch::Aarch64),
            _ => None,
        }
    }
}

impl fmt::Display for WireEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addressed => write!(f, "got its address"),
            Self::OtherDhcpServer(server) => {
                write!(f, "took an offer from another DHCP server, {server}")
            }
            Self::OtherAddress(address) => write!(
                f,
                "the site's DHCP server gave it {address}; reserve its declared address there"
            ),
            Self::Declined => write!(f, "found its address in use by another machine"),
            Self::WrongNetwork(network) => {
                write!(f, "asked on the network `{network}`, which is not its own")
            }
            Self::UndeclaredRelay(relay) => {
                write!(f, "asked to boot through {relay}, which is not in `relays`")
            }
            Self::NotOnHttp { file } => write!(f, "HTTP {file}: not found"),
            Self::Transfer { file, outcome } => {
                let outcome = match outcome {
                    TransferOutcome::Delivered => "delivered",
                    TransferOutcome::SizeProbe => "size asked",
                    TransferOutcome::Aborted => "dropped by the client",
                    TransferOutcome::TimedOut => "timed out",
                    TransferOutcome::NotFound => "not found",
                    TransferOutcome::Refused => "refused",
                };
                write!(f, "TFTP {file}: {outcome}")
            }
        }
    }
}

impl fmt::Display for Firmware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bios => write!(f, "BIOS"),
            Self::UefiX64 => write!(f, "x86-64 UEFI"),
            Self::UefiArm64 => write!(f, "arm64 UEFI"),
            Self::Ipxe => write!(f, "iPXE"),
            Self::UefiHttp(number) => write!(f, "UEFI HTTP boot (architecture {number})"),
            Self::Bootp => write!(f, "BOOTP firmware"),
            Self::Other(number) => write!(f, "firmware of architecture {number}"),
        }
    }
}
