//! One client's connection, from its first byte or from StartTLS on.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::coop::consume_budget;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::Host;
use super::directory::{Directory, User};
use super::paging::{Cursors, Slice};
use super::reply::{BIND_RESPONSE, EXTENDED_RESPONSE, Extra, Held, Outcome, SEARCH_DONE};
use super::reply::{code, put_response};
use super::request::{Operation, PAGING, PASSWORD_POLICY, Page, Request, START_TLS, take_message};

/// How many of a connection's searches run at once. Further requests wait unread.
const MAX_SEARCHES: usize = 16;
/// How long a connection may be silent. sssd replaces its connection after 15 minutes.
const IDLE: Duration = Duration::from_secs(20 * 60);
const WRITE_WAIT: Duration = Duration::from_secs(30);
const READ_BYTES: usize = 2048;
const WRITE_BYTES: usize = 32 << 10;
const NOTICE_OF_DISCONNECTION: &str = "1.3.6.1.4.1.1466.20036";

/// Why a session ended.
#[derive(PartialEq)]
pub enum End {
    Closed,
    /// We have agreed, and the next bytes are the handshake.
    StartTls,
}

/// The state of one connection.
pub struct Session<'a, S> {
    stream: &'a mut S,
    host: &'a dyn Host,
    client: IpAddr,
    encrypted: bool,
    input: BytesMut,
    output: Vec<u8>,
    user: Option<Arc<User>>,
    cursors: Cursors,
    /// The searches under way. They are tasks of their own, since other clients may be waiting for
    /// the same answers while this one is slow to read.
    searches: JoinSet<FinishedSearch>,
    abandon: Vec<(u32, AbortHandle)>,
}

struct FinishedSearch {
    id: u32,
    request: Bytes,
    page_size: Option<usize>,
    answer: Held,
}

impl<'a, S: AsyncRead + AsyncWrite + Unpin> Session<'a, S> {
    pub fn new(stream: &'a mut S, host: &'a dyn Host, client: IpAddr, encrypted: bool) -> Self {
        Self {
            stream,
            host,
            client,
            encrypted,
            input: BytesMut::new(),
            output: Vec::new(),
            user: None,
            cursors: Cursors::default(),
            searches: JoinSet::new(),
            abandon: Vec::new(),
        }
    }

    pub async fn run(mut self) -> io::Result<End> {
        loop {
            while self.searches.len() < MAX_SEARCHES {
                let end = match take_message(&mut self.input) {
                    Ok(None) => break,
                    Ok(Some(message)) => self.handle(&message).await?,
                    Err(_) => Some(self.disconnect()),
                };
                if let Some(end) = end {
                    self.flush().await?;
                    return Ok(end);
                }
                // One read can bring thousands of requests.
                consume_budget().await;
            }
            self.flush().await?;
            self.input.reserve(READ_BYTES);
            let has_room = self.searches.len() < MAX_SEARCHES;
            tokio::select! {
                biased;
                Some(found) = self.searches.join_next() => if let Ok(found) = found {
                    self.finish_search(found).await?;
                },
                read = timeout(IDLE, self.stream.read_buf(&mut self.input)), if has_room => {
                    if read?? == 0 {
                        return Ok(End::Closed);
                    }
                }
            }
        }
    }

