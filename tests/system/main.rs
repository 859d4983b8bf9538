//! The product against real clients and servers, in network namespaces. Needs root.

mod daemon;
mod dhcp;
mod dns;
mod image;
mod inventory;
mod node_scripts;
mod slurm;
mod support;
mod tftp;
