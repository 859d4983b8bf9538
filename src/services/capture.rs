//! Reads the UDP datagrams on an interface, whoever they are for. It holds no port and cannot send.

use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;

use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{LinkAddr, bind};
use socket2::{Domain, SockFilter, Socket, Type};
use tokio::net::UdpSocket;

/// Classic BPF: UDP in IPv4, so that the head's downloads are not copied to us.
const ONLY_UDP: [SockFilter; 6] = [
    SockFilter::new(
        0x28,
        0,
        0,
        (libc::SKF_AD_OFF + libc::SKF_AD_PROTOCOL) as u32,
    ),
    SockFilter::new(0x15, 0, 3, libc::ETH_P_IP as u32),
    SockFilter::new(0x30, 0, 0, 9),
    SockFilter::new(0x15, 0, 1, libc::IPPROTO_UDP as u32),
    SockFilter::new(0x06, 0, 0, u16::MAX as u32),
    SockFilter::new(0x06, 0, 0, 0),
];

/// A packet socket that overhears one interface.
pub struct Capture {
    /// A packet socket, which is read in the same way.
    socket: UdpSocket,
    buffer: Vec<u8>,
}

/// A UDP datagram that was overheard.
pub struct Datagram<'a> {
    pub source_port: u16,
    pub destination: Ipv4Addr,
    pub payload: &'a [u8],
}

impl Capture {
    pub fn open(device: &str) -> io::Result<Self> {
        // Only a socket for every protocol sees what this machine sends, too.
        let everything = i32::from((libc::ETH_P_ALL as u16).to_be());
        let socket = Socket::new(
            Domain::PACKET,
            Type::DGRAM.nonblocking(),
            Some(everything.into()),
        )?;
        socket.attach_filter(&ONLY_UDP)?;
        socket.set_recv_buffer_size(4 << 20)?;
        bind(
            socket.as_raw_fd(),
            &link_address(device)?.ok_or(io::ErrorKind::NotFound)?,
        )?;
        Ok(Self {
            socket: UdpSocket::from_std(socket.into())?,
            buffer: vec![0; 1 << 16],
        })
    }

    /// Waits for the next packet. `None` if it is not one whole datagram.
    pub async fn next(&mut self) -> io::Result<Option<Datagram<'_>>> {
        let length = self.socket.recv(&mut self.buffer).await?;
        Ok(datagram(&self.buffer[..length]))
    }
}

/// What a packet socket binds to.
pub fn link_address(device: &str) -> io::Result<Option<LinkAddr>> {
    let mut own = getifaddrs()?.filter(|entry| entry.interface_name == device);
    Ok(own.find_map(|entry| entry.address?.as_link_addr().copied()))
}

fn datagram(packet: &[u8]) -> Option<Datagram<'_>> {
    let header: &[u8; 20] = packet.first_chunk()?;
    let is_fragment = u16::from_be_bytes([header[6], header[7]]) & 0x3fff != 0;
    let udp = packet
        .get(4 * usize::from(header[0] & 15)..)
        .filter(|_| !is_fragment)?;
    let [high, low, _, _, length @ ..] = *udp.first_chunk::<6>()?;
    Some(Datagram {
        source_port: u16::from_be_bytes([high, low]),
        destination: Ipv4Addr::from_octets(*header.last_chunk()?),
        payload: udp.get(8..usize::from(u16::from_be_bytes(length)))?,
    })
}
