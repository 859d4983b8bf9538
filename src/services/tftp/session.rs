//! The requests from one client port, served in turn, each from a socket of its own.
//!
//! Most clients take a new port for each file. SLOF, the firmware of POWER machines, always uses
//! port 2001, so a new request from a port ends the transfer to it.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, getsockopt, recv, send, sockopt};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::task::{coop::consume_budget, spawn_blocking};
use tokio::time::sleep_until;

use super::packet::{self, ErrorCode, Request};
use super::source::Source;
use super::transfer::{Transfer, TransferStep};
use super::{Host, Refusal};
use crate::lifecycle::TransferOutcome;
use crate::services::boot_path::{self, BadPath};
use crate::services::segments;
use crate::services::throttle::Throttle;
use crate::stall;

/// The headers of IPv4, UDP and TFTP. A block must fit the MTU with them, since firmware often
/// cannot put fragments together.
const HEADER_BYTES: u64 = 20 + 8 + 4;

/// One client port, and the requests that wait for it.
pub struct Session {
    pub host: Arc<dyn Host>,
    pub local: Ipv4Addr,
    pub client: SocketAddrV4,
    pub requests: mpsc::Receiver<Arrival>,
}

/// A request, with the time of its arrival.
pub struct Arrival {
    pub request: Request,
    /// When the kernel took it in, which may be long before we read it.
    pub at: Instant,
}

/// Why a request is not served.
enum Failure {
    NotFound,
    Refused(ErrorCode, &'static str),
    Io(io::Error),
    /// Its file does not answer. It gets no ERROR packet, on which firmware would give up.
    Stalled,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::NotFound,
            _ => Self::Io(error),
        }
    }
}

/// Reports to the host when dropped, so that a request has one outcome however its task ends.
struct OutcomeGuard {
    host: Arc<dyn Host>,
    client: Ipv4Addr,
    name: String,
    outcome: TransferOutcome,
}

impl Drop for OutcomeGuard {
    fn drop(&mut self) {
        self.host.finished(self.client, &self.name, self.outcome);
    }
}

impl Session {
    pub async fn serve(&mut self, first: Request) {
        let mut next = Some(first);
        while let Some(request) = next.take() {
            let mut report = OutcomeGuard {
                host: self.host.clone(),
                client: *self.client.ip(),
                name: boot_path::shown(&request.name),
                outcome: TransferOutcome::Aborted,
            };
            report.outcome = match self.connect().await {
                Ok(socket) => (self.answer(&socket, &request, &mut next).await)
                    .unwrap_or_else(|failure| refuse(&socket, failure, &report)),
                Err(error) => {
                    log_failure(&report, &error);
                    TransferOutcome::Refused
                }
            };
        }
    }

    async fn connect(&self) -> io::Result<UdpSocket> {
        let socket = UdpSocket::bind((self.local, 0)).await?;
        socket.connect(self.client).await?;
        Ok(socket)
    }

    /// Serves one request. Leaves in `next` a request that came meanwhile and is still to be
    /// served.
    async fn answer(
        &mut self,
        socket: &UdpSocket,
        request: &Request,
        next: &mut Option<Request>,
    ) -> Result<TransferOutcome, Failure> {
        let (host, client, asked) = (self.host.clone(), *self.client.ip(), request.clone());
        let open = move || stall::or_nothing(|| open(&*host, client, &asked));
        let opened = spawn_blocking(move || open().unwrap_or(Err(Failure::Stalled))).await;
        // Nothing has been sent yet, so copies of the request are retransmissions.
        while let Ok(Arrival { request: newer, .. }) = self.requests.try_recv() {
            if newer != *request {
                *next = Some(newer);
                return Ok(TransferOutcome::Aborted);
            }
        }
        let source = opened.map_err(io::Error::from)??;
        let mtu = getsockopt(socket, sockopt::IpMtu).map_err(io::Error::from)?;
        let configured = self.host.max_blksize().map_or(u64::MAX, u64::from);
        let max_blksize = (mtu as u64).saturating_sub(HEADER_BYTES).min(configured);
        let transfer = Transfer::new(&request.options, source.size(), max_blksize, Instant::now());
        Ok(self.drive(socket, request, transfer, source, next).await?)
    }

