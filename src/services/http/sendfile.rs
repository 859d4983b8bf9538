//! Files that go from the page cache to the socket without being copied.
//!
//! hyper writes only bytes. So the body of such a response is made of stand-ins: slices of one
//! buffer that is never read. The socket knows them by their address, and sends the file instead.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

/// The buffer that stand-ins are cut from. Its pages are never touched, so it takes no memory.
static STAND_IN: LazyLock<&[u8]> = LazyLock::new(|| vec![0; 2 << 20].leak());

/// What the stand-ins that hyper holds for one connection stand for, in order.
#[derive(Clone, Default)]
pub struct Sendfile(Arc<Mutex<VecDeque<Piece>>>);

struct Piece {
    file: Arc<File>,
    range: Range<u64>,
}

impl Sendfile {
    /// A body that sends a range of `file` on this connection. The file must not change.
    pub fn body(&self, file: Arc<File>, range: Range<u64>) -> Body {
        let pieces = self.clone();
        let stand_in = move |start: u64| {
            let length = (range.end - start).min(STAND_IN.len() as u64);
            let (file, range) = (file.clone(), start..start + length);
            pieces.0.lock().push_back(Piece { file, range });
            io::Result::Ok(Bytes::from_static(&STAND_IN[..length as usize]))
        };
        Body::from_stream(stream::iter(range.step_by(STAND_IN.len()).map(stand_in)))
    }
}

/// A connection that sends files in place of their stand-ins. Serve it with `writev(true)`, or
/// hyper would copy them.
pub struct Socket {
    pub stream: TcpStream,
    pub files: Sendfile,
}

impl Socket {
    fn send(&self, slices: &[IoSlice]) -> io::Result<usize> {
        let is_stand_in = |slice: &IoSlice| {
            !slice.is_empty() && STAND_IN.as_ptr_range().contains(&slice.as_ptr())
        };
        let socket = SockRef::from(&self.stream);
        match slices.iter().position(is_stand_in) {
            None => socket.send_vectored_with_flags(slices, libc::MSG_NOSIGNAL),
            Some(at) if slices[..at].iter().all(|slice| slice.is_empty()) => self.send_piece(),
            // The header shares a packet with the file's start.
            Some(at) => {
                socket.send_vectored_with_flags(&slices[..at], libc::MSG_NOSIGNAL | libc::MSG_MORE)
            }
        }
    }

    fn send_piece(&self) -> io::Result<usize> {
        let mut pieces = self.files.0.lock();
        let Piece { file, range } = pieces.front_mut().ok_or(ErrorKind::InvalidData)?;
        let length = (range.end - range.start) as usize;
        // Of a file that has shrunk it sends nothing, and hyper then ends the connection.
        let sent = rustix::fs::sendfile(&self.stream, &**file, Some(&mut range.start), length)?;
        if sent == length {
            pieces.pop_front();
        }
        Ok(sent)
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.stream.poll_write_ready(context))?;
            match self.stream.try_io(Interest::WRITABLE, || self.send(slices)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
