//! DHCP packets, built and read without the product's codec.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::thread;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

pub const DISCOVER: u8 = 1;
pub const OFFER: u8 = 2;
pub const REQUEST: u8 = 3;
pub const DECLINE: u8 = 4;
pub const ACK: u8 = 5;
pub const NAK: u8 = 6;
pub const RELEASE: u8 = 7;
pub const INFORM: u8 = 8;

const COOKIE: [u8; 4] = [99, 130, 83, 99];
/// Half of what the head takes from one sender, so that a test in a loop loses no packet.
const PACE: Duration = Duration::from_millis(10);

/// A request or a reply. Requests have no end option, so that more can be added.
#[derive(Clone, Debug, PartialEq)]
pub struct Packet(pub Vec<u8>);

impl Packet {
    /// As Open Firmware sends it: no cookie and no options.
    pub fn bootp(mac: [u8; 6]) -> Self {
        let header = [1, 1, 6, 0, 0xc0, 0xff, 0xee, mac[5]];
        Self(vec![0; 300]).with(0, &header).with(28, &mac)
    }

    pub fn new(kind: u8, mac: [u8; 6]) -> Self {
        let mut packet = Self::bootp(mac).with(236, &COOKIE);
        packet.0.truncate(240);
        packet.option(53, &[kind])
    }

    pub fn with(mut self, offset: usize, bytes: &[u8]) -> Self {
        self.0[offset..offset + bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn option(mut self, code: u8, value: &[u8]) -> Self {
        self.0.extend([code, value.len().try_into().unwrap()]);
        self.0.extend(value);
        self
    }

    pub fn pxe(self, architecture: u16) -> Self {
        let class = format!("PXEClient:Arch:{architecture:05}:UNDI:003016");
        self.option(93, &architecture.to_be_bytes())
            .option(60, class.as_bytes())
    }

    pub fn ipxe(self) -> Self {
        self.option(77, b"iPXE")
    }

    pub fn asking_for(self, address: Ipv4Addr) -> Self {
        self.option(50, &address.octets())
    }

    pub fn choosing(self, server: Ipv4Addr) -> Self {
        self.option(54, &server.octets())
    }

    /// Sets `ciaddr`.
    pub fn using(self, address: Ipv4Addr) -> Self {
        self.with(12, &address.octets())
    }

    /// Sets `giaddr`.
    pub fn via(self, relay: Ipv4Addr) -> Self {
        self.with(24, &relay.octets())
    }

    pub fn kind(&self) -> Option<u8> {
        self.get(53).map(|value| value[0])
    }

    /// `yiaddr`
    pub fn address(&self) -> Ipv4Addr {
        Ipv4Addr::from_octets(self.0[16..20].try_into().unwrap())
    }

    /// `siaddr`
    pub fn boot_server(&self) -> Ipv4Addr {
        Ipv4Addr::from_octets(self.0[20..24].try_into().unwrap())
    }

    pub fn file(&self) -> &str {
        let field = str::from_utf8(&self.0[108..236]).unwrap();
        field.split_once('\0').expect("`file` has no end").0
    }

    pub fn get(&self, code: u8) -> Option<&[u8]> {
        let mut options = self.options().into_iter();
        options.find_map(|(found, value)| (found == code).then_some(value))
    }

    /// A reply's options, in order. Panics unless they are whole and end with option 255.
    pub fn options(&self) -> Vec<(u8, &[u8])> {
        assert_eq!(self.0[236..240], COOKIE);
        let (mut options, mut rest) = (Vec::new(), &self.0[240..]);
        while rest[0] != 255 {
            let (option, after) = rest.split_at(2 + usize::from(rest[1]));
            options.push((option[0], &option[2..]));
            rest = after;
        }
        options
    }
}

/// A socket on one interface of the current namespace, which needs no address.
pub struct Client(UdpSocket);

impl Client {
    /// Firmware has port 68; a user on a node has only ports from 1024.
    pub fn bind(device: &str, port: u16) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap();
        socket.bind_device(Some(device.as_bytes())).unwrap();
        socket.set_broadcast(true).unwrap();
        // A child that another test is starting may hold our last socket for a moment.
        socket.set_reuse_address(true).unwrap();
        let local = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port);
        socket.bind(&local.into()).unwrap();
        Self(socket.into())
    }

    pub fn broadcast(&self, request: &Packet) {
        self.send_to(request, Ipv4Addr::BROADCAST);
    }

    pub fn send_to(&self, request: &Packet, server: Ipv4Addr) {
        thread::sleep(PACE);
        let bytes = [&request.0[..], &[255]].concat();
        self.0.send_to(&bytes, (server, 67)).unwrap();
    }

    /// The next reply and its sender. The limit is only there to end a test that has failed.
    pub fn receive(&self) -> (Packet, Ipv4Addr) {
        (self.receive_within(Duration::from_secs(60))).expect("no DHCP reply")
    }

    pub fn receive_within(&self, limit: Duration) -> io::Result<(Packet, Ipv4Addr)> {
        let mut buffer = [0; 2048];
        self.0.set_read_timeout(Some(limit))?;
        let (length, sender) = self.0.recv_from(&mut buffer)?;
        let sender = sender.ip().to_string().parse().unwrap();
        Ok((Packet(buffer[..length].to_vec()), sender))
    }

    pub fn ask(&self, request: &Packet) -> Packet {
        self.broadcast(request);
        self.receive().0
    }
}
