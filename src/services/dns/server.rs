//! DNS's sockets, and its TCP connections.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use hickory_proto::op::MessageType;
use hickory_server::net::runtime::TokioTime;
use hickory_server::net::runtime::iocompat::AsyncIoTokioAsStd;
use hickory_server::net::xfer::Protocol;
use hickory_server::server::{Request, RequestHandler, ResponseHandle};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Host;
use super::handler::Handler;
use crate::services::intake::{Intake, Senders, Share};
use crate::services::quota::Quota;

const MAX_CONNECTIONS: usize = 512;
const MAX_CONNECTIONS_PER_CLIENT: usize = 32;
/// The time allowed for a whole query to arrive, so that a trickle of bytes does not keep a
/// connection open.
const IDLE: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// The limits on queries. They are elastic, since a resolver asks for many clients at any rate.
const SHARE: Share = Share::by_address("DNS", 500, 10_000).elastic();
/// How many tasks read the UDP socket. Most of an answer's cost is the kernel's sending of it,
/// which two cores can do at once.
const UDP_READERS: usize = 2;

/// The DNS server of one address, for UDP and TCP.
pub struct Server {
    udp: Intake,
    tcp: TcpListener,
    address: Ipv4Addr,
}

impl Server {
    /// Binds one address, not the wildcard: replies must leave from the address that was asked.
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            return Err(io::Error::other("DNS needs one address, not 0.0.0.0"));
        }
        let udp = UdpSocket::bind(address)?;
        let tcp = std::net::TcpListener::bind(address)?;
        tcp.set_nonblocking(true)?;
        Ok(Self {
            udp: Intake::new(udp, &SHARE)?,
            tcp: TcpListener::from_std(tcp)?,
            address: *address.ip(),
        })
    }

    /// Serves until dropped.
    pub async fn run(self, host: Arc<dyn Host>, senders: Arc<dyn Senders>) {
        let handler = Handler::new(host, self.address);
        let (udp, mut tasks) = (Arc::new(self.udp), JoinSet::new());
        for _ in 0..UDP_READERS {
            let (udp, handler, senders) = (udp.clone(), handler.clone(), senders.clone());
            tasks.spawn(async move { super::udp::serve(&udp, &*senders, &handler).await });
        }
        tasks.spawn(accept(self.tcp, handler));
        tasks.join_next().await;
    }
}

/// Accepts TCP connections, within a quota. hickory's own loop takes any number of connections, so
/// one user on a node could use up the file descriptors that every other service needs.
async fn accept(listener: TcpListener, handler: Handler) {
    let quota = Quota::new(MAX_CONNECTIONS, MAX_CONNECTIONS_PER_CLIENT);
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if let Some(permit) = quota.take(client.ip()) {
            let handler = handler.clone();
            connections.spawn(async move {
                converse(stream, client, &handler).await;
                drop(permit);
            });
        }
    }
}

async fn converse(stream: TcpStream, client: SocketAddr, handler: &Handler) {
    let _ = stream.set_nodelay(true);
    let (mut messages, replies) =
        hickory_server::net::tcp::TcpStream::from_stream(AsyncIoTokioAsStd(stream), client);
    while let Ok(Some(Ok(message))) = timeout(IDLE, messages.next()).await
        && let Ok(request) = Request::from_bytes(message.into_parts().0, client, Protocol::Tcp)
        && request.metadata.message_type == MessageType::Query
    {
        let responder = ResponseHandle::new(client, replies.clone(), Protocol::Tcp);
        (handler.handle_request::<_, TokioTime>(&request, responder)).await;
    }
}
