//! The accept loop, with the limits that axum's own lacks.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use tower::ServiceExt;

use super::Host;
use super::mirror::Repos;
use super::routes::{BlockingSlots, router};
use super::sendfile::{Sendfile, Socket};

const CONNECTIONS: usize = 16_384;
/// The number past which a client's oldest connection is closed. Refusing the newest would let a
/// user on a node silence its reports.
const CONNECTIONS_PER_CLIENT: usize = 512;
/// How many of one client's requests are worked on at once. Downloads do not count.
const SLOTS_PER_CLIENT: usize = 4;
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const HEADER_LIMIT: usize = 256 << 10;

/// The threads for connections. They are their own, so that neither a full link nor a wait for the
/// disk delays DHCP, DNS or TFTP.
static WORKERS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.thread_name("http").enable_all().build();
    runtime.expect("threads can be started")
});

/// The HTTP server of one address.
pub struct Server(TcpListener);

struct Client {
    /// Its connections, the oldest first.
    open: VecDeque<AbortHandle>,
    slots: BlockingSlots,
}

impl Server {
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        // A blade that loses power mid-download never closes its connection.
        socket.set_keepalive(true)?;
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;
        socket.set_nodelay(true)?;
        socket.bind(address.into())?;
        Ok(Self(socket.listen(4096)?))
    }

    pub async fn run(self, host: Arc<dyn Host>, repos: Arc<dyn Repos>) {
        let router = router(host, repos);
        let mut connections = JoinSet::new();
        let mut by_client: HashMap<Ipv4Addr, Client> = HashMap::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.0.accept() => accepted,
                Some(_) = connections.join_next() => continue,
            };
            let Ok((stream, SocketAddr::V4(client))) = accepted else {
                // Out of descriptors, most likely: let some connections end.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            if by_client.len() > 2 * CONNECTIONS {
                by_client.retain(|_, client| client.open.iter().any(|task| !task.is_finished()));
            }
            if connections.len() >= CONNECTIONS {
                close_one_of_the_greediest(&mut by_client);
            }
            let Client { open, slots } = by_client.entry(*client.ip()).or_insert_with(|| Client {
                open: VecDeque::new(),
                slots: BlockingSlots(Arc::new(Semaphore::new(SLOTS_PER_CLIENT))),
            });
            open.retain(|task| !task.is_finished());
            if open.len() >= CONNECTIONS_PER_CLIENT
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            if let Ok(stream) = stream.into_std() {
                let conversation = converse(stream, client, slots.clone(), router.clone());
                open.push_back(connections.spawn_on(conversation, WORKERS.handle()));
            }
        }
    }
}

/// Closes the oldest connection of the client that has the most. Waiting for a free place would let
/// the users of a few nodes stop HTTP for all the others.
fn close_one_of_the_greediest(by_client: &mut HashMap<Ipv4Addr, Client>) {
    while let Some(oldest) = (by_client
        .values_mut()
        .max_by_key(|client| client.open.len()))
    .and_then(|client| client.open.pop_front())
    {
        if !oldest.is_finished() {
            return oldest.abort();
        }
    }
}

async fn converse(
    stream: std::net::TcpStream,
    client: SocketAddrV4,
    slots: BlockingSlots,
    router: Router,
) {
    let Ok(stream) = TcpStream::from_std(stream) else {
        return;
    };
    let files = Sendfile::default();
    let socket = Socket {
        stream,
        files: files.clone(),
    };
    let service = router.map_request(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(client);
        request.extensions_mut().insert(slots.clone());
        request.extensions_mut().insert(files.clone());
        request
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(HEADER_LIMIT)
        // BusyBox's wget closes its sending side after the request.
        .half_close(true)
        .writev(true)
        .serve_connection(TokioIo::new(socket), TowerToHyperService::new(service));
    if let Err(error) = connection.await {
        tracing::debug!("HTTP {client}: {error}");
    }
}
