//! Reading a file of the mirror, even while it arrives.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::Stream;
use rustix::io::{ReadWriteFlags, preadv2};
use tokio::sync::watch;

use super::artifacts::CHUNK;
use super::in_flight::DownloadProgress;

/// A file's bytes, which may still be arriving.
pub struct Content {
    pub size: u64,
    pub(super) file: Arc<File>,
    pub(super) progress: Option<watch::Receiver<DownloadProgress>>,
}

impl Content {
    /// The file, if it is whole and checked. It never changes.
    pub fn stored(&self) -> Option<Arc<File>> {
        self.progress.is_none().then(|| self.file.clone())
    }

    /// Streams a range of the file. The last byte is held back until the whole file has been
    /// checked and stored, so a bad file never looks complete.
    pub fn read(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        futures_util::stream::try_unfold((self, range), |(mut content, mut range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let end = content.readable(&range).await?;
            let length = (end - range.start).min(CHUNK as u64) as usize;
            let bytes = read_at(&content.file, range.start, length).await?;
            range.start += bytes.len() as u64;
            Ok(Some((bytes, (content, range))))
        })
    }

    async fn readable(&mut self, range: &Range<u64>) -> io::Result<u64> {
        let Some(progress) = &mut self.progress else {
            return Ok(range.end);
        };
        let unchecked = |now: &DownloadProgress| now.have.min(range.end - 1);
        let now = progress.wait_for(|now| now.outcome.is_some() || unchecked(now) > range.start);
        let now = now.await.map_err(io::Error::other)?;
        match now.outcome {
            None => Ok(unchecked(&now)),
            Some(Ok(_)) => Ok(range.end),
            Some(Err(_)) => Err(io::Error::other("the download failed")),
        }
    }
}

/// Reads at an offset. What the page cache has is read in place; only a wait for the disk goes to
/// another thread.
async fn read_at(file: &Arc<File>, offset: u64, length: usize) -> io::Result<Bytes> {
    let mut buffer = vec![0; length];
    let cached = preadv2(
        &**file,
        &mut [IoSliceMut::new(&mut buffer)],
        offset,
        ReadWriteFlags::NOWAIT,
    );
    if let Ok(count @ 1..) = cached {
        buffer.truncate(count);
        return Ok(buffer.into());
    }
    let file = file.clone();
    let read = move || {
        file.read_exact_at(&mut buffer, offset)
            .map(|()| buffer.into())
    };
    tokio::task::spawn_blocking(read).await?
}
