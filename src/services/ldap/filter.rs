//! Search filters: read from BER, and printed as RFC 4515 text for ldap3.

use std::fmt::{self, Display, Formatter};

use super::ber::{self, Malformed, Reader, SEQUENCE, STRING};

const MAX_DEPTH: usize = 32;
const MAX_TERMS: usize = 1024;

/// A search filter, which borrows from its request.
#[derive(Debug)]
pub enum Filter<'a> {
    And(Vec<Self>),
    Or(Vec<Self>),
    Not(Box<Self>),
    /// An attribute, and what is asked of it. Only [`Test::Rule`] can have an empty attribute.
    Item(&'a str, Test<'a>),
}

/// What a filter asks of one attribute.
#[derive(Debug)]
pub enum Test<'a> {
    Present,
    Equal(&'a [u8]),
    Similar(&'a [u8]),
    AtLeast(&'a [u8]),
    AtMost(&'a [u8]),
    Substrings {
        start: &'a [u8],
        middle: Vec<&'a [u8]>,
        end: &'a [u8],
    },
    Rule {
        rule: Option<&'a str>,
        in_dn: bool,
        value: &'a [u8],
    },
}

impl<'a> Filter<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Self::read_within(reader, MAX_DEPTH, &mut { MAX_TERMS })
    }

    fn read_within(
        reader: &mut Reader<'a>,
        depth: usize,
        terms: &mut usize,
    ) -> Result<Self, Malformed> {
        let depth = depth.checked_sub(1).ok_or(Malformed)?;
        *terms = terms.checked_sub(1).ok_or(Malformed)?;
        let (tag, content) = reader.any()?;
        let inner = &mut Reader(content);
        let mut list = || {
            let (mut reader, mut filters) = (Reader(content), Vec::new());
            while !reader.is_empty() {
                filters.push(Self::read_within(&mut reader, depth, terms)?);
            }
            Ok(filters)
        };
        let mut compare = |test: fn(&'a [u8]) -> Test<'a>| {
            let attribute = name(inner.take(STRING)?)?;
            Ok(Self::Item(attribute, test(inner.take(STRING)?)))
        };
        match tag {
            0xa0 => list().map(Self::And),
            0xa1 => list().map(Self::Or),
            0xa2 => Ok(Self::Not(Self::read_within(inner, depth, terms)?.into())),
            0xa3 => compare(Test::Equal),
            0xa4 => Ok(Self::Item(name(inner.take(STRING)?)?, substrings(inner)?)),
            0xa5 => compare(Test::AtLeast),
            0xa6 => compare(Test::AtMost),
            0x87 => Ok(Self::Item(name(content)?, Test::Present)),
            0xa8 => compare(Test::Similar),
            0xa9 => {
                let rule = inner.optional(0x81)?.map(name).transpose()?;
                let attribute = inner.optional(0x82)?.map(name).transpose()?;
                let (value, in_dn) = (inner.take(0x83)?, inner.flag(0x84)?);
                let test = Test::Rule { rule, in_dn, value };
                Ok(Self::Item(attribute.unwrap_or_default(), test))
            }
            _ => Err(Malformed),
        }
    }

    /// Whether `wanted` holds for any attribute that the filter tests.
    pub fn tests(&self, wanted: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::And(filters) | Self::Or(filters) => filters.iter().any(|f| f.tests(wanted)),
            Self::Not(filter) => filter.tests(wanted),
            Self::Item(attribute, _) => wanted(attribute),
        }
    }
}

/// Reads the name of an attribute or a rule. Text has no escapes for names, so one with other
/// characters could pass for more filter.
fn name(bytes: &[u8]) -> Result<&str, Malformed> {
    let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"-.;".contains(byte);
    match !bytes.is_empty() && bytes.iter().all(fits) {
        true => ber::text(bytes),
        false => Err(Malformed),
    }
}

fn substrings<'a>(reader: &mut Reader<'a>) -> Result<Test<'a>, Malformed> {
    let mut parts = Reader(reader.take(SEQUENCE)?);
    let start = parts.optional(0x80)?.unwrap_or_default();
    let mut middle = Vec::new();
    while let Some(part) = parts.optional(0x81)? {
        middle.extend((!part.is_empty()).then_some(part));
    }
    let end = parts.optional(0x82)?.unwrap_or_default();
    (parts
        .is_empty()
        .then_some(Test::Substrings { start, middle, end }))
    .ok_or(Malformed)
}

