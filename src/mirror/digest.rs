//! Checksums, in the algorithms that repos use.

use std::fmt;
use std::io::{self, Read, Write};

use anyhow::{Error, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::Digest as _;

use crate::text::printable;

/// A checksum as `ALGORITHM:HEX`, in lower case. Both parts are safe as file names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(Box<str>);

impl Digest {
    pub fn new(algorithm: &str, hex: &str) -> Result<Self> {
        let (algorithm, digits) = match &*algorithm.to_ascii_lowercase() {
            "md5" => ("md5", 32),
            // Old createrepo calls SHA-1 `sha`.
            "sha" | "sha1" => ("sha1", 40),
            "sha224" => ("sha224", 56),
            "sha256" => ("sha256", 64),
            "sha384" => ("sha384", 96),
            "sha512" => ("sha512", 128),
            other => bail!(
                "`{}` checksums are not accepted; MD5, SHA-1 or SHA-2 is needed",
                printable(other, 20)
            ),
        };
        let valid = hex.len() == digits && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(
            valid,
            "`{}` is no {algorithm} checksum",
            printable(hex, 140)
        );
        Ok(Self(
            format!("{algorithm}:{}", hex.to_ascii_lowercase()).into(),
        ))
    }

    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

    pub fn algorithm(&self) -> &str {
        self.0.split_once(':').unwrap_or_default().0
    }

    pub fn hex(&self) -> &str {
        self.0.split_once(':').unwrap_or_default().1
    }

    pub fn hasher(&self) -> Hasher {
        match self.algorithm() {
            "md5" => Hasher::Md5(Default::default()),
            "sha1" => Hasher::Sha1(Default::default()),
            "sha224" => Hasher::Sha224(Default::default()),
            "sha384" => Hasher::Sha384(Default::default()),
            "sha512" => Hasher::Sha512(Default::default()),
            "sha256" => Hasher::Sha256(Default::default()),
            other => unreachable!("`Digest::new` refuses {other}"),
        }
    }

    pub fn matches(&self, mut content: impl Read) -> io::Result<bool> {
        let mut hasher = self.hasher();
        io::copy(&mut content, &mut hasher)?;
        Ok(hasher.finish() == *self)
    }
}

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let (algorithm, hex) = text.split_once(':').unwrap_or((&text, ""));
        Self::new(algorithm, hex)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A checksum that is being computed.
pub enum Hasher {
    Md5(md5::Md5),
    Sha1(sha1::Sha1),
    Sha224(sha2::Sha224),
    Sha256(sha2::Sha256),
    Sha384(sha2::Sha384),
    Sha512(sha2::Sha512),
}

impl Default for Hasher {
    fn default() -> Self {
        Self::Sha256(Default::default())
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Md5(state) => state.update(bytes),
            Self::Sha1(state) => state.update(bytes),
            Self::Sha224(state) => state.update(bytes),
            Self::Sha256(state) => state.update(bytes),
            Self::Sha384(state) => state.update(bytes),
            Self::Sha512(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Digest {
        let (algorithm, hex) = match self {
            Self::Md5(state) => ("md5", hex::encode(state.finalize())),
            Self::Sha1(state) => ("sha1", hex::encode(state.finalize())),
            Self::Sha224(state) => ("sha224", hex::encode(state.finalize())),
            Self::Sha256(state) => ("sha256", hex::encode(state.finalize())),
            Self::Sha384(state) => ("sha384", hex::encode(state.finalize())),
            Self::Sha512(state) => ("sha512", hex::encode(state.finalize())),
        };
        Digest(format!("{algorithm}:{hex}").into())
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_spellings_are_read_and_odd_checksums_are_not() {
        let abc = Digest::new("SHA", "A9993E364706816ABA3E25717850C26C9CD0D89D").unwrap();
        assert!(abc.matches(&b"abc"[..]).unwrap());
        assert!(!abc.matches(&b"abd"[..]).unwrap());
        assert!(Digest::new("md4", &"0".repeat(32)).is_err());
        assert!(Digest::new("sha1", &"../.".repeat(10)).is_err());
    }
}
