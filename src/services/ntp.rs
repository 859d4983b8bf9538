//! SNTP (RFC 4330): the head's own clock, for nodes that have no other.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::Arc;

use jiff::Timestamp;

use super::intake::{Intake, Senders, Share};

const SHARE: Share = Share::by_address("SNTP", 100, 2000);
const LENGTH: usize = 48;
const CLIENT: u8 = 3;
const SERVER: u8 = 4;
/// Our stratum: by custom that of a clock that may be free-running, so that clients prefer any
/// better one.
const STRATUM: u8 = 10;
/// Our precision as a power of two, which is about a microsecond.
const PRECISION: i8 = -20;
const SECONDS_FROM_1900_TO_1970: i64 = 2_208_988_800;

/// What SNTP asks of the daemon.
pub trait Host: Send + Sync + 'static {
    fn serves(&self, client: Ipv4Addr) -> bool;
}

/// The reply to a packet, if it gets one. Only a client's request is answered, and never with more
/// bytes than it had.
pub fn answer(request: &[u8], now: Timestamp) -> Option<[u8; LENGTH]> {
    let request = request.first_chunk::<LENGTH>()?;
    let (version, mode) = ((request[0] >> 3) & 7, request[0] & 7);
    if mode != CLIENT || !(1..=4).contains(&version) {
        return None;
    }
    // The seconds wrap in 2036, as the protocol intends.
    let seconds = (now.as_second() + SECONDS_FROM_1900_TO_1970) as u64;
    let fraction = ((now.subsec_nanosecond() as u64) << 32) / 1_000_000_000;
    let now = ((seconds << 32) | fraction).to_be_bytes();
    let mut reply = [0; LENGTH];
    reply[..4].copy_from_slice(&[
        (version << 3) | SERVER,
        STRATUM,
        request[2],
        PRECISION as u8,
    ]);
    reply[12..16].copy_from_slice(&[127, 127, 1, 0]);
    reply[24..32].copy_from_slice(&request[40..]);
    // Last set, received and sent.
    for at in [16, 32, 40] {
        reply[at..at + 8].copy_from_slice(&now);
    }
    Some(reply)
}

/// A client's request, of version 4.
pub const QUESTION: [u8; LENGTH] = {
    let mut request = [0; LENGTH];
    request[0] = (4 << 3) | CLIENT;
    request
};

/// By how much `now` is later than a server's reply. `None` unless that server knows the time.
pub fn seconds_ahead(now: Timestamp, reply: &[u8]) -> Option<i32> {
    let reply = reply.first_chunk::<LENGTH>()?;
    let knows = reply[0] & 7 == SERVER && reply[0] >> 6 != 3 && (1..16).contains(&reply[1]);
    let theirs = u32::from_be_bytes(*reply[40..].first_chunk()?);
    let ours = (now.as_second() + SECONDS_FROM_1900_TO_1970) as u32;
    knows.then_some(ours.wrapping_sub(theirs) as i32)
}

/// The SNTP server of one address.
pub struct Server(Intake);

impl Server {
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        Intake::new(UdpSocket::bind(address)?, &SHARE).map(Self)
    }

    pub async fn run(self, host: Arc<dyn Host>, senders: Arc<dyn Senders>) {
        let mut request = [0; LENGTH];
        loop {
            if let Ok(packet) = self.0.receive(&*senders, &mut request).await
                && host.serves(*packet.source.ip())
                && let Some(reply) = answer(&request[..packet.length], Timestamp::now())
            {
                // The client asks again.
                let _ = self.0.socket.send_to(&reply, packet.source).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reply_echoes_the_request_and_survives_2036() {
        let mut request = [7; LENGTH];
        request[0] = 0xe3;
        let reply = answer(&request, "2036-02-07T06:28:17.5Z".parse().unwrap()).unwrap();
        assert_eq!(reply[0], 0x24);
        assert_eq!(reply[24..32], [7; 8]);
        assert_eq!(reply[40..], [0, 0, 0, 1, 0x80, 0, 0, 0]);
    }

    #[test]
    fn replies_control_queries_and_short_packets_get_no_answer() {
        for first in [0x24, 0x16, 0x17, 0x21, 0x03, 0x2b] {
            assert_eq!(answer(&[first; LENGTH], Timestamp::UNIX_EPOCH), None);
        }
        assert_eq!(answer(&[0x23; LENGTH - 1], Timestamp::UNIX_EPOCH), None);
    }
}