impl Display for Filter<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("(")?;
        match self {
            Self::And(filters) | Self::Or(filters) => {
                f.write_str(if let Self::And(_) = self { "&" } else { "|" })?;
                filters.iter().try_for_each(|filter| filter.fmt(f))?;
            }
            Self::Not(filter) => write!(f, "!{filter}")?,
            Self::Item(attribute, test) => write!(f, "{attribute}{test}")?,
        }
        f.write_str(")")
    }
}

impl Display for Test<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Present => f.write_str("=*"),
            Self::Equal(value) => write!(f, "={}", Escaped(value)),
            Self::Similar(value) => write!(f, "~={}", Escaped(value)),
            Self::AtLeast(value) => write!(f, ">={}", Escaped(value)),
            Self::AtMost(value) => write!(f, "<={}", Escaped(value)),
            Self::Substrings { start, middle, end } => {
                write!(f, "={}*", Escaped(start))?;
                (middle.iter()).try_for_each(|part| write!(f, "{}*", Escaped(part)))?;
                Escaped(end).fmt(f)
            }
            Self::Rule { rule, in_dn, value } => {
                f.write_str(if *in_dn { ":dn" } else { "" })?;
                rule.iter().try_for_each(|rule| write!(f, ":{rule}"))?;
                write!(f, ":={}", Escaped(value))
            }
        }
    }
}

struct Escaped<'a>(&'a [u8]);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|&byte| match byte.is_ascii_alphanumeric() {
            true => write!(f, "{}", char::from(byte)),
            false => write!(f, "\\{byte:02x}"),
        })
    }
}

#[cfg(test)]
pub mod tests {
    use ldap3::asn1::{ASNTag, write::encode_into};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// By ldap3's parser and encoder.
    pub fn encoded(text: &str) -> Vec<u8> {
        let mut bytes = bytes::BytesMut::new();
        let tag = ldap3::parse_filter(text).expect(text);
        encode_into(&mut bytes, tag.into_structure()).unwrap();
        bytes.into()
    }

    fn filters() -> impl Strategy<Value = String> {
        let value = r"([a-z =:]|\\[0-9a-f]{2}){1,4}";
        let operator = "(=|~=|>=|<=|:=|:dn:=|:1\\.2:=|:dn:rule:=)";
        let test = format!(r"({operator}({value})?|=({value})?\*({value}\*){{0,2}}({value})?)");
        let item = format!(r"\((uid|cn;lang-en|2\.5\.4\.3){test}\)");
        let item = proptest::string::string_regex(&item).unwrap();
        item.prop_recursive(4, 16, 3, |inner| {
            let list = ("[&|]", vec(inner.clone(), 0..3));
            prop_oneof![
                list.prop_map(|(sign, list)| format!("({sign}{})", list.concat())),
                inner.prop_map(|filter| format!("(!{filter})")),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn the_upstream_is_sent_the_filter_that_came(text in filters()) {
            let bytes = encoded(&text);
            let printed = Filter::read(&mut Reader(&bytes)).unwrap().to_string();
            prop_assert_eq!(encoded(&printed), bytes);
        }
    }

    #[test]
    fn depth_and_size_are_limited() {
        let reads = |text: String| Filter::read(&mut Reader(&encoded(&text))).is_ok();
        let deep = |n| format!("{}(a=b){}", "(!".repeat(n), ")".repeat(n));
        let wide = |n| format!("(|{})", "(a=b)".repeat(n));
        assert!(reads(deep(MAX_DEPTH - 1)) && !reads(deep(MAX_DEPTH)));
        assert!(reads(wide(MAX_TERMS - 1)) && !reads(wide(MAX_TERMS)));
    }

    #[test]
    fn an_attribute_name_cannot_carry_more_filter() {
        let mut bytes = Vec::new();
        ber::put(&mut bytes, 0x87, "uid=a)(userPassword");
        assert!(Filter::read(&mut Reader(&bytes)).is_err());
    }
}
