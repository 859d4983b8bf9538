//! The signatures inside one RPM.
//!
//! The `rpm` crate is not used. It holds a whole package in memory, and it ignores signatures over
//! header and payload, which are all that protects the payload before rpm 4.14.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use pgp::composed::{Deserializable, DetachedSignature};
use pgp::packet::Signature;

use super::artifacts::CHUNK;
use super::digest::Digest;
use super::openpgp::PgpKeyring;

const LEAD_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];
const LEAD_SIZE: u64 = 96;
const HEADER_MAGIC: [u8; 4] = [0x8e, 0xad, 0xe8, 0x01];
/// rpm's own limits.
const MOST_TAGS: u64 = 0xffff;
const LARGEST_HEADER: u64 = 256 << 20;
const LARGEST_SIGNATURES: usize = 256 << 10;
const MOST_SIGNATURES: usize = 8;

/// Tags of the signature header: RSA and DSA over the main header, and below, over that and the
/// payload.
const OVER_HEADER: [u32; 2] = [268, 267];
const OVER_BOTH: [u32; 2] = [1002, 1005];
/// rpm 6's signatures over the main header, as strings of Base64.
const OPENPGP: u32 = 278;
/// The tag of the main header that has the payload's checksum, as a string.
const PAYLOAD_SHA256: u32 = 5092;

/// Where a header lies in the file. It has 16 bytes of its own, 16 for each tag, and then values.
struct Header<'a> {
    file: &'a File,
    start: u64,
    index: Vec<u8>,
    end: u64,
}

/// Succeeds if `keyring` has signed all that rpm would install from the file.
pub fn verify(file: &File, keyring: &PgpKeyring) -> Result<()> {
    let size = file.metadata()?.len();
    let headers = || {
        ensure!(read(file, 0, 4)? == LEAD_MAGIC, "it does not begin as one");
        let signatures = Header::at(file, LEAD_SIZE, size)?;
        let main = Header::at(file, signatures.end.next_multiple_of(8), size)?;
        // Or a signature over the header alone would pass for one over both.
        ensure!(main.end < size, "it ends after its headers");
        Ok((signatures, main))
    };
    let (signatures, main) = headers().context("it is not a whole RPM")?;
    let mut over_header = signatures.packets(OVER_HEADER)?;
    for text in signatures.strings(OPENPGP)? {
        let packet = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
        // One good signature is enough, and the others may be of kinds that we do not know.
        over_header.extend(signature(&packet.unwrap_or_default()).ok());
    }
    let over_both = signatures.packets(OVER_BOTH)?;
    let part = |start, end| BufReader::with_capacity(CHUNK, Part { file, start, end });

    if !over_header.is_empty() {
        keyring.verify(&over_header, || part(main.start, main.end))?;
        if let Some(hex) = main.strings(PAYLOAD_SHA256)?.first() {
            let intact = Digest::new("sha256", hex)?.matches(part(main.end, size))?;
            ensure!(intact, "its files are not those that were signed");
            return Ok(());
        }
    }
    match (over_both.is_empty(), over_header.is_empty()) {
        (false, _) => keyring.verify(&over_both, || part(main.start, size)),
        (true, false) => bail!("its signature does not cover its files"),
        (true, true) => bail!("it is not signed"),
    }
}

impl<'a> Header<'a> {
    fn at(file: &'a File, start: u64, file_size: u64) -> Result<Self> {
        let intro = read(file, start, 16)?;
        let [magic, _, tags, values] = numbers(&intro).map(u64::from);
        let end = start + 16 + 16 * tags + values;
        ensure!(
            magic == u64::from(u32::from_be_bytes(HEADER_MAGIC))
                && tags <= MOST_TAGS
                && values <= LARGEST_HEADER
                && end <= file_size,
            "a header is damaged or cut short"
        );
        let index = read(file, start + 16, 16 * tags)?;
        Ok(Self {
            file,
            start,
            index,
            end,
        })
    }

    /// The tag's count, and the bytes from its value on. rpm could read another of two alike.
    fn value(&self, tag: u32) -> Result<Option<(usize, Vec<u8>)>> {
        let entries = self.index.chunks_exact(16).map(numbers);
        let mut entries = entries.filter(|[one, ..]| *one == tag);
        let Some([_, _, offset, count]) = entries.next() else {
            return Ok(None);
        };
        let start = self.start + 16 + self.index.len() as u64 + u64::from(offset);
        ensure!(
            start < self.end && entries.next().is_none(),
            "its tag {tag} is damaged"
        );
        let length = (self.end - start).min(LARGEST_SIGNATURES as u64);
        Ok(Some((count as usize, read(self.file, start, length)?)))
    }

    fn strings(&self, tag: u32) -> Result<Vec<String>> {
        let (count, bytes) = self.value(tag)?.unwrap_or_default();
        let strings = bytes
            .split(|byte| *byte == 0)
            .take(count.min(MOST_SIGNATURES));
        Ok(Vec::from_iter(
            strings.map(|text| String::from_utf8_lossy(text).into_owned()),
        ))
    }

    fn packets(&self, tags: [u32; 2]) -> Result<Vec<Signature>> {
        let values = tags
            .into_iter()
            .filter_map(|tag| self.value(tag).transpose());
        let packets = values.map(|value| {
            let (count, bytes) = value?;
            signature(bytes.get(..count).unwrap_or_default())
        });
        packets.collect()
    }
}

fn signature(packet: &[u8]) -> Result<Signature> {
    let parsed = DetachedSignature::from_bytes(packet);
    Ok(parsed.context("its signature cannot be read")?.signature)
}

fn numbers(bytes: &[u8]) -> [u32; 4] {
    let words = bytes.as_chunks().0;
    std::array::from_fn(|at| u32::from_be_bytes(words[at]))
}

fn read(file: &File, offset: u64, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// A range of a file. It is read at offsets, since clients share the file.
struct Part<'a> {
    file: &'a File,
    start: u64,
    end: u64,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = (self.end - self.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..length], self.start)?;
        self.start += count as u64;
        Ok(count)
    }
}
