//! Writing a reply that fits the client. dhcproto's own encoder neither pads nor limits the size.

use std::net::{Ipv4Addr, SocketAddrV4};

use dhcproto::v4::{DhcpOption, Message, MessageType, Opcode, OptionCode, UnknownOption};
use dhcproto::{Encodable, Encoder};

use super::ports::{CLIENT_PORT, SERVER_PORT};
use super::request::Request;

/// The size of a BOOTP packet, and the least that relays and old clients accept.
const BOOTP_SIZE: usize = 300;
const IP_AND_UDP_HEADERS: usize = 28;
const SERVER_FIELD_SIZE: usize = 64;
const FILE_FIELD_SIZE: usize = 128;

/// A reply that is still to be encoded.
pub struct Reply<'a> {
    pub request: &'a Request<'a>,
    /// The message type, or `None` for BOOTP.
    pub kind: Option<MessageType>,
    pub head: Ipv4Addr,
    pub address: Option<Ipv4Addr>,
    pub boot_file: Option<String>,
    pub required: Vec<DhcpOption>,
    /// Options to add while there is room, the most useful first. Those that do not fit are left
    /// out whole.
    pub optional: Vec<DhcpOption>,
}

impl<'a> Reply<'a> {
    pub fn new(request: &'a Request, kind: Option<MessageType>, head: Ipv4Addr) -> Self {
        Self {
            request,
            kind,
            head,
            address: None,
            boot_file: None,
            required: Vec::new(),
            optional: Vec::new(),
        }
    }

    /// Where the reply goes. A client with no address yet is reached by broadcast: a unicast would
    /// need a raw socket or an entry forced into the ARP table, and so more privilege than a port.
    pub fn destination(&self) -> SocketAddrV4 {
        match (self.request.relay, self.confirmed_address()) {
            (Some(relay), _) => SocketAddrV4::new(relay, SERVER_PORT),
            (None, Some(address)) => SocketAddrV4::new(address, CLIENT_PORT),
            (None, None) => SocketAddrV4::new(Ipv4Addr::BROADCAST, CLIENT_PORT),
        }
    }

    /// The packet and the codes of the options left out, or `None` if what is required is too much.
    pub fn encode(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let mut packet = self.header().to_vec().ok()?;
        let mut scratch = Vec::with_capacity(FILE_FIELD_SIZE);
        for option in self.protocol_options().iter().chain(&self.required) {
            packet.extend_from_slice(encoded(option, &mut scratch)?);
        }
        let trailer = self.trailer()?;
        let room = match self.kind {
            // A relay takes its option out again before the client sees the packet.
            None => BOOTP_SIZE - 1,
            Some(_) => self.size_limit().checked_sub(trailer.len())?,
        };
        if packet.len() > room {
            return None;
        }
        let mut left_out = Vec::new();
        for option in self.optional.iter().chain(&self.boot_options()) {
            match encoded(option, &mut scratch) {
                Some(bytes) if packet.len() + bytes.len() <= room => packet.extend(bytes),
                _ => left_out.push(OptionCode::from(option).into()),
            }
        }
        packet.extend(trailer);
        packet.resize(packet.len().max(BOOTP_SIZE), 0);
        Some((packet, left_out))
    }

    fn confirmed_address(&self) -> Option<Ipv4Addr> {
        let acknowledged = self.kind == Some(MessageType::Ack);
        self.request.current_address.filter(|_| acknowledged)
    }

    fn header(&self) -> Message {
        let request = self.request;
        let field = |address: Option<Ipv4Addr>| address.unwrap_or(Ipv4Addr::UNSPECIFIED);
        let mut message = Message::new_with_id(
            request.xid,
            field(self.confirmed_address()),
            field(self.address),
            field(self.boot_file.as_ref().map(|_| self.head)),
            field(request.relay),
            request.chaddr,
        );
        message.set_opcode(Opcode::BootReply);
        message.set_htype(request.htype);
        message.set_flags(match self.kind {
            // So that a relay can reach a client whose address is wrong (RFC 2131, 4.3.2).
            Some(MessageType::Nak) => request.flags.set_broadcast(),
            _ => request.flags,
        });
        // Whole fields, since dhcproto would pad them a byte at a time.
        let mut field = [0; FILE_FIELD_SIZE];
        message.set_sname(&field[..SERVER_FIELD_SIZE]);
        if let Some(file) = self.boot_file.as_ref().filter(|file| fits_field(file)) {
            field[..file.len()].copy_from_slice(file.as_bytes());
        }
        message.set_fname(&field);
        message
    }

    fn protocol_options(&self) -> Vec<DhcpOption> {
        let mut options = Vec::with_capacity(4);
        if let Some(kind) = self.kind {
            options.push(DhcpOption::MessageType(kind));
            options.push(DhcpOption::ServerIdentifier(self.head));
            let client_id = &self.request.options.client_id;
            if !client_id.is_empty() {
                options.push(DhcpOption::ClientIdentifier(client_id.clone()));
            }
        }
        if let Some(file) = self.boot_file.as_ref().filter(|file| !fits_field(file)) {
            options.push(DhcpOption::BootfileName(terminated(file)));
        }
        options
    }

    /// The header's server and file again, for a client that asks for them as options (RFC 2132).
    fn boot_options(&self) -> Vec<DhcpOption> {
        let Some(file) = self.boot_file.as_ref().filter(|file| !file.is_empty()) else {
            return Vec::new();
        };
        let server = DhcpOption::TFTPServerName(terminated(&self.head.to_string()));
        let name = fits_field(file).then(|| DhcpOption::BootfileName(terminated(file)));
        let options = [server].into_iter().chain(name);
        Vec::from_iter(options.filter(|option| self.request.options.wants(option.into())))
    }

    /// The end of the packet. A relay's option goes back last, byte for byte (RFC 3046).
    fn trailer(&self) -> Option<Vec<u8>> {
        let information = self.request.options.relay_information.clone();
        let option = UnknownOption::new(OptionCode::RelayAgentInformation, information);
        let mut trailer = DhcpOption::Unknown(option).to_vec().ok()?;
        trailer.push(OptionCode::End.into());
        Some(trailer)
    }

    /// The largest reply that the client takes. EDK II claims to take 65,280 bytes, but a reply
    /// must not be fragmented.
    fn size_limit(&self) -> usize {
        let claimed = self.request.options.max_size().unwrap_or(0);
        usize::from(claimed.clamp(576, 1500)) - IP_AND_UDP_HEADERS
    }
}

fn encoded<'a>(option: &DhcpOption, scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    scratch.clear();
    option.encode(&mut Encoder::new(scratch)).ok()?;
    Some(scratch)
}

/// Some ROMs read on past an option's length until they meet a zero.
fn terminated(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0]].concat()
}

/// Whether a name fits the `file` field, with the zero that ends it.
fn fits_field(file: &str) -> bool {
    file.len() < FILE_FIELD_SIZE
}
