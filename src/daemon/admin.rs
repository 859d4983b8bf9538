//! The daemon's end of the admin socket.

use std::fs::{self, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::commands::Router;
use crate::api::{Request, SocketPath};
use crate::store::Who;

const REQUEST_LIMIT: u64 = 256 << 20;

/// Binds the socket. The caller holds the state folder's lock, so a socket that is there is stale.
pub fn listen(state_dir: &Path) -> Result<UnixListener> {
    let folder = SocketPath::new(state_dir)?;
    let path = folder.get();
    let _ = fs::remove_file(&path);
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let socket = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    socket::bind(socket.as_raw_fd(), &UnixAddr::new(&path)?)?;
    // Its mode and group are set before it listens, so nobody connects under the umask's.
    fs::set_permissions(&path, Permissions::from_mode(0o660))?;
    let group = std::os::unix::fs::MetadataExt::gid(&fs::metadata(state_dir)?);
    std::os::unix::fs::chown(&path, None, Some(group))?;
    socket::listen(&socket, Backlog::MAXCONN)?;
    Ok(UnixListener::from_std(socket.into())?)
}

/// Answers each connection in a task of its own.
pub async fn serve(router: Arc<Router>, listener: UnixListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(converse(router.clone(), stream))),
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Answers one request. For a console that the daemon holds, it then relays that.
async fn converse(router: Arc<Router>, mut stream: UnixStream) -> Result<()> {
    let peer = stream.peer_cred()?;
    let mut line = String::new();
    let mut reader = BufReader::new((&mut stream).take(REQUEST_LIMIT));
    reader.read_line(&mut line).await?;
    let request = serde_json::from_str::<Request>(&line)
        .context("the daemon is another version than this command; restart it");
    let viewer = match &request {
        Ok(Request::Console(call)) => router.consoles.viewer(&call.node),
        _ => None,
    };
    let who = || Who::of(peer.uid(), peer.pid());
    let answer = match async { router.answer(request?, who).await }.await {
        Ok(answer) => answer,
        Err(error) => serde_json::to_vec(&Err::<(), _>(format!("{error:#}")))?,
    };
    stream.write_all(&answer).await?;
    match viewer {
        Some(viewer) => viewer.relay(stream).await,
        None => Ok(()),
    }
}
