//! DHCP and BOOTP: decisions packet by packet, then the sockets, then real clients.

mod booting;
mod clients;
mod garbage;
mod nodes;
mod pool;
mod site;
mod sockets;
