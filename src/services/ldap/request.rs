//! What clients send (RFC 4511). Nothing here is `Debug`, so that a password cannot be logged.

use bytes::{Bytes, BytesMut};
use ldap3::{DerefAliases, Scope};

use super::ber::{self, BOOLEAN, ENUMERATED, INTEGER, Malformed, Reader, SEQUENCE, STRING};
use super::filter::Filter;
use super::reply::{BIND_RESPONSE, EXTENDED_RESPONSE, SEARCH_DONE};
use crate::inventory::Dn;

pub const PAGING: &str = "1.2.840.113556.1.4.319";
pub const PASSWORD_POLICY: &str = "1.3.6.1.4.1.42.2.27.8.5.1";
pub const START_TLS: &str = "1.3.6.1.4.1.1466.20037";
pub const WHO_AM_I: &str = "1.3.6.1.4.1.4203.1.11.3";

const MAX_MESSAGE_BYTES: usize = 64 << 10;
const MAX_ATTRIBUTES: usize = 256;

/// Takes one whole message off the front of `input`, if it has come.
pub fn take_message(input: &mut BytesMut) -> Result<Option<Bytes>, Malformed> {
    match ber::sizes(input)? {
        Some((_, length)) if input[0] != SEQUENCE || length > MAX_MESSAGE_BYTES => Err(Malformed),
        Some((header, length)) if input.len() >= header + length => {
            Ok(Some(input.split_to(header + length).freeze()))
        }
        _ => Ok(None),
    }
}

/// One message from a client, with its controls.
pub struct Request<'a> {
    pub id: u32,
    pub operation: Operation<'a>,
    /// The tag of the response, for the operations that have one.
    pub response: Option<u8>,
    pub page: Option<Page>,
    pub wants_policy: bool,
    /// A critical control that we do not have for this operation.
    pub unsupported_control: bool,
}

/// What a request asks for.
pub enum Operation<'a> {
    Bind {
        name: &'a str,
        password: &'a [u8],
    },
    /// SASL, or a version other than 3.
    OtherBind,
    /// A search, still encoded for [`Search::read`]. These bytes are also the key to the cache.
    Search(&'a [u8]),
    Abandon(u32),
    Unbind,
    StartTls,
    WhoAmI,
    /// A write, a comparison or another extended operation.
    Refused,
}

/// What a paging control asks for.
#[derive(Clone, Copy)]
pub struct Page {
    pub size: usize,
    /// Which search to go on with, or `None` to start one. A cookie that we did not make reads as
    /// 0, which we never use.
    pub cookie: Option<u64>,
}

impl<'a> Request<'a> {
    pub fn read(message: &'a [u8]) -> Result<Self, Malformed> {
        let mut message = Reader(Reader(message).take(SEQUENCE)?);
        let id = message.number(INTEGER)?;
        let (tag, content) = message.any()?;
        let (operation, response) = match tag {
            0x60 => (bind(Reader(content))?, Some(BIND_RESPONSE)),
            0x42 => (Operation::Unbind, None),
            0x63 => (Operation::Search(content), Some(SEARCH_DONE)),
            0x50 => (Operation::Abandon(ber::number(content)?), None),
            0x66 | 0x68 | 0x4a | 0x6c | 0x6e => (Operation::Refused, Some((tag | 0x20) + 1)),
            0x77 => match ber::text(Reader(content).take(0x80)?)? {
                START_TLS => (Operation::StartTls, Some(EXTENDED_RESPONSE)),
                WHO_AM_I => (Operation::WhoAmI, Some(EXTENDED_RESPONSE)),
                _ => (Operation::Refused, Some(EXTENDED_RESPONSE)),
            },
            _ => return Err(Malformed),
        };
        let mut request = Self {
            id,
            operation,
            response,
            page: None,
            wants_policy: false,
            unsupported_control: false,
        };
        let mut controls = Reader(message.optional(0xa0)?.unwrap_or_default());
        while !controls.is_empty() {
            let mut control = Reader(controls.take(SEQUENCE)?);
            let (name, critical) = (control.text()?, control.flag(BOOLEAN)?);
            match (name, &request.operation) {
                (PAGING, Operation::Search(_)) => {
                    let (size, cookie) = read_paging(control.take(STRING)?)?;
                    let number = cookie.try_into().map_or(0, u64::from_be_bytes);
                    let cookie = (!cookie.is_empty()).then_some(number);
                    request.page = Some(Page { size, cookie });
                }
                (PASSWORD_POLICY, Operation::Bind { .. }) => request.wants_policy = true,
                _ => request.unsupported_control |= critical,
            }
        }
        Ok(request)
    }
}

