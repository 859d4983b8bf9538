//! A socket filter in classic BPF, which needs no privilege. Its offsets start at the UDP header.

use socket2::SockFilter;

use super::sender::Sender;
use crate::inventory::HardwareAddress;

const SOURCE_PORT: u32 = 0;
const SOURCE_ADDRESS: u32 = (libc::SKF_NET_OFF + 12) as u32;
const RANDOM: u32 = (libc::SKF_AD_OFF + libc::SKF_AD_RANDOM) as u32;
/// BOOTP's `chaddr`.
const CLIENT_MAC: u32 = 8 + 28;

const LOAD_WORD: u16 = 0x20;
const LOAD_HALF: u16 = 0x28;
const JUMP: u16 = 0x05;
const JUMP_IF_EQUAL: u16 = 0x15;
const JUMP_IF_ANY_BIT: u16 = 0x45;
const DROP: SockFilter = SockFilter::new(0x06, 0, 0, 0);
const KEEP: SockFilter = SockFilter::new(0x06, 0, 0, u32::MAX);

/// A filter that drops a packet of one of these senders if a random number has a bit of its mask. A
/// packet from one of `hardware_ports` goes by its MAC.
pub fn thinning(senders: &[(Sender, u32)], hardware_ports: &[u16]) -> Vec<SockFilter> {
    let load = |size, offset| SockFilter::new(size, 0, 0, offset);
    let skip_unless = |value, steps| SockFilter::new(JUMP_IF_EQUAL, 0, steps, value);
    let (mut by_address, mut by_mac) = (vec![load(LOAD_WORD, SOURCE_ADDRESS)], Vec::new());
    for &(sender, mask) in senders {
        let toss = SockFilter::new(JUMP_IF_ANY_BIT, 0, 1, mask);
        let thin = [load(LOAD_WORD, RANDOM), toss, DROP, KEEP];
        match sender {
            Sender::Address(address) => {
                by_address.push(skip_unless(address.into(), 4));
                by_address.extend(thin);
            }
            // All InfiniBand clients leave `chaddr` empty.
            Sender::Hardware(
                HardwareAddress::Ethernet([0, 0, 0, 0, 0, 0]) | HardwareAddress::Infiniband(_),
            ) => {}
            Sender::Hardware(HardwareAddress::Ethernet([a, b, c, d, e, f])) => {
                by_mac.extend([
                    load(LOAD_WORD, CLIENT_MAC),
                    skip_unless(u32::from_be_bytes([a, b, c, d]), 6),
                    load(LOAD_HALF, CLIENT_MAC + 4),
                    skip_unless(u16::from_be_bytes([e, f]).into(), 4),
                ]);
                by_mac.extend(thin);
            }
        }
    }
    by_address.push(KEEP);
    let mut program = vec![load(LOAD_HALF, SOURCE_PORT)];
    for (later_ports, &port) in (0..hardware_ports.len()).rev().zip(hardware_ports) {
        let to_macs = SockFilter::new(JUMP, 0, 0, (2 * later_ports + by_address.len()) as u32);
        program.extend([skip_unless(port.into(), 1), to_macs]);
    }
    program.extend(by_address.into_iter().chain(by_mac).chain([KEEP]));
    program
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};

    use socket2::SockRef;

    use super::*;

    #[test]
    fn the_kernel_drops_the_packets_of_muted_senders_only() {
        let bind = |last| UdpSocket::bind((Ipv4Addr::new(127, 0, 0, last), 0)).unwrap();
        let (server, muted, other, relay) = (bind(1), bind(2), bind(3), bind(2));
        let senders = [
            Sender::Address([127, 0, 0, 2].into()),
            Sender::Hardware(HardwareAddress::Ethernet([2, 0, 0, 0, 0, 1])),
            Sender::Hardware(HardwareAddress::Ethernet([0; 6])),
        ];
        let senders = senders.map(|sender| (sender, u32::MAX));
        let program = thinning(&senders, &[relay.local_addr().unwrap().port(), 1]);
        SockRef::from(&server).attach_filter(&program).unwrap();
        let packets = [
            (&muted, [2, 0, 0, 0, 0, 2], false),
            (&other, [2, 0, 0, 0, 0, 1], true),
            (&relay, [2, 0, 0, 0, 0, 1], false),
            (&relay, [2, 0, 0, 0, 0, 2], true),
            (&relay, [2, 1, 0, 0, 0, 1], true),
            (&relay, [0; 6], true),
        ];
        for (number, (from, mac, is_kept)) in (0..).zip(packets) {
            let packet = [&[number; 28][..], &mac].concat();
            from.send_to(&packet, server.local_addr().unwrap()).unwrap();
            if is_kept {
                let mut first = [0];
                server.recv(&mut first).unwrap();
                assert_eq!(first, [number]);
            }
        }
    }
}
