//! The listening socket, which hands each request to the task for its client's port.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;

use tokio::net::UdpSocket;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::packet::{self, ErrorCode, Packet, Request};
use super::session::Session;
use super::{Host, path};
use crate::lifecycle::TransferOutcome;
use crate::services::quota::Quota;

/// Further requests wait for their turn, since firmware gives up on an error.
const MAX_TRANSFERS: usize = 2048;
/// A client's requests past its first few share turns of their own, so that some clients that
/// leave theirs hanging cannot take all.
const FIRST_FEW: usize = 4;
const MAX_SURPLUS_TRANSFERS: usize = 512;
const MAX_REQUESTS: usize = 32_768;
const MAX_REQUESTS_PER_CLIENT: usize = 64;
/// Four times what RFC 2347 allows.
const MAX_REQUEST_BYTES: usize = 2048;
/// Requests from one port that its task has not looked at yet. More are dropped.
const BACKLOG: usize = 4;
/// Room for a whole cluster asking at once. The kernel may grant less.
const RECEIVE_BUFFER_BYTES: usize = 4 << 20;

pub struct Server {
    socket: UdpSocket,
    address: Ipv4Addr,
    quota: Quota,
    turns: Arc<Semaphore>,
    surplus_turns: Arc<Semaphore>,
    inboxes: HashMap<SocketAddrV4, mpsc::Sender<Request>>,
    sessions: JoinSet<Session>,
}

impl Server {
    /// Takes one address, not the wildcard: replies must leave from the address that was asked.
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            return Err(io::Error::other("TFTP needs one address, not 0.0.0.0"));
        }
        let socket = std::net::UdpSocket::bind(address)?;
        socket.set_nonblocking(true)?;
        socket2::SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
        Ok(Self {
            socket: UdpSocket::from_std(socket)?,
            address: *address.ip(),
            quota: Quota::new(MAX_REQUESTS, MAX_REQUESTS_PER_CLIENT),
            turns: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            surplus_turns: Arc::new(Semaphore::new(MAX_SURPLUS_TRANSFERS)),
            inboxes: HashMap::new(),
            sessions: JoinSet::new(),
        })
    }

    /// Serves until dropped, which also ends the transfers under way.
    pub async fn run(mut self, host: Arc<dyn Host>) {
        let mut buffer = [0; MAX_REQUEST_BYTES];
        loop {
            tokio::select! {
                biased;
                Some(ended) = self.sessions.join_next() => match ended {
                    Ok(session) => self.retire(session, &host),
                    Err(_) => self.inboxes.retain(|_, inbox| !inbox.is_closed()),
                },
                received = self.socket.recv_from(&mut buffer) => {
                    if let Ok((length, SocketAddr::V4(client))) = received
                        && let Some(Packet::Request(request)) = packet::parse(&buffer[..length])
                    {
                        self.dispatch(client, request, &host);
                    }
                }
            }
        }
    }

    fn dispatch(&mut self, client: SocketAddrV4, request: Request, host: &Arc<dyn Host>) {
        if let Some(inbox) = self.inboxes.get(&client) {
            let _ = inbox.try_send(request);
        } else if let Some(permit) = self.quota.take((*client.ip()).into()) {
            let (inbox, requests) = mpsc::channel(BACKLOG);
            self.inboxes.insert(client, inbox);
            let mut session = Session {
                host: host.clone(),
                local: self.address,
                client,
                requests,
            };
            let turns = match permit.held_before < FIRST_FEW {
                true => self.turns.clone(),
                false => self.surplus_turns.clone(),
            };
            self.sessions.spawn(async move {
                let _turn = turns.acquire().await;
                session.serve(request).await;
                drop(permit);
                session
            });
        } else {
            let busy = packet::error(ErrorCode::Other, "too many transfers at once");
            let _ = self.socket.try_send_to(&busy, client.into());
            let name = path::shown(&request.name);
            host.finished(*client.ip(), &name, TransferOutcome::Refused);
        }
    }

    /// A request can reach a session's inbox just as it ends.
    fn retire(&mut self, mut session: Session, host: &Arc<dyn Host>) {
        self.inboxes.remove(&session.client);
        while let Ok(request) = session.requests.try_recv() {
            self.dispatch(session.client, request, host);
        }
    }
}
