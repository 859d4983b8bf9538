//! The daemon's end of the admin socket.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, UnixAddr};
use serde::Serialize;
use std::os::fd::AsRawFd;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::UCred;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::block_in_place;

use super::Daemon;
use super::history::failure_in;
use crate::api::{HardwareRequest, Request, SocketPath};
use crate::store::Who;

const REQUEST_LIMIT: u64 = 256 << 20;

/// The caller holds the state folder's lock, so a socket that is there is stale.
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

impl Daemon {
    pub(super) async fn serve_admins(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().converse(stream))),
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    async fn converse(self: Arc<Self>, mut stream: UnixStream) -> Result<()> {
        let peer = stream.peer_cred()?;
        let mut line = String::new();
        let mut reader = BufReader::new((&mut stream).take(REQUEST_LIMIT));
        reader.read_line(&mut line).await?;
        let request = serde_json::from_str::<Request>(&line)
            .context("the daemon is another version than this command; restart it");
        let viewer = match &request {
            Ok(Request::Console { node }) => self.viewer(node),
            _ => None,
        };
        let answer = match async { self.answer_on_record(request?, peer).await }.await {
            Ok(answer) => answer,
            Err(error) => serde_json::to_vec(&Err::<(), _>(format!("{error:#}")))?,
        };
        stream.write_all(&answer).await?;
        match viewer {
            Some(viewer) => viewer.relay(stream).await,
            None => Ok(()),
        }
    }

    async fn answer_on_record(self: &Arc<Self>, request: Request, peer: UCred) -> Result<Vec<u8>> {
        let Some(deed) = request.deed() else {
            return self.answer(request).await;
        };
        let action = block_in_place(|| self.begin_action(Who::of(peer.uid(), peer.pid()), &deed));
        let answer = self.answer(request).await;
        block_in_place(|| self.end_action(action, failure_in(&answer)));
        answer
    }

    async fn answer(self: &Arc<Self>, request: Request) -> Result<Vec<u8>> {
        match request {
            Request::Status { nodes } => {
                let (ticket, look) = (self.fleet.ticket(), || self.status(nodes.as_deref()));
                let status = block_in_place(look)?;
                // It may show a change that was on its way to the disk, and has since been undone.
                match self.fleet.saved(ticket).await {
                    Ok(()) => success(status),
                    Err(_) => success(block_in_place(look)?),
                }
            }
            Request::Why { node } => {
                self.look_again(&node).await?;
                let _ = self.store.flush().await;
                let mut diagnosis = block_in_place(|| self.why(&node))?;
                self.quote_events(&mut diagnosis).await;
                success(diagnosis)
            }
            Request::Log { nodes, since } => {
                // What is stored is worth showing even if the newest entries cannot be.
                let _ = self.store.flush().await;
                success(block_in_place(|| self.log(&nodes, since))?)
            }
            Request::InstallerLog { nodes, since } => {
                success(block_in_place(|| self.installer_log(&nodes, since))?)
            }
            Request::ConsoleLog { nodes, since } => {
                success(block_in_place(|| self.console_log(&nodes, since))?)
            }
            Request::Hardware(request) => self.answer_on_hardware(request).await,
            Request::Rollout(request) => success(self.rollout(request).await?),
            Request::Adopt(request) => self.adopt(request).await,
            Request::Once(request) => self.boot_once(request).await,
            Request::Web { new_token } => success(self.web_link(new_token).await?),
            Request::Discover(request) => success(self.discover(request).await?),
            Request::Examine {
                check,
                sources,
                limit,
            } => success(self.examine(check, sources, limit).await),
            Request::Plan { from, nodes } => success(self.plan(from, nodes).await?),
            Request::Apply { from, force } => success(self.apply(from, force).await?),
            Request::Propose {
                nodes,
                no_power,
                force,
            } => success(block_in_place(|| self.propose(&nodes, no_power, force))?),
            Request::Install { proposals, force } => success(self.install(proposals, force).await?),
            Request::Move { nodes, repos } => success(self.move_nodes(&nodes, repos).await?),
            Request::Cancel { nodes, force } => success(self.cancel(&nodes, force).await?),
            Request::Drain { nodes, reason } => {
                success(self.set_drained(&nodes, true, Some(reason)).await?)
            }
            Request::Resume { nodes, reason } => {
                success(self.set_drained(&nodes, false, reason).await?)
            }
            Request::Start { names } => success(self.await_starts(names).await),
            Request::Power {
                nodes,
                action,
                force,
            } => success(self.power(&nodes, action, force).await?),
            Request::BatchApply { force } => success(self.apply_queues(force).await?),
            Request::Console { node } => success(self.console(&node)?),
        }
    }

    async fn answer_on_hardware(self: &Arc<Self>, request: HardwareRequest) -> Result<Vec<u8>> {
        use HardwareRequest::*;
        match request {
            Replace(request) => success(self.replace(request).await?),
            CancelReplace { node } => success(self.cancel_replacement(&node).await?),
            PlanSetup { nodes, from } => success(self.plan_setup(&nodes, from)?),
            SetUp { manager, from } => success(self.set_up(manager, from).await?),
            Compare { nodes } => success(self.compare(nodes.as_deref()).await?),
        }
    }
}

pub(super) fn success(answer: impl Serialize) -> Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Ok::<_, ()>(answer))?)
}
