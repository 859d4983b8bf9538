//! The wire format: RFC 1350, with the options of RFC 2347 to 2349 and RFC 7440.

const READ: u8 = 1;
const WRITE: u8 = 2;
const DATA: u8 = 3;
const ACK: u8 = 4;
const ERROR: u8 = 5;
const OPTION_ACK: u8 = 6;

/// A packet from a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Packet {
    Request(Request),
    Ack(u16),
    Error,
}

/// A request to read or write a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub write: bool,
    pub name: Vec<u8>,
    /// The transfer mode, or `None` if it is missing or unknown.
    pub mode: Option<Mode>,
    /// The options that we know and that have a number for a value, each once, in the client's
    /// order.
    pub options: Vec<(OptionName, u64)>,
}

/// How a file's bytes are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Octet,
    Netascii,
}

/// An option that we negotiate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionName {
    Blksize,
    Tsize,
    Timeout,
    Windowsize,
}

impl OptionName {
    const ALL: [Self; 4] = [Self::Blksize, Self::Tsize, Self::Timeout, Self::Windowsize];

    fn text(self) -> &'static str {
        match self {
            Self::Blksize => "blksize",
            Self::Tsize => "tsize",
            Self::Timeout => "timeout",
            Self::Windowsize => "windowsize",
        }
    }
}

/// The codes of the ERROR packets that we send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorCode {
    Other = 0,
    NotFound = 1,
    AccessViolation = 2,
    IllegalOperation = 4,
}

/// Reads what a client may send to a read-only server. Firmware pads its packets, so whatever
/// follows the last field is ignored.
pub fn parse(bytes: &[u8]) -> Option<Packet> {
    match *bytes {
        [0, opcode @ (READ | WRITE), ref body @ ..] => {
            Some(Packet::Request(request(opcode == WRITE, body)))
        }
        [0, ACK, high, low, ..] => Some(Packet::Ack(u16::from_be_bytes([high, low]))),
        [0, ERROR, ..] => Some(Packet::Error),
        _ => None,
    }
}

fn request(write: bool, body: &[u8]) -> Request {
    let mut fields = body.split(|&byte| byte == 0);
    let name = fields.next().unwrap_or_default().to_vec();
    let mode = match fields.next() {
        Some(mode) if mode.eq_ignore_ascii_case(b"octet") => Some(Mode::Octet),
        Some(mode) if mode.eq_ignore_ascii_case(b"netascii") => Some(Mode::Netascii),
        _ => None,
    };
    let mut options = Vec::new();
    while let (Some(key), Some(value)) = (fields.next(), fields.next()) {
        let mut known = OptionName::ALL.into_iter();
        if let Some(option) = known.find(|name| key.eq_ignore_ascii_case(name.text().as_bytes()))
            && let Some(value) = str::from_utf8(value).ok().and_then(|v| v.parse().ok())
            && options.iter().all(|&(seen, _)| seen != option)
        {
            options.push((option, value));
        }
    }
    Request {
        write,
        name,
        mode,
        options,
    }
}

/// Writes a DATA packet over `packet`. On the wire, block 65535 is followed by 0, which is what
/// GRUB expects.
pub fn data(packet: &mut Vec<u8>, block: u64, bytes: &[u8]) {
    packet.clear();
    packet.extend([0, DATA]);
    packet.extend((block as u16).to_be_bytes());
    packet.extend_from_slice(bytes);
}

pub fn option_ack(options: &[(OptionName, u64)]) -> Vec<u8> {
    let mut packet = vec![0, OPTION_ACK];
    for (name, value) in options {
        packet.extend(format!("{}\0{value}\0", name.text()).bytes());
    }
    packet
}

pub fn error(code: ErrorCode, message: &str) -> Vec<u8> {
    [&[0, ERROR, 0, code as u8], message.as_bytes(), &[0]].concat()
}
