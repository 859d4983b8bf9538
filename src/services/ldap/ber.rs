//! The part of BER that LDAP uses: one-byte tags and definite lengths. Reading borrows, and goes
//! no deeper than the caller does.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const STRING: u8 = 0x04;
pub const ENUMERATED: u8 = 0x0a;
pub const SEQUENCE: u8 = 0x30;
pub const SET: u8 = 0x31;

/// The error for bytes that are not what LDAP allows.
#[derive(Debug, PartialEq)]
pub struct Malformed;

/// The sizes of an element's header and content, or `None` if the header is not all there.
pub fn sizes(bytes: &[u8]) -> Result<Option<(usize, usize)>, Malformed> {
    Ok(match *bytes {
        [] | [_] => None,
        [_, short @ ..=0x7f, ..] => Some((2, short.into())),
        [_, long @ 0x81..=0x84, ref rest @ ..] => {
            let digits = rest.get(..usize::from(long & 7));
            digits.map(|digits| (2 + digits.len(), big_endian(digits) as usize))
        }
        _ => return Err(Malformed),
    })
}

fn big_endian(digits: &[u8]) -> u64 {
    (digits.iter()).fold(0, |value, &digit| value << 8 | u64::from(digit))
}

/// Reads an integer. None in a request is negative.
pub fn number(content: &[u8]) -> Result<u32, Malformed> {
    match content {
        [..0x80, rest @ ..] if rest.len() < 4 => Ok(big_endian(content) as u32),
        _ => Err(Malformed),
    }
}

pub fn text(content: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(content).map_err(|_| Malformed)
}

/// The elements that are still to be read.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The next element's tag and content.
    pub fn any(&mut self) -> Result<(u8, &'a [u8]), Malformed> {
        let (header, length) = sizes(self.0)?.ok_or(Malformed)?;
        let (content, rest) = (self.0[header..].split_at_checked(length)).ok_or(Malformed)?;
        let tag = self.0[0];
        self.0 = rest;
        Ok((tag, content))
    }

    pub fn optional(&mut self, tag: u8) -> Result<Option<&'a [u8]>, Malformed> {
        match self.0.first() == Some(&tag) {
            true => Ok(Some(self.any()?.1)),
            false => Ok(None),
        }
    }

    pub fn take(&mut self, tag: u8) -> Result<&'a [u8], Malformed> {
        self.optional(tag)?.ok_or(Malformed)
    }

    pub fn number(&mut self, tag: u8) -> Result<u32, Malformed> {
        number(self.take(tag)?)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        text(self.take(STRING)?)
    }

    /// Reads a boolean, which is false if it is left out.
    pub fn flag(&mut self, tag: u8) -> Result<bool, Malformed> {
        Ok(self.optional(tag)?.is_some_and(|content| content != [0]))
    }
}

pub fn put(out: &mut Vec<u8>, tag: u8, content: impl AsRef<[u8]>) {
    nest(out, tag, |out| out.extend_from_slice(content.as_ref()));
}

pub fn put_number(out: &mut Vec<u8>, tag: u8, value: u32) {
    let spare = (u64::from(value).leading_zeros() - 1) / 8;
    put(out, tag, &u64::from(value).to_be_bytes()[spare as usize..]);
}

/// An element whose content is what `fill` appends.
pub fn nest(out: &mut Vec<u8>, tag: u8, fill: impl FnOnce(&mut Vec<u8>)) {
    out.extend([tag, 0]);
    let start = out.len();
    fill(out);
    let length = (out.len() - start) as u64;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let digits = &length.to_be_bytes()[length.leading_zeros() as usize / 8..];
        out[start - 1] = 0x80 | digits.len() as u8;
        out.splice(start..start, digits.iter().copied());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lengths_survive_each_change_of_width() {
        for value in [
            0,
            127,
            128,
            255,
            256,
            32_767,
            32_768,
            65_536,
            i32::MAX as u32,
        ] {
            let (mut out, content) = (Vec::new(), vec![7; value.min(70_000) as usize]);
            put_number(&mut out, INTEGER, value);
            put(&mut out, STRING, &content);
            let mut reader = Reader(&out);
            assert_eq!(reader.number(INTEGER), Ok(value));
            assert_eq!(reader.take(STRING), Ok(&content[..]));
            assert!(reader.is_empty());
        }
    }

    #[test]
    fn indefinite_and_overlong_lengths_are_malformed() {
        for bytes in [
            &[0x30, 0x80, 0, 0][..],
            &[4, 2, 0],
            &[4, 0x85, 0, 0, 0, 0, 0],
        ] {
            assert_eq!(Reader(bytes).any(), Err(Malformed));
        }
    }
}
