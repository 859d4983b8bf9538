//! Several UDP packets in one call. They pass through the kernel as one, and it or the network card
//! cuts them apart (GSO), which costs little more than a single packet.

use std::io::IoSlice;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, MsgFlags, SockaddrIn, getsockopt, sendmsg, sockopt};
use tokio::net::UdpSocket;

/// The kernel's limits on one call.
const MAX_PACKETS: usize = 64;
const MAX_BYTES: usize = 65_507;

/// The addresses of packets from a socket that is not connected.
#[derive(Clone, Copy)]
pub struct Route {
    pub from: Ipv4Addr,
    pub to: SocketAddrV4,
}

/// Sends `packets`, which lie end to end and have `size` bytes each, though the last may have fewer.
/// It never waits, and stops at the first error.
pub fn send(
    socket: &UdpSocket,
    route: Option<Route>,
    packets: &[u8],
    size: usize,
) -> nix::Result<()> {
    // Linux before 4.18 would ignore the request, and send one long packet.
    static CAN_CUT: OnceLock<bool> = OnceLock::new();
    let count = match CAN_CUT.get_or_init(|| getsockopt(socket, sockopt::UdpGsoSegment).is_ok()) {
        true => (MAX_BYTES / size).clamp(1, MAX_PACKETS),
        false => 1,
    };
    for together in packets.chunks(count * size) {
        let cut = (together.len() > size).then_some(size as u16);
        match transmit(socket, route, together, cut) {
            // The route cannot cut them, or each needs fragments.
            Err(Errno::EINVAL | Errno::EIO | Errno::EMSGSIZE) if cut.is_some() => {
                (together.chunks(size)).try_for_each(|one| transmit(socket, route, one, None))?
            }
            sent => sent?,
        }
    }
    Ok(())
}

fn transmit(
    socket: &UdpSocket,
    route: Option<Route>,
    bytes: &[u8],
    cut: Option<u16>,
) -> nix::Result<()> {
    let (socket, flags) = (socket.as_raw_fd(), MsgFlags::empty());
    if route.is_none() && cut.is_none() {
        return nix::sys::socket::send(socket, bytes, flags).map(drop);
    }
    let source = route.map(|route| libc::in_pktinfo {
        ipi_ifindex: 0,
        ipi_spec_dst: libc::in_addr {
            s_addr: route.from.to_bits().to_be(),
        },
        ipi_addr: libc::in_addr { s_addr: 0 },
    });
    let controls = source.iter().map(ControlMessage::Ipv4PacketInfo);
    let controls = Vec::from_iter(controls.chain(cut.iter().map(ControlMessage::UdpGsoSegments)));
    let to = route.map(|route| SockaddrIn::from(route.to));
    sendmsg(
        socket,
        &[IoSlice::new(bytes)],
        &controls,
        flags,
        to.as_ref(),
    )
    .map(drop)
}
