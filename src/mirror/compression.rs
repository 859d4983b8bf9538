//! Reading compressed indexes, within limits.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use anyhow::{Result, bail};
use flate2::bufread::GzDecoder;

use super::zchunk;

/// The endings of an index, in the order in which apt asks for them.
pub const ENDINGS: [&str; 7] = [".xz", ".bz2", ".lzma", ".gz", ".lz4", ".zst", ""];
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const TOTAL_LIMIT: u64 = 8 << 30;
const RECORD_LIMIT: u64 = 32 << 20;
const XZ_MEMORY_KIB: u32 = 256 << 10;

/// Bounds what a parser may take in for one record.
#[derive(Clone, Default)]
pub struct Budget(Rc<Cell<u64>>);

impl Budget {
    pub fn next_record(&self) {
        self.0.set(0);
    }
}

struct Bounded<'a> {
    inner: Box<dyn Read + 'a>,
    total: u64,
    record: Budget,
}

/// Gzip members, one after another. Like zlib, it ignores whatever else follows them.
struct Gzip<R>(Option<GzDecoder<R>>);

/// Goes by the first bytes, since clients also take a `.gz` that is not compressed. Only the old
/// LZMA format has no mark of its own.
pub fn unpack<'a>(name: &str, packed: impl Read + 'a) -> Result<(impl BufRead + 'a, Budget)> {
    let mut packed = BufReader::new(packed);
    let start = packed.fill_buf()?;
    let start = start[..start.len().min(6)].to_vec();
    let inner: Box<dyn Read> = match &start[..] {
        start if start.starts_with(GZIP_MAGIC) => Box::new(Gzip(Some(GzDecoder::new(packed)))),
        b"\xfd7zXZ\0" => Box::new(lzma_rust2::XzReader::new_mem_limit(
            packed,
            true,
            XZ_MEMORY_KIB,
        )),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(packed)?)
        }
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
        [0x04, 0x22, 0x4d, 0x18, ..] => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
        start if start.starts_with(zchunk::MAGIC) => zchunk::unpack(packed)?,
        [_, ..] if name.ends_with(".lzma") => Box::new(lzma_rust2::LzmaReader::new_mem_limit(
            packed,
            XZ_MEMORY_KIB,
            None,
        )?),
        [_, ..] if !name.ends_with(".gz") && without_ending(name) != name => {
            bail!("it is not compressed as its name says")
        }
        _ => Box::new(packed),
    };
    let record = Budget::default();
    let bounded = Bounded {
        inner,
        total: 0,
        record: record.clone(),
    };
    Ok((BufReader::with_capacity(64 << 10, bounded), record))
}

pub fn without_ending(name: &str) -> &str {
    let plain = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
    plain.unwrap_or(name)
}

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut member) = self.0.take() {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                self.0 = Some(member);
                return Ok(count);
            }
            let mut rest = member.into_inner();
            // The buffer may end inside the mark.
            let next = rest.fill_buf()?;
            if next.starts_with(GZIP_MAGIC) || next == &GZIP_MAGIC[..1] {
                self.0 = Some(GzDecoder::new(rest));
            }
        }
        Ok(0)
    }
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.total > TOTAL_LIMIT || self.record.0.get() > RECORD_LIMIT {
            return Err(io::Error::other(
                "it unpacks to more than 8 GiB, or 32 MiB for one package",
            ));
        }
        let count = self.inner.read(buffer)?;
        self.total += count as u64;
        self.record.0.update(|taken| taken + count as u64);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_record_is_refused() {
        let (mut reader, _) = unpack("Packages", io::repeat(b'a')).unwrap();
        let error = io::copy(&mut reader, &mut io::sink()).unwrap_err();
        assert!(error.to_string().contains("32 MiB"));
    }
}
