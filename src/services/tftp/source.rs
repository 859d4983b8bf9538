//! The bytes of one transfer, read ahead in chunks and forgotten once acknowledged.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;

use super::Content;
use super::packet::Mode;

/// How much is read at a time. Reading blocks, so it happens on another thread, and not once a
/// block.
const CHUNK: u64 = 128 * 1024;

/// A file or rendered text that is being sent.
pub struct Source {
    reader: Box<dyn Read + Send + Sync>,
    mode: Mode,
    size: u64,
    unread: u64,
    /// Bytes as they are sent, from the offset `start`.
    buffer: Vec<u8>,
    start: u64,
}

impl Source {
    /// Opens the content and reads its start. This blocks.
    pub fn open(content: Content, mode: Mode) -> io::Result<Self> {
        let (size, reader): (_, Box<dyn Read + Send + Sync>) = match content {
            Content::Generated(bytes) => (bytes.len() as u64, Box::new(Cursor::new(bytes))),
            Content::File(path) => {
                // Without the flag, opening a FIFO would wait for a writer.
                let mut options = File::options();
                let file = (options.read(true).custom_flags(libc::O_NONBLOCK)).open(path)?;
                let metadata = file.metadata()?;
                if !metadata.is_file() {
                    return Err(ErrorKind::NotFound.into());
                }
                (metadata.len(), Box::new(file))
            }
        };
        let mut source = Self {
            reader,
            mode,
            size,
            unread: size,
            buffer: Vec::new(),
            start: 0,
        };
        source.load(0..1)?;
        Ok(source)
    }

    /// How much will be sent. For netascii, only reading it all would tell.
    pub fn size(&self) -> Option<u64> {
        (self.mode == Mode::Octet).then_some(self.size)
    }

    /// Whether everything before this offset has been read.
    pub fn reaches(&self, offset: u64) -> bool {
        self.unread == 0 || offset <= self.end()
    }

    /// Whether the file has nothing at or past this offset.
    pub fn ends_by(&self, offset: u64) -> bool {
        self.unread == 0 && self.end() <= offset
    }

    /// Reads `range` and forgets what is before it. Blocks.
    pub fn load(&mut self, range: Range<u64>) -> io::Result<()> {
        self.buffer.drain(..self.index(range.start));
        self.start = range.start;
        while !self.reaches(range.end) {
            let (old, length) = (self.buffer.len(), self.unread.min(CHUNK));
            self.buffer.reserve_exact(length as usize);
            let mut chunk = self.reader.by_ref().take(length);
            if chunk.read_to_end(&mut self.buffer)? < length as usize {
                return Err(io::Error::other("it shrank while it was being sent"));
            }
            self.unread -= length;
            if self.mode == Mode::Netascii {
                for byte in self.buffer.split_off(old) {
                    match byte {
                        b'\n' => self.buffer.extend(b"\r\n"),
                        b'\r' => self.buffer.extend(b"\r\0"),
                        _ => self.buffer.push(byte),
                    }
                }
            }
        }
        Ok(())
    }

    /// A loaded range, cut short by the end of the file.
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[self.index(range.start)..self.index(range.end)]
    }

    fn end(&self) -> u64 {
        self.start + self.buffer.len() as u64
    }

    fn index(&self, offset: u64) -> usize {
        (offset.min(self.end()) - self.start) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_does_not_grow_with_the_file() {
        let content = Content::Generated(vec![7; 8 << 20].into());
        let mut source = Source::open(content, Mode::Octet).unwrap();
        for start in (0..8 << 20).step_by(1468) {
            if !source.reaches(start + 1468) {
                source.load(start..start + 1468).unwrap();
            }
            assert!(source.buffer.capacity() < 2 * CHUNK as usize);
        }
        assert_eq!(source.end(), 8 << 20);
    }
}