    async fn drive(
        &mut self,
        socket: &UdpSocket,
        request: &Request,
        mut transfer: Transfer,
        mut source: Source,
        next: &mut Option<Request>,
    ) -> io::Result<TransferOutcome> {
        let mut timer = pin!(sleep_until(transfer.deadline().into()));
        let (mut step, mut completed) = (TransferStep::Send, false);
        loop {
            if let TransferStep::End(outcome) = step {
                if next.is_none() && transfer.asked_again() {
                    *next = Some(request.clone());
                }
                return Ok(outcome);
            }
            if step == TransferStep::Send {
                let wanted = transfer.wanted();
                if !source.reaches(wanted.end) {
                    let range = wanted.clone();
                    source = spawn_blocking(move || source.load(range).map(|()| source)).await??;
                }
                if !completed && transfer.is_agreed() && source.ends_by(wanted.end) {
                    completed = true;
                    (self.host).completing(*self.client.ip(), &boot_path::shown(&request.name));
                }
                let (mut packets, mut size) = (Vec::new(), 0);
                transfer.send(source.bytes(wanted), Instant::now(), |packet| {
                    packets.extend_from_slice(packet);
                    size = size.max(packet.len());
                });
                // A packet that the kernel has no room for is lost like any other.
                if segments::send(socket, None, &packets, size) == Err(Errno::ECONNREFUSED) {
                    return Ok(TransferOutcome::Aborted);
                }
            }
            timer.as_mut().reset(transfer.deadline().into());
            step = tokio::select! {
                biased;
                Some(Arrival { request: newer, at }) = self.requests.recv() => {
                    // The last ACK or ERROR was sent before the new request, and must count first.
                    match catch_up(socket, &mut transfer, None) {
                        step @ (TransferStep::Send | TransferStep::Wait) if newer == *request => {
                            transfer.request_repeated(at, Instant::now());
                            step
                        }
                        step => {
                            *next = Some(newer);
                            match step {
                                TransferStep::End(_) => step,
                                _ => TransferStep::End(transfer.abandoned()),
                            }
                        }
                    }
                }
                () = &mut timer => match catch_up(socket, &mut transfer, None) {
                    TransferStep::Wait => transfer.expired(Instant::now()),
                    step => step,
                },
                woken = next_packet(socket) => {
                    woken?;
                    // Without a window no other ACK can count yet. The next wake-up reads the rest.
                    let enough = transfer.is_lockstep().then_some(TransferStep::Send);
                    catch_up(socket, &mut transfer, enough)
                }
            };
        }
    }
}

/// Waits for a packet or an error. Unlike `recv`, it spares each block a read that finds nothing.
async fn next_packet(socket: &UdpSocket) -> io::Result<()> {
    consume_budget().await;
    socket.ready(Interest::READABLE | Interest::ERROR).await?;
    // `try_io` clears only a single interest.
    for interest in [Interest::READABLE, Interest::ERROR] {
        let _ = socket.try_io(interest, || Err::<(), _>(ErrorKind::WouldBlock.into()));
    }
    Ok(())
}

/// Takes in what has arrived, until the step `enough` is due.
fn catch_up(
    socket: &UdpSocket,
    transfer: &mut Transfer,
    enough: Option<TransferStep>,
) -> TransferStep {
    // More than a socket's queue holds.
    const MAX_PACKETS: usize = 1024;
    // An opcode and a number are all we read of a client's packet.
    let mut buffer = [0; 4];
    let mut due = TransferStep::Wait;
    for _ in 0..MAX_PACKETS {
        let step = match recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
            Ok(length) => transfer.received(&buffer[..length], Instant::now()),
            Err(Errno::EAGAIN) => break,
            Err(Errno::ECONNREFUSED) => {
                // The kernel reports this before the packets that came earlier, such as a last ACK.
                due = TransferStep::End(TransferOutcome::Aborted);
                continue;
            }
            // Such as a router that has no route for the moment.
            Err(_) => TransferStep::Wait,
        };
        match step {
            TransferStep::End(_) => return step,
            TransferStep::Send if due == TransferStep::Wait => due = step,
            TransferStep::Send | TransferStep::Wait => {}
        }
        if Some(due) == enough {
            break;
        }
    }
    due
}

/// Checks a request, and opens what it asks for. This blocks.
fn open(host: &dyn Host, client: Ipv4Addr, request: &Request) -> Result<Source, Failure> {
    let denied = |message| Failure::Refused(ErrorCode::AccessViolation, message);
    if request.write {
        return Err(denied("this server is read-only"));
    }
    let mode = request.mode.ok_or(Failure::Refused(
        ErrorCode::IllegalOperation,
        "the mode must be octet or netascii",
    ))?;
    let paths = boot_path::meanings(&request.name).map_err(|bad| match bad {
        BadPath::Impossible => Failure::NotFound,
        BadPath::Outside => denied("the path leads outside the served files"),
    })?;
    let open_at = |path: &String| match host.find(client, path) {
        Ok(content) => Ok(Source::open(content, mode)?),
        Err(Refusal::NotFound) => Err(Failure::NotFound),
        Err(Refusal::Failed(message)) => Err(Failure::Refused(ErrorCode::Other, message)),
    };
    let is_there = |opened: &Result<_, _>| !matches!(opened, Err(Failure::NotFound));
    (paths.iter().map(open_at).find(is_there)).unwrap_or(Err(Failure::NotFound))
}

fn refuse(socket: &UdpSocket, failure: Failure, report: &OutcomeGuard) -> TransferOutcome {
    let (code, message) = match failure {
        Failure::Stalled => return TransferOutcome::Refused,
        Failure::NotFound => (ErrorCode::NotFound, "file not found"),
        Failure::Refused(code, message) => (code, message),
        Failure::Io(error) => {
            log_failure(report, &error);
            (ErrorCode::Other, "the server cannot read this file")
        }
    };
    let packet = packet::error(code, message);
    let _ = send(socket.as_raw_fd(), &packet, MsgFlags::empty());
    match code {
        ErrorCode::NotFound => TransferOutcome::NotFound,
        _ => TransferOutcome::Refused,
    }
}

fn log_failure(OutcomeGuard { client, name, .. }: &OutcomeGuard, error: &io::Error) {
    static LOG: LazyLock<Throttle> = LazyLock::new(|| Throttle::new(20));
    if LOG.admits(name, Instant::now()) {
        tracing::warn!("TFTP cannot send {name} to {client}: {error}");
    }
}
