//! The accept loop, with the limits that axum's own lacks.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use super::Host;
use super::connection::Connection;
use super::handler::BlockingSlots;
use super::mirror::Repos;
use super::routes::router;
use super::swarm::Tracker;

const CONNECTIONS: usize = 16_384;
/// The number past which a client's oldest connection is closed. Refusing the newest would let a
/// user on a node silence its reports.
const CONNECTIONS_PER_CLIENT: usize = 512;
/// How many of one client's requests are worked on at once. Downloads do not count.
const SLOTS_PER_CLIENT: usize = 4;
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

/// The threads for HTTP. They are its own, so that neither a full link nor a wait for the disk delays
/// DHCP, DNS or TFTP.
static WORKERS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.thread_name("http").enable_all().build();
    runtime.expect("threads can be started")
});

/// The HTTP or HTTPS server of one address.
pub struct Server {
    listener: TcpListener,
    is_tls: bool,
}

struct Client {
    /// Its connections, the oldest first.
    open: VecDeque<AbortHandle>,
    slots: BlockingSlots,
}

impl Server {
    /// Where to bind and run it. A connection then starts on the thread that accepted it.
    pub fn runtime() -> Handle {
        WORKERS.handle().clone()
    }

    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        // A blade that loses power mid-download never closes its connection.
        socket.set_keepalive(true)?;
        socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(WRITE_TIMEOUT))?;
        socket.set_nodelay(true)?;
        socket.bind(address.into())?;
        let (listener, is_tls) = (socket.listen(4096)?, false);
        Ok(Self { listener, is_tls })
    }

    pub fn bind_tls(address: SocketAddrV4) -> io::Result<Self> {
        let is_tls = true;
        Ok(Self {
            is_tls,
            ..Self::bind(address)?
        })
    }

    pub async fn run(self, host: Arc<dyn Host>, repos: Arc<dyn Repos>, tracker: Arc<dyn Tracker>) {
        let router = router(host.clone(), repos, tracker);
        let mut connections = JoinSet::new();
        let mut by_client: HashMap<Ipv4Addr, Client> = HashMap::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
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
                let connection = Connection {
                    client,
                    slots: slots.clone(),
                    router: router.clone(),
                };
                let conversation = match self.is_tls {
                    true => connection.over_tls(stream, host.tls()).boxed(),
                    false => connection.in_the_clear(stream).boxed(),
                };
                open.push_back(connections.spawn(conversation));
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
