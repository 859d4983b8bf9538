//! The head's side of BitTorrent, by which booting nodes give one another a build's large files.
//! The protocol between nodes is aria2's. The head is the tracker, and a web seed (BEP 19).

mod mesh;
mod torrent;
mod torrents;
mod tracker;
mod transfer;
mod turns;

pub use mesh::Place;
pub use torrent::peer_list;
pub use torrents::Torrents;
pub use tracker::{Announce, Swarm};
pub use transfer::Transfer;
