//! A service's UDP socket, which gives each sender a share of packets in each second.
//!
//! A sender that is past its share is not heard for the rest of that second, and is then thinned out
//! for as long as it goes on. The kernel drops those packets, so that they take no room in the
//! socket's queue from those of others.

mod filter;
mod sender;
mod share;
mod tally;

use std::io::{self, IoSliceMut};
use std::net::{SocketAddrV4, UdpSocket as StdSocket};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::socket::{ControlMessageOwned, MsgFlags, SockaddrIn, recvmsg};
use nix::sys::socket::{getsockopt, setsockopt, sockopt};
use nix::sys::time::TimeSpec;
use nix::{getsockopt_impl, sockopt_impl};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::timeout_at;

pub use sender::Sender;
pub use share::{Drops, Share};
use tally::{Queue, Tally, Verdict};

const SECOND: Duration = Duration::from_secs(1);
/// The size of receive queue that we ask for, since racks that are powered on together ask
/// together. The kernel may grant less.
const QUEUE_BYTES: usize = 4 << 20;
/// The use at which a queue counts as long: some hundreds of small packets, as the kernel counts
/// them.
const BACKLOG_BYTES: u32 = 512 << 10;

sockopt_impl!(
    /// The use of a socket's queues.
    MemInfo,
    GetOnly,
    libc::SOL_SOCKET,
    libc::SO_MEMINFO,
    [u32; 9]
);

/// What an intake asks of the daemon, and reports to it.
pub trait Senders: Send + Sync + 'static {
    /// Whether it is in the inventory. Reads memory only.
    fn knows(&self, sender: Sender) -> bool;

    fn dropped(&self, drops: Drops);
}

/// The length and source of a packet that was let in.
pub struct Received {
    pub length: usize,
    pub source: SocketAddrV4,
    /// When it joined the queue, after [`Intake::note_arrivals`].
    pub arrived: Option<Instant>,
}

/// A UDP socket that holds each sender to its share.
pub struct Intake {
    pub socket: UdpSocket,
    share: &'static Share,
    second: Mutex<Second>,
}

struct Second {
    ends: Instant,
    tally: Tally,
    /// The kernel's count of drops when this second began.
    kernel_drops: u32,
}

impl Intake {
    /// Takes over a bound socket. Call it inside a runtime.
    pub fn new(socket: StdSocket, share: &'static Share) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        // Only a privileged process may exceed `net.core.rmem_max`.
        setsockopt(&socket, sockopt::RcvBufForce, &QUEUE_BYTES)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &QUEUE_BYTES))?;
        Ok(Self {
            socket: UdpSocket::from_std(socket)?,
            share,
            second: Mutex::new(Second {
                ends: Instant::now() + SECOND,
                tally: Tally::new(share),
                kernel_drops: 0,
            }),
        })
    }

    pub fn note_arrivals(&self) -> io::Result<()> {
        Ok(setsockopt(
            &self.socket,
            sockopt::ReceiveTimestampns,
            &true,
        )?)
    }

    /// The next packet that is within its sender's share. None is lost if this is cancelled.
    pub async fn receive(&self, senders: &dyn Senders, buffer: &mut [u8]) -> io::Result<Received> {
        loop {
            let lift_at = {
                let second = self.second.lock();
                second.tally.is_dropping().then_some(second.ends)
            };
            let next = (self.socket).async_io(Interest::READABLE, || self.read(buffer));
            let received = match lift_at {
                Some(end) => timeout_at(end.into(), next).await.ok(),
                None => Some(next.await),
            };
            let received = received.transpose()?;
            let mut second = self.second.lock();
            let now = Instant::now();
            if now >= second.ends {
                self.begin_another(&mut second, senders, now);
            }
            let Some(received) = received else {
                continue;
            };
            let sender = (self.share.sender)(received.source, &buffer[..received.length]);
            match (second.tally).count(sender, || senders.knows(sender), || self.queue()) {
                Verdict::Answer => return Ok(received),
                Verdict::Drop => {}
                Verdict::Mute => self.hold_back(&second.tally),
            }
        }
    }

    fn read(&self, buffer: &mut [u8]) -> io::Result<Received> {
        let (mut parts, mut control) = ([IoSliceMut::new(buffer)], Control([0; 32]));
        let (socket, control) = (self.socket.as_raw_fd(), Some(&mut control.0[..]));
        let message = recvmsg::<SockaddrIn>(socket, &mut parts, control, MsgFlags::empty())?;
        let stamp = (message.cmsgs().into_iter().flatten()).find_map(|control| match control {
            ControlMessageOwned::ScmTimestampns(stamp) => Some(stamp),
            _ => None,
        });
        Ok(Received {
            length: message.bytes,
            source: message.address.ok_or(io::ErrorKind::InvalidData)?.into(),
            arrived: stamp.and_then(instant_of),
        })
    }

    fn begin_another(&self, second: &mut Second, senders: &dyn Senders, now: Instant) {
        let was_dropping = second.tally.is_dropping();
        let mut drops = second.tally.next_second();
        if was_dropping {
            self.hold_back(&second.tally);
        }
        let kernel_drops = self.figures()[libc::SK_MEMINFO_DROPS as usize];
        drops.packets += u64::from(kernel_drops.wrapping_sub(second.kernel_drops));
        (second.ends, second.kernel_drops) = (now + SECOND, kernel_drops);
        if drops.packets > 0 {
            senders.dropped(drops);
        }
    }

    fn hold_back(&self, tally: &Tally) {
        let (socket, senders) = (SockRef::from(&self.socket), tally.held_back());
        let program = filter::thinning(&senders, self.share.hardware_ports);
        // Without a filter the tally drops them, whereas an old one would never end.
        if senders.is_empty() || socket.attach_filter(&program).is_err() {
            let _ = socket.detach_filter();
        }
    }

    fn queue(&self) -> Queue {
        let figures = self.figures();
        let room = figures[libc::SK_MEMINFO_RCVBUF as usize];
        match figures[libc::SK_MEMINFO_RMEM_ALLOC as usize] {
            used if used > room / 2 => Queue::HalfFull,
            used if used > BACKLOG_BYTES => Queue::Long,
            _ => Queue::Short,
        }
    }

    fn figures(&self) -> [u32; 9] {
        getsockopt(&self.socket, MemInfo).unwrap_or_default()
    }
}

/// Room for a timestamp.
#[repr(align(8))]
struct Control([u8; 32]);

fn instant_of(stamp: TimeSpec) -> Option<Instant> {
    let (now, then) = (
        Instant::now(),
        SystemTime::UNIX_EPOCH + Duration::from(stamp),
    );
    now.checked_sub(then.elapsed().ok()?)
}
