//! zchunk files: a header, a dictionary, and then zstd frames that use it. The file's checksum has
//! been checked, so those of its chunks are passed over.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, bail, ensure};

pub const MAGIC: &[u8] = b"\0ZCK1";
const PART_LIMIT: u64 = 64 << 20;
const HAS_STREAMS: u64 = 1;
const HAS_OPTIONS: u64 = 2;
const HAS_PLAIN_CHECKSUMS: u64 = 4;

pub fn unpack<'a>(mut file: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    part(&mut file, MAGIC.len() as u64)?;
    let (checksum, header_size) = (checksum_size(&mut file)?, number(&mut file)?);
    part(&mut file, checksum)?;
    let header = part(&mut file, header_size)?;
    let header = &mut &header[..];
    part(header, checksum)?;
    let (flags, compression) = (number(header)?, number(header)?);
    ensure!(flags & HAS_STREAMS == 0, "it has several zchunk streams");
    if flags & HAS_OPTIONS != 0 {
        for _ in 0..number(header)? {
            let (_kind, size) = (number(header)?, number(header)?);
            part(header, size)?;
        }
    }
    let (_index_size, checksum, _chunks) =
        (number(header)?, checksum_size(header)?, number(header)?);
    let checksums = 1 + u64::from(flags & HAS_PLAIN_CHECKSUMS != 0);
    part(header, checksum * checksums)?;
    let packed = part(&mut file, number(header)?)?;
    let mut dictionary = Vec::new();
    match compression {
        0 => return Ok(Box::new(file)),
        2 if packed.is_empty() => {}
        2 => {
            _ = (zstd::Decoder::new(&packed[..])?.take(PART_LIMIT)).read_to_end(&mut dictionary)?
        }
        other => bail!("its zchunk compression, number {other}, is unknown"),
    }
    Ok(Box::new(zstd::Decoder::with_dictionary(file, &dictionary)?))
}

fn part(file: &mut impl Read, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(size.min(PART_LIMIT)).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 == size, "its zchunk header is damaged");
    Ok(bytes)
}

/// Seven bits from each byte, the lowest first. The last byte has its top bit set.
fn number(file: &mut impl Read) -> Result<u64> {
    let mut number = 0;
    for shift in (0..63).step_by(7) {
        let byte = part(file, 1)?[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 != 0 {
            return Ok(number);
        }
    }
    bail!("its zchunk header is damaged")
}

fn checksum_size(file: &mut impl Read) -> Result<u64> {
    let size = [20, 32, 64, 16].get(number(file)? as usize).copied();
    size.context("its kind of zchunk checksum is unknown")
}
