//! Open Firmware's BOOTP and TFTP: no options, and blocks of 512 bytes.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

const TRIES: usize = 15;
const TIMEOUT: Duration = Duration::from_secs(2);
const COOKIE: [u8; 4] = [99, 130, 83, 99];

pub struct Reply {
    pub address: Ipv4Addr,
    pub server: Ipv4Addr,
    pub file: String,
}

pub fn bootp(device: &str, mac: [u8; 6]) -> Option<Reply> {
    // Every blade that is asking hears every reply, as on a real wire.
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.set_broadcast(true).unwrap();
    socket.bind_device(Some(device.as_bytes())).unwrap();
    let port = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 68);
    socket.bind(&port.into()).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    let socket = UdpSocket::from(socket);

    // No transaction id, no cookie, and rubbish for a file name.
    let mut request = [0; 300];
    request[..3].copy_from_slice(&[1, 1, 6]);
    request[28..34].copy_from_slice(&mac);
    request[108..112].copy_from_slice(b"\xde\xad\xbe\xef");
    let mut packet = [0; 1500];
    for _ in 0..TRIES {
        socket.send_to(&request, (Ipv4Addr::BROADCAST, 67)).unwrap();
        let sent = Instant::now();
        while sent.elapsed() < TIMEOUT {
            let length = socket.recv(&mut packet).unwrap_or(0);
            if length >= 300 && packet[0] == 2 && packet[28..34] == mac {
                return Some(parse(&packet[..length]));
            }
        }
    }
    None
}

fn parse(packet: &[u8]) -> Reply {
    // Without the cookie, yaboot reads no options.
    let mut options = packet[236..].strip_prefix(&COOKIE).unwrap_or(&[255]);
    loop {
        options = match options {
            [255, ..] => break,
            [0, rest @ ..] => rest,
            [_, length, rest @ ..] => &rest[usize::from(*length)..],
            _ => panic!("the options have no end, so yaboot would read past them"),
        }
    }
    let address = |at: usize| Ipv4Addr::from(<[u8; 4]>::try_from(&packet[at..at + 4]).unwrap());
    let file = packet[108..236].iter().take_while(|&&byte| byte != 0);
    Reply {
        address: address(16),
        server: address(20),
        file: file.map(|&byte| char::from(byte)).collect(),
    }
}

pub fn tftp(reply: &Reply, name: &str) -> Option<Vec<u8>> {
    let socket = UdpSocket::bind((reply.address, 0)).expect("the device lacks the blade's address");
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    let mut last = [b"\0\x01", name.as_bytes(), b"\0octet\0"].concat();
    let mut peer = SocketAddr::from((reply.server, 69));
    let (mut file, mut packet, mut silences) = (Vec::new(), [0; 516], 0);
    socket.send_to(&last, peer).ok()?;
    while silences < TRIES {
        let Ok((length, from)) = socket.recv_from(&mut packet) else {
            silences += 1;
            socket.send_to(&last, peer).ok()?;
            continue;
        };
        let next = ((file.len() / 512 + 1) as u16).to_be_bytes();
        match &packet[..length] {
            [0, 5, ..] => return None,
            [0, 3, high, low, data @ ..] if [*high, *low] == next => {
                file.extend_from_slice(data);
                (last, peer, silences) = (vec![0, 4, *high, *low], from, 0);
                socket.send_to(&last, peer).ok()?;
                if data.len() < 512 {
                    return Some(file);
                }
            }
            _ => {}
        }
    }
    None
}
