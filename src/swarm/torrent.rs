//! The two documents that the head writes for an engine, in BitTorrent's encoding (BEP 3).

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddrV4;
use std::path::Path;
use std::time::Duration;

use sha1::{Digest, Sha1};

/// A node passes on only whole pieces, so many small ones spread faster. Each costs every node 20
/// bytes from the head, and a request if the head sends it.
pub(super) fn piece_length(size: u64) -> u64 {
    (size / 2048).next_power_of_two().clamp(32 << 10, 4 << 20)
}

/// The torrent of a file. It is private (BEP 27), so an engine takes its peers from the tracker
/// alone. An engine answers only those who know the torrent's hash, which `salt` keeps from anyone
/// who has just the file. This reads the whole file.
pub fn torrent(path: &Path, salt: &[u8]) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    let length = piece_length(size);
    let (mut hashes, mut piece) = (Vec::new(), Vec::new());
    while file.by_ref().take(length).read_to_end(&mut piece)? > 0 {
        hashes.extend(Sha1::digest(&piece));
        piece.clear();
    }
    let start = format!(
        "d4:infod6:lengthi{size}e4:name4:part12:piece lengthi{length}e6:pieces{}:",
        hashes.len()
    );
    let source = hex::encode(Sha1::digest(salt));
    let end = format!("7:privatei1e6:source40:{source}ee");
    Ok([start.as_bytes(), &hashes, end.as_bytes()].concat())
}

/// The tracker's answer, in the compact form (BEP 23).
pub fn peer_list(peers: &[SocketAddrV4], pause: Duration) -> Vec<u8> {
    let (pause, length) = (pause.as_secs(), peers.len() * 6);
    let mut answer = format!("d8:intervali{pause}e5:peers{length}:").into_bytes();
    for peer in peers {
        answer.extend(peer.ip().octets());
        answer.extend(peer.port().to_be_bytes());
    }
    answer.push(b'e');
    answer
}
