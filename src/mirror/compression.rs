//! Reading compressed indexes, within limits.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use anyhow::{Result, bail};

/// The endings that we can read, in the order in which apt asks for them.
pub const ENDINGS: [&str; 4] = [".xz", ".gz", ".zst", ""];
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

pub fn unpack<'a>(name: &str, packed: impl Read + 'a) -> Result<(impl BufRead + 'a, Budget)> {
    let packed = BufReader::new(packed);
    let inner: Box<dyn Read> = match name.rsplit_once('.').unwrap_or_default().1 {
        "gz" => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
        "xz" => Box::new(lzma_rust2::XzReader::new_mem_limit(
            packed,
            true,
            XZ_MEMORY_KIB,
        )),
        "zst" => Box::new(zstd::Decoder::with_buffer(packed)?),
        ending @ ("bz2" | "zck" | "lz4" | "lzma") => {
            bail!("`.{ending}` cannot be read; gzip, xz and zstd can")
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
