//! DHCP's UDP ports.

pub const SERVER_PORT: u16 = 67;
pub const CLIENT_PORT: u16 = 68;
/// Any user on a node can send from the other ports.
pub const CLIENT_PORTS: [u16; 2] = [CLIENT_PORT, SERVER_PORT];
