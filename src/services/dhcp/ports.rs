//! DHCP's UDP ports.

pub const SERVER_PORT: u16 = 67;
pub const CLIENT_PORT: u16 = 68;
/// The source ports that we answer. Any user on a node can send from the others.
pub const CLIENT_PORTS: [u16; 2] = [CLIENT_PORT, SERVER_PORT];
