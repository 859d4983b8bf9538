//! The inventory: YAML files in, one immutable [`Cluster`] out.

mod address;
mod cluster;
mod node;
mod secret;
mod site;

pub use address::HardwareAddress;
pub use cluster::Cluster;
pub use node::*;
pub use secret::Secret;
pub use site::*;
