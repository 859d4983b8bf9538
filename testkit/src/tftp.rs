//! A TFTP client that a test steers packet by packet.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::time::Duration;

/// Fetches a file from the address `from`, or gives the server's error code and message.
pub fn tftp_fetch(
    from: Ipv4Addr,
    server: SocketAddrV4,
    name: &str,
) -> Result<Vec<u8>, (u16, String)> {
    let mut client = TftpClient::new(from, server);
    client.request(name.as_bytes(), "");
    client.download(512)
}

pub struct TftpClient {
    pub socket: UdpSocket,
    server: SocketAddrV4,
    /// Where the last packet came from.
    pub peer: SocketAddr,
}

impl TftpClient {
    pub fn new(from: Ipv4Addr, server: SocketAddrV4) -> Self {
        let socket = UdpSocket::bind((from, 0)).unwrap();
        (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        Self {
            socket,
            server,
            peer: server.into(),
        }
    }

    /// `options` are names and values with spaces between them.
    pub fn request(&self, name: &[u8], options: &str) {
        let options: String = options.split_whitespace().flat_map(|w| [w, "\0"]).collect();
        let packet = [b"\0\x01", name, b"\0octet\0", options.as_bytes()].concat();
        self.socket.send_to(&packet, self.server).unwrap();
    }

    pub fn reply(&self, packet: &[u8]) {
        self.socket.send_to(packet, self.peer).unwrap();
    }

    pub fn ack(&self, block: u16) {
        self.reply(&[[0, 4], block.to_be_bytes()].concat());
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let mut buffer = [0; 2048];
        let (length, peer) = self.socket.recv_from(&mut buffer).expect("no TFTP reply");
        assert_eq!(peer.ip(), *self.server.ip());
        self.peer = peer;
        buffer[..length].to_vec()
    }

    /// The server's OACK, spelled as `request` takes options.
    pub fn offer(&mut self) -> String {
        let packet = self.receive();
        let options = packet.strip_prefix(b"\0\x06").expect("not an OACK");
        let options = str::from_utf8(options).unwrap().replace('\0', " ");
        options.trim_end().to_owned()
    }

    /// Takes and acknowledges blocks from the first to the last.
    pub fn download(&mut self, blksize: usize) -> Result<Vec<u8>, (u16, String)> {
        let mut file = Vec::new();
        loop {
            let packet = self.receive();
            let (number, rest) = (u16::from_be_bytes([packet[2], packet[3]]), &packet[4..]);
            if packet[1] == 5 {
                let message = String::from_utf8_lossy(rest);
                return Err((number, message.trim_end_matches('\0').to_owned()));
            }
            if packet[1] == 3 && number == (file.len() / blksize + 1) as u16 {
                file.extend_from_slice(rest);
                self.ack(number);
                if rest.len() < blksize {
                    return Ok(file);
                }
            }
        }
    }
}
