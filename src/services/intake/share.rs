//! A service's limits on packets, and what they have dropped.

use std::net::SocketAddrV4;

use super::sender::Sender;

/// How many packets a service takes in a second.
pub struct Share {
    pub service: &'static str,
    pub each: u32,
    /// The limit for all senders that are not in the inventory together, since a flood can invent
    /// those.
    pub unknown_senders: u32,
    /// Whether more are answered while no queue builds up.
    pub is_elastic: bool,
    pub sender: fn(SocketAddrV4, &[u8]) -> Sender,
    /// The source ports whose packets are never known by their address.
    pub hardware_ports: &'static [u16],
}

impl Share {
    pub const fn by_address(service: &'static str, each: u32, unknown_senders: u32) -> Self {
        Self {
            service,
            each,
            unknown_senders,
            is_elastic: false,
            sender: |source, _| Sender::Address(*source.ip()),
            hardware_ports: &[],
        }
    }

    pub const fn elastic(mut self) -> Self {
        self.is_elastic = true;
        self
    }
}

/// What one socket dropped in one second.
pub struct Drops {
    pub share: &'static Share,
    /// How many, with those that found the kernel's queue full.
    pub packets: u64,
    /// The senders that were past their share.
    pub senders: Vec<Sender>,
    /// Whether the unknown senders were past theirs.
    pub unknown_senders: bool,
}
