//! Nearly every query asks for a node's address or name. Those are answered in place, from the
//! query's own bytes. Anything else is left to hickory.

use std::net::Ipv4Addr;

use super::answer::MAX_UDP_BYTES;
use super::zone::{Plain, TTL, Zone};

const HEADER: usize = 12;
const LONGEST_LABEL: u8 = 63;
const LONGEST_NAME: usize = 255;
/// What any client takes by UDP.
const SMALLEST_LIMIT: u16 = 512;

const RESPONSE_AND_OPCODE: u8 = 0xf8;
const AUTHORITATIVE_RESPONSE: u8 = 0x84;
const RECURSION_DESIRED: u8 = 0x01;
const RECURSION_AVAILABLE: u8 = 0x80;
const CHECKING_DISABLED: u8 = 0x10;
const DNSSEC_OK: u8 = 0x80;

/// The types that are answered here, each with the class IN.
const A: [u8; 4] = [0, 1, 0, 1];
const PTR: [u8; 4] = [0, 12, 0, 1];
const NAME_OF_THE_QUESTION: [u8; 2] = [0xc0, HEADER as u8];

/// Writes the answer to a plain query into `reply`, or gives `None`. `local` is the address that
/// was asked.
pub fn answer(
    zone: &Zone,
    query: &[u8],
    (client, local): (Ipv4Addr, Ipv4Addr),
    reply: &mut Vec<u8>,
) -> Option<()> {
    let (header, rest) = query.split_first_chunk::<HEADER>()?;
    let [id @ .., flags, more_flags, 0, 1, 0, 0, 0, 0, 0, extra] = *header else {
        return None;
    };
    let (name, rest) = rest.split_at_checked(name_length(rest)?)?;
    let (kind, rest) = rest.split_first_chunk::<4>()?;
    let edns = match (flags & RESPONSE_AND_OPCODE, extra, rest) {
        (0, 0, []) => None,
        (0, 1, &[0, 0, 41, high, low, _, 0, bits, _, ref options @ ..]) => {
            let (length, options) = options.split_first_chunk()?;
            (usize::from(u16::from_be_bytes(*length)) == options.len()).then_some(())?;
            Some((u16::from_be_bytes([high, low]), bits & DNSSEC_OK))
        }
        _ => return None,
    };
    let mut key = [0; LONGEST_NAME];
    let key = key.get_mut(..name.len())?;
    key.copy_from_slice(name);
    key.make_ascii_lowercase();
    let data = match (*kind, zone.plain(key, client, local)?) {
        (A, Plain::Address(address)) => &address.octets()[..],
        (PTR, Plain::Pointer(target)) => target,
        _ => return None,
    };

    let recursion = zone
        .forwarder_for(client)
        .map_or(0, |_| RECURSION_AVAILABLE);
    reply.clear();
    reply.extend(id);
    reply.push(AUTHORITATIVE_RESPONSE | flags & RECURSION_DESIRED);
    reply.push(recursion | more_flags & CHECKING_DISABLED);
    reply.extend([0, 1, 0, 1, 0, 0, 0, extra]);
    let (ttl, length) = (TTL.to_be_bytes(), (data.len() as u16).to_be_bytes());
    for part in [name, kind, &NAME_OF_THE_QUESTION, kind, &ttl, &length, data] {
        reply.extend_from_slice(part);
    }
    if let Some((size, bits)) = edns {
        let [high, low] = size.clamp(SMALLEST_LIMIT, MAX_UDP_BYTES).to_be_bytes();
        reply.extend([0, 0, 41, high, low, 0, 0, bits, 0, 0, 0]);
    }
    (reply.len() <= SMALLEST_LIMIT.into()).then_some(())
}

/// The length of a name that is not compressed, with its final zero.
fn name_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        match *bytes.get(at)? {
            0 => return Some(at + 1),
            length @ ..=LONGEST_LABEL => at += 1 + usize::from(length),
            _ => return None,
        }
    }
}
