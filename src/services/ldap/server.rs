//! LDAP's listeners, which admit clients and start TLS.

use std::io;
use std::net::{IpAddr, SocketAddrV4};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Host;
use super::session::{End, Session};
use super::workers::WORKERS;
use crate::services::throttle::Throttle;

const HANDSHAKE: Duration = Duration::from_secs(20);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Room for a whole cluster connecting at once. The kernel may grant less.
const BACKLOG: u32 = 4096;
const LOG_LINES_PER_MINUTE: usize = 20;

/// The LDAP or LDAPS server of one address.
pub struct Server {
    listener: TcpListener,
    ldaps: bool,
}

impl Server {
    /// Listens for LDAP, with StartTLS.
    pub fn bind(address: SocketAddrV4) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address.into())?;
        let (listener, ldaps) = (socket.listen(BACKLOG)?, false);
        Ok(Self { listener, ldaps })
    }

    /// Listens for LDAPS.
    pub fn bind_tls(address: SocketAddrV4) -> io::Result<Self> {
        let (listener, ldaps) = (Self::bind(address)?.listener, true);
        Ok(Self { listener, ldaps })
    }

    /// Serves until dropped.
    pub async fn run(self, host: Arc<dyn Host>) {
        let throttle = Arc::new(Throttle::new(LOG_LINES_PER_MINUTE));
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, client)) = self.listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            while connections.try_join_next().is_some() {}
            let (host, throttle, client) = (host.clone(), throttle.clone(), client.ip());
            let Ok(stream) = stream.into_std() else {
                continue;
            };
            let serve = async move {
                if let Err(reason) = admit(stream, client, &*host, self.ldaps).await
                    && throttle.admits(client, Instant::now())
                {
                    tracing::warn!("LDAP: closed a connection from {client}: {reason}");
                }
            };
            connections.spawn_on(serve, WORKERS.handle());
        }
    }
}

/// Serves a connection if its client is allowed one. Fails only for what an admin should hear of,
/// since clients hang up all the time.
async fn admit(
    stream: std::net::TcpStream,
    client: IpAddr,
    host: &dyn Host,
    ldaps: bool,
) -> Result<(), String> {
    let directory = host.directory();
    let directory = directory.filter(|directory| directory.admits(client));
    let directory = directory.ok_or("it is in no network that has a `head`")?;
    let place = directory.limits.connections.take(client);
    let _place = place.ok_or("there are too many connections")?;
    let acceptor = TlsAcceptor::from(directory.tls.clone());
    let share = directory.limits.shares.of(client);
    // Or an old inventory's cache would live as long as this connection.
    drop(directory);
    let stream = TcpStream::from_std(stream).map_err(|error| error.to_string())?;
    let _ = stream.set_nodelay(true);
    share
        .pace(converse(stream, client, host, acceptor, ldaps))
        .await
}

async fn converse(
    mut stream: TcpStream,
    client: IpAddr,
    host: &dyn Host,
    acceptor: TlsAcceptor,
    ldaps: bool,
) -> Result<(), String> {
    if !ldaps {
        let end = Session::new(&mut stream, host, client, false).run().await;
        if end.ok() != Some(End::StartTls) {
            return Ok(());
        }
    }
    let handshake = async { timeout(HANDSHAKE, acceptor.accept(stream)).await? };
    let mut stream = (handshake.await).map_err(|error| format!("TLS failed: {error}"))?;
    let _ = Session::new(&mut stream, host, client, true).run().await;
    let _ = timeout(HANDSHAKE, stream.shutdown()).await;
    Ok(())
}
