//! HTTP as `wget` speaks it on a node: a connection for each request.

use std::cell::RefCell;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use super::Node;
use crate::lab::HEAD;

thread_local! {
    /// One for all the nodes, so that it stays in the processor's cache.
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 256 << 10]);
}

/// Gives `take` what has arrived. Returns false at the end.
async fn receive(stream: &TcpStream, mut take: impl FnMut(&[u8])) -> Result<bool> {
    loop {
        stream.readable().await?;
        let read = BUFFER.with_borrow_mut(|buffer| {
            stream
                .try_read(buffer)
                .inspect(|&length| take(&buffer[..length]))
        });
        match read {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            other => return Ok(other? > 0),
        }
    }
}

impl Node {
    /// Returns the connection, and as much of a good answer's body as came with its headers.
    async fn request(&self, path: &str, body: Option<&str>) -> Result<(TcpStream, Vec<u8>)> {
        // A boot window takes only root's ports.
        self.requests.update(|count| count + 1);
        let port = 100 + (self.number + self.requests.get()) % 900;
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((self.address, port as u16).into())?;
        self.begin(format!("HTTP {path}, connecting"));
        let mut stream = socket.connect((HEAD, 80).into()).await?;
        self.begin(format!("HTTP {path}, waiting for the answer"));
        let (method, body) = body.map_or(("GET", ""), |body| ("POST", body));
        let request = format!(
            "{method} {path} HTTP/1.1\r\nHost: {HEAD}\r\nConnection: close\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).await?;
        let mut answer = Vec::new();
        let end = loop {
            let is_open = receive(&stream, |bytes| answer.extend_from_slice(bytes)).await?;
            ensure!(is_open, "the connection closed with no answer");
            if let Some(end) = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
                break end + 4;
            }
        };
        ensure!(
            answer[8..].starts_with(b" 200"),
            "{}",
            String::from_utf8_lossy(&answer)
        );
        self.begin(format!("HTTP {path}, reading the body"));
        Ok((stream, answer.split_off(end)))
    }

    /// A GET, or with a body a POST.
    pub async fn http(&self, path: &str, body: Option<&str>) -> Result<String> {
        let exchange = async {
            let (stream, mut text) = self.request(path, body).await?;
            while receive(&stream, |bytes| text.extend_from_slice(bytes)).await? {}
            self.keep(path, &text);
            anyhow::Ok(String::from_utf8(text)?)
        };
        exchange.await.with_context(|| format!("HTTP {path}"))
    }

    /// Compares every byte, and stores none.
    pub async fn download(&self, path: &str, content: &[u8]) -> Result<()> {
        let exchange = async {
            let (stream, start) = self.request(path, None).await?;
            let mut rest = content.strip_prefix(&start[..]);
            drop(start);
            while receive(&stream, |bytes| {
                rest = rest.and_then(|r| r.strip_prefix(bytes))
            })
            .await?
            {}
            ensure!(rest.is_some_and(<[u8]>::is_empty), "the content is wrong");
            self.keep(path, content);
            Ok(())
        };
        exchange.await.with_context(|| format!("HTTP {path}"))
    }
}