fn bind(mut reader: Reader<'_>) -> Result<Operation<'_>, Malformed> {
    let (version, name) = (reader.number(INTEGER)?, reader.text()?);
    Ok(match reader.any()? {
        (0x80, password) if version == 3 => Operation::Bind { name, password },
        _ => Operation::OtherBind,
    })
}

/// The size and cookie in a paging control's value (RFC 2696).
pub fn read_paging(value: &[u8]) -> Result<(usize, &[u8]), Malformed> {
    let mut value = Reader(Reader(value).take(SEQUENCE)?);
    Ok((value.number(INTEGER)? as usize, value.take(STRING)?))
}

/// A decoded search request.
pub struct Search<'a> {
    pub base: Dn,
    pub scope: Scope,
    pub aliases: DerefAliases,
    /// The most entries to return. 0 is no limit.
    pub size_limit: u32,
    pub types_only: bool,
    pub filter: Filter<'a>,
    pub attributes: Vec<&'a str>,
}

impl<'a> Search<'a> {
    pub fn read(content: &'a [u8]) -> Result<Self, Malformed> {
        use DerefAliases::{Always, Finding, Never, Searching};
        let mut reader = Reader(content);
        let base = Dn::parse(reader.text()?).ok_or(Malformed)?;
        let scope = one_of(&[Scope::Base, Scope::OneLevel, Scope::Subtree], &mut reader)?;
        let aliases = one_of(&[Never, Searching, Finding, Always], &mut reader)?;
        let (size_limit, _time_limit) = (reader.number(INTEGER)?, reader.number(INTEGER)?);
        let (types_only, filter) = (reader.flag(BOOLEAN)?, Filter::read(&mut reader)?);
        let (mut names, mut attributes) = (Reader(reader.take(SEQUENCE)?), Vec::new());
        while !names.is_empty() && attributes.len() < MAX_ATTRIBUTES {
            attributes.push(names.text()?);
        }
        let search = Self {
            base,
            scope,
            aliases,
            size_limit,
            types_only,
            filter,
            attributes,
        };
        names.is_empty().then_some(search).ok_or(Malformed)
    }
}

fn one_of<T: Copy>(choices: &[T], reader: &mut Reader) -> Result<T, Malformed> {
    let choice = choices.get(reader.number(ENUMERATED)? as usize);
    choice.copied().ok_or(Malformed)
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::services::ldap::filter::tests::encoded;

    /// The content of a search request.
    pub fn search(base: &str, scope: Scope, filter: &str, attributes: &[&str]) -> Vec<u8> {
        let mut out = Vec::new();
        ber::put(&mut out, STRING, base);
        ber::put_number(&mut out, ENUMERATED, scope as u32);
        out.extend([
            ENUMERATED, 1, 0, INTEGER, 1, 0, INTEGER, 1, 0, BOOLEAN, 1, 0,
        ]);
        out.extend(encoded(filter));
        ber::nest(&mut out, SEQUENCE, |out| {
            (attributes.iter()).for_each(|name| ber::put(out, STRING, name));
        });
        out
    }

    fn message() -> Vec<u8> {
        let (mut out, filter) = (Vec::new(), "(&(a=b*c)(!(d:dn:1.2:=e))(|(f>=1)(g=*)))");
        ber::nest(&mut out, SEQUENCE, |out| {
            ber::put_number(out, INTEGER, 7);
            ber::put(out, 0x63, search("dc=a", Scope::Subtree, filter, &["cn"]));
        });
        out
    }

    #[test]
    fn a_message_is_taken_once_it_is_whole() {
        let mut input = BytesMut::new();
        for byte in message() {
            assert_eq!(take_message(&mut input), Ok(None));
            input.extend([byte]);
        }
        assert_eq!(take_message(&mut input), Ok(Some(message().into())));
    }

    #[test]
    fn a_large_message_is_refused_by_its_header() {
        let mut input = BytesMut::from(&[SEQUENCE, 0x83, 1, 0, 1][..]);
        assert_eq!(take_message(&mut input), Err(Malformed));
    }

    proptest! {
        #![proptest_config(Config {
            cases: 4000, rng_seed: RngSeed::Fixed(1), ..Config::default()
        })]

        #[test]
        fn a_damaged_search_is_refused_or_prints_as_one_filter(at in 0..message().len(), byte: u8) {
            let mut message = message();
            message[at] = byte;
            if let Ok(Request { operation: Operation::Search(content), .. }) = Request::read(&message)
                && let Ok(search) = Search::read(content)
            {
                let text = search.filter.to_string();
                prop_assert_eq!(text.matches('(').count(), text.matches(')').count());
                prop_assert!(text.matches('(').count() <= 7 && text.is_ascii());
            }
        }
    }
}