    async fn handle(&mut self, message: &Bytes) -> io::Result<Option<End>> {
        let directory = self.host.directory();
        let Some(directory) = directory.filter(|directory| directory.admits(self.client)) else {
            return Ok(Some(End::Closed));
        };
        let Ok(request) = Request::read(message) else {
            return Ok(Some(self.disconnect()));
        };
        if request.response == Some(BIND_RESPONSE) {
            // Even a bind that fails ends the identity before it, and all that was found under it.
            while let Some(found) = self.searches.join_next().await {
                if let Ok(found) = found {
                    self.finish_search(found).await?;
                }
            }
            (self.user, self.cursors) = Default::default();
        }
        let (id, out) = (request.id, &mut self.output);
        let (code, text) = match request.operation {
            Operation::Unbind => return Ok(Some(End::Closed)),
            Operation::Abandon(target) => {
                let found = self.abandon.extract_if(.., |(id, _)| *id == target);
                found.for_each(|(_, search)| search.abort());
                return Ok(None);
            }
            _ if request.unsupported_control => (
                code::UNAVAILABLE_CRITICAL_EXTENSION,
                "a critical control is not supported",
            ),
            Operation::Search(search) => {
                let search = message.slice_ref(search);
                self.search(directory, id, search, request.page).await?;
                return Ok(None);
            }
            Operation::Bind { name, password } => {
                let (login, policy) = ((name, password), request.wants_policy);
                let bind = directory.bind(self.client, self.encrypted, login, policy);
                let (outcome, policy, user) = Box::pin(bind).await;
                let control = (policy.as_ref()).map(|value| Extra::Control(PASSWORD_POLICY, value));
                let extra = control.unwrap_or(Extra::Nothing);
                put_response(out, id, BIND_RESPONSE, &outcome, extra);
                self.user = user.map(Arc::new);
                return Ok(None);
            }
            Operation::WhoAmI => {
                let name = self.user.as_ref().map(|user| format!("dn:{}", user.name));
                let name = Extra::Value(name.as_deref().unwrap_or_default());
                put_response(out, id, EXTENDED_RESPONSE, &Outcome::SUCCESS, name);
                return Ok(None);
            }
            Operation::StartTls if self.encrypted => (code::OPERATIONS_ERROR, "TLS is already on"),
            // What came in the clear must not pass for having come through TLS.
            Operation::StartTls if !self.input.is_empty() || !self.searches.is_empty() => {
                (code::OPERATIONS_ERROR, "other requests are under way")
            }
            Operation::StartTls => {
                let name = Extra::Name(START_TLS);
                put_response(out, id, EXTENDED_RESPONSE, &Outcome::SUCCESS, name);
                return Ok(Some(End::StartTls));
            }
            Operation::OtherBind => (
                code::AUTH_METHOD_NOT_SUPPORTED,
                "only simple binds of LDAP version 3 are supported",
            ),
            Operation::Refused => (
                code::UNWILLING_TO_PERFORM,
                "this is a read-only view of the directory",
            ),
        };
        if let Some(tag) = request.response {
            put_response(out, id, tag, &Outcome::new(code, text), Extra::Nothing);
        }
        Ok(None)
    }

    async fn search(
        &mut self,
        directory: Arc<Directory>,
        id: u32,
        request: Bytes,
        page: Option<Page>,
    ) -> io::Result<()> {
        if let Some(Page { size, cookie }) = page
            && let Some(cookie) = cookie
        {
            let slice = self.cursors.next(&request, cookie, size);
            return self.send(id, slice).await;
        }
        let (client, user) = (self.client, self.user.clone());
        let mut search = Box::pin(async move {
            FinishedSearch {
                id,
                page_size: page.map(|page| page.size),
                answer: directory.search(client, &request, user.as_deref()).await,
                request,
            }
        });
        // Most are in the cache, and need no place in the queue.
        if let Some(found) = (&mut search).now_or_never() {
            return self.finish_search(found).await;
        }
        self.abandon.push((id, self.searches.spawn(search)));
        Ok(())
    }

    async fn finish_search(&mut self, found: FinishedSearch) -> io::Result<()> {
        self.abandon.retain(|(id, _)| *id != found.id);
        let slice = match found.page_size {
            Some(size) => self.cursors.first(&found.request, found.answer, size),
            None => found.answer.into(),
        };
        self.send(found.id, slice).await
    }

    async fn send(&mut self, id: u32, slice: Slice) -> io::Result<()> {
        for index in slice.entries {
            slice.answer.put_entry(&mut self.output, id, index);
            if self.output.len() >= WRITE_BYTES {
                self.flush().await?;
            }
        }
        let control = (slice.paging.as_ref()).map(|value| Extra::Control(PAGING, value));
        let extra = control.unwrap_or(Extra::Nothing);
        put_response(&mut self.output, id, SEARCH_DONE, &slice.outcome, extra);
        Ok(())
    }

    fn disconnect(&mut self) -> End {
        let outcome = Outcome::new(
            code::PROTOCOL_ERROR,
            "the message is malformed or over 64 KiB",
        );
        let notice = Extra::Name(NOTICE_OF_DISCONNECTION);
        put_response(&mut self.output, 0, EXTENDED_RESPONSE, &outcome, notice);
        End::Closed
    }

    async fn flush(&mut self) -> io::Result<()> {
        if !self.output.is_empty() {
            let write = async {
                self.stream.write_all(&self.output).await?;
                self.stream.flush().await
            };
            timeout(WRITE_WAIT, write).await??;
            self.output.clear();
            self.output.shrink_to(READ_BYTES);
        }
        Ok(())
    }
}
