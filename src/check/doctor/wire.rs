//! Asking the machines on an interface's wire, with whole Ethernet frames. These pass neither the
//! firewall nor our own daemon, which would take the question for an unknown client's.

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::sys::socket::bind;
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use crate::inventory::HardwareAddress;
use crate::services::capture::link_address;

const HEADER: usize = 14;
const RESEND: Duration = Duration::from_secs(2);

/// A raw socket on one Ethernet interface.
pub struct Wire {
    socket: Socket,
    ether_type: u16,
    pub mac: [u8; 6],
}

impl Wire {
    pub fn open(device: &str, ether_type: u16) -> io::Result<Self> {
        let link = link_address(device)?.filter(|link| link.hatype() == libc::ARPHRD_ETHER);
        let (link, mac) = (link.and_then(|link| Some((link, link.addr()?))))
            .ok_or_else(|| io::Error::other("it is not Ethernet"))?;
        let protocol = Protocol::from(i32::from(ether_type.to_be()));
        let socket = Socket::new(Domain::PACKET, Type::RAW, Some(protocol));
        let socket = socket.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => io::Error::other("that needs root"),
            _ => error,
        })?;
        bind(socket.as_raw_fd(), &link)?;
        socket.set_read_timeout(Some(Duration::from_millis(100)))?;
        Ok(Self {
            socket,
            ether_type,
            mac,
        })
    }

    /// Filters for one UDP port. On a busy head, other traffic would crowd the answers out of the
    /// socket's buffer.
    pub fn hear_only_udp_port(&self, port: u16) -> io::Result<()> {
        self.socket.attach_filter(&[
            SockFilter::new(0x30, 0, 0, 23), // Load the IP protocol.
            SockFilter::new(0x15, 0, 4, 17), // Unless it is UDP, drop.
            SockFilter::new(0xb1, 0, 0, 14), // Note the length of the IP header.
            SockFilter::new(0x48, 0, 0, 16), // Load the destination port.
            SockFilter::new(0x15, 0, 1, port.into()),
            SockFilter::new(0x06, 0, 0, u32::MAX),
            SockFilter::new(0x06, 0, 0, 0),
        ])
    }

    /// Broadcasts `question` now and then for `timeout`, and passes on each frame's sender and
    /// payload.
    pub fn ask(
        &self,
        question: &[u8],
        timeout: Duration,
        mut heard: impl FnMut(HardwareAddress, &[u8]),
    ) -> io::Result<()> {
        let frame = [
            &[0xff; 6][..],
            &self.mac,
            &self.ether_type.to_be_bytes(),
            question,
        ]
        .concat();
        let (start, mut sent) = (Instant::now(), 0);
        let mut buffer = [0; 2048];
        while start.elapsed() < timeout {
            if start.elapsed() >= RESEND * sent {
                self.socket.send(&frame)?;
                sent += 1;
            }
            match (&self.socket).read(&mut buffer) {
                Ok(length) if length >= HEADER => {
                    let sender = std::array::from_fn(|i| buffer[6 + i]);
                    heard(HardwareAddress::Ethernet(sender), &buffer[HEADER..length]);
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
