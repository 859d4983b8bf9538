//! The socket of one interface, and the loop that moves its packets.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::iter;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use nix::ifaddrs::getifaddrs;
use socket2::{Domain, Socket, Type};
use tracing::{debug, info, warn};

use super::ports::CLIENT_PORTS;
use super::request::sender;
use super::{Answer, BOOT_SERVER_PORT, Host, Pool, Responder, Silence};
use crate::inventory::Cluster;
use crate::lifecycle::WireEvent;
use crate::services::intake::{Intake, Received, Senders, Share};
use crate::services::segments::{self, Route};
use crate::services::throttle::Throttle;

/// How many replies may wait for the disk at once. Past this they are dropped, and clients ask
/// again.
const MAX_WAITING: usize = 16_384;
/// How many packets are answered before the replies go out, if so many are there already.
const BATCH: usize = 32;
const MAX_PACKET: usize = 4096;
const SHARE: Share = Share {
    sender,
    hardware_ports: &CLIENT_PORTS,
    ..Share::by_address("DHCP", 200, 2000)
};
const ADDRESSES_LIFE: Duration = Duration::from_secs(2);

/// The DHCP server of one interface.
pub struct Server {
    intake: Intake,
    device: String,
    port: u16,
    /// Limits on log lines. They are separate, so that unknown clients and junk cannot crowd out
    /// the warnings.
    warnings: Throttle,
    unknown_clients: Throttle,
    chatter: Throttle,
}

impl Server {
    /// This machine's addresses, each with the first interface that has it.
    pub fn devices() -> io::Result<HashMap<Ipv4Addr, String>> {
        let mut devices = HashMap::new();
        for (device, address) in interface_addresses()? {
            devices.entry(address).or_insert(device);
        }
        Ok(devices)
    }

    /// The interface that has this address.
    pub fn device_of(head: Ipv4Addr) -> io::Result<String> {
        Self::devices()?.remove(&head).ok_or_else(|| {
            let message = format!(
                "no interface has the address {head}; \
                 add it to the one on that network, or correct the network's `head`"
            );
            io::Error::new(ErrorKind::AddrNotAvailable, message)
        })
    }

    /// Listens on the whole interface that has `head`, since a socket bound to an address hears no
    /// broadcasts. Call it inside a runtime.
    ///
    /// Bind once per [`Server::device_of`]; a second time the port is taken. The server answers
    /// for every network whose `head` is on its interface, including those of later inventories.
    pub fn bind(head: Ipv4Addr, port: u16) -> io::Result<Self> {
        let device = Self::device_of(head)?;
        let intake = listen(&device, port).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::AddrInUse => "; stop the other DHCP server, which `ss -ulpn` shows",
                ErrorKind::PermissionDenied => "; run as root or with CAP_NET_BIND_SERVICE",
                _ => "",
            };
            let message = format!("cannot serve DHCP on port {port} of {device}: {error}{advice}");
            io::Error::new(error.kind(), message)
        })?;
        Ok(Self {
            intake,
            device,
            port,
            warnings: Throttle::new(60),
            unknown_clients: Throttle::new(300),
            chatter: Throttle::new(300),
        })
    }

    /// Serves until dropped.
    pub async fn run(self, host: Arc<dyn Host>, pool: Arc<Pool>, senders: Arc<dyn Senders>) {
        let (host, pool) = (&*host, &*pool);
        let mut buffer = vec![0; MAX_PACKET];
        let (mut waiting, mut ready) = (FuturesUnordered::new(), Vec::new());
        let mut addresses = DeviceAddresses::default();
        loop {
            let mut next = tokio::select! {
                received = self.intake.receive(&*senders, &mut buffer) => Some(received),
                Some(saved) = waiting.next() => {
                    let more = iter::from_fn(|| waiting.next().now_or_never()?);
                    ready.extend(iter::once(saved).chain(more).take(BATCH).flatten());
                    None
                }
            };
            let cluster = host.cluster();
            if let Err(error) = addresses.refresh(&self.device, &cluster) {
                self.warn(format_args!("cannot list addresses: {error}"));
            }
            let responder = Responder {
                host,
                cluster: &cluster,
                pool,
                addresses: &addresses.addresses,
            };
            let mut room = BATCH;
            while let Some(received) = next.take() {
                match self.answer(responder, received, &buffer) {
                    None => {}
                    Some(answer) if !answer.needs_saving => ready.push(answer),
                    Some(answer) if waiting.len() < MAX_WAITING => {
                        waiting.push(self.once_saved(host, answer));
                    }
                    Some(_) => self.warn("dropped a reply: too many are waiting for the disk"),
                }
                room -= 1;
                if room > 0 {
                    next = self.intake.receive(&*senders, &mut buffer).now_or_never();
                }
            }
            self.send_all(host, &cluster, &mut ready);
        }
    }

    fn answer(
        &self,
        responder: Responder,
        received: io::Result<Received>,
        buffer: &[u8],
    ) -> Option<Answer> {
        let warn = |error| self.warn(format_args!("cannot receive: {error}"));
        let Received { length, source, .. } = received.map_err(warn).ok()?;
        let packet = &buffer[..length];
        let answer = match self.port {
            BOOT_SERVER_PORT => responder.answer_as_boot_server(packet, source),
            _ => responder.answer(packet, source.port(), Timestamp::now()),
        };
        let answer = answer.map_err(|silence| self.explain(&silence)).ok()?;
        if !answer.left_out.is_empty() {
            let codes = &answer.left_out;
            self.warn(format_args!("options {codes:?} did not fit in a reply"));
        }
        Some(answer)
    }

    async fn once_saved(&self, host: &dyn Host, answer: Answer) -> Option<Answer> {
        let is_saved = host.saved().await;
        if !is_saved {
            self.warn("dropped a reply: the state folder cannot be written");
        }
        is_saved.then_some(answer)
    }

    /// Sends from each network's own `head`, and never waits: with a full queue the client asks
    /// again. Each goes by itself, since a client or a relay in a container on the head reads its
    /// link raw, and would see a batch uncut.
    fn send_all(&self, host: &dyn Host, cluster: &Cluster, answers: &mut Vec<Answer>) {
        for answer in answers.drain(..) {
            let (from, to, packet) = (answer.from, answer.to, &answer.packet);
            let route = Some(Route { from, to });
            if let Err(error) = segments::send(&self.intake.socket, route, packet, packet.len()) {
                self.warn(format_args!("cannot send to {to}: {error}"));
            } else if let Some(node) = answer.addressed.and_then(|it| cluster.node_at(it)) {
                host.saw(node, WireEvent::Addressed);
            }
        }
    }

    fn explain(&self, silence: &Silence) {
        let admitted = |throttle: &Throttle| throttle.admits(silence, Instant::now());
        match silence {
            Silence::UnknownRelay(_)
            | Silence::WrongNetwork { .. }
            | Silence::PoolFull(_)
            | Silence::Declined { .. }
            | Silence::TooLarge(_)
            | Silence::WrongPort
            | Silence::NoNetwork => self.warn(silence),
            Silence::UnknownClient(_)
            | Silence::NoHardwareAddress
            | Silence::ManagersPort { .. } => {
                if admitted(&self.unknown_clients) {
                    info!("DHCP on {}: {silence}", self.device);
                }
            }
            Silence::Malformed
            | Silence::LeftToSite
            | Silence::BeingBound(_)
            | Silence::BootsElsewhere(_)
            | Silence::OtherServer { .. }
            | Silence::NotOurLease(_)
            | Silence::Released(_) => {
                if admitted(&self.chatter) {
                    debug!("DHCP on {}: {silence}", self.device);
                }
            }
        }
    }

    fn warn(&self, message: impl Display) {
        let message = message.to_string();
        if self.warnings.admits(&message, Instant::now()) {
            warn!("DHCP on {}: {message}", self.device);
        }
    }
}

/// An interface's addresses, read again for each new inventory, which may bring another `head`,
/// and now and then, since one may appear late.
#[derive(Default)]
struct DeviceAddresses {
    addresses: Vec<Ipv4Addr>,
    read_for: Weak<Cluster>,
    read_at: Option<Instant>,
}

impl DeviceAddresses {
    fn refresh(&mut self, device: &str, cluster: &Arc<Cluster>) -> io::Result<()> {
        let is_old = self.read_at.is_none_or(|at| at.elapsed() > ADDRESSES_LIFE);
        if is_old || self.read_for.as_ptr() != Arc::as_ptr(cluster) {
            // Those seen before stay: the interface may be without them just for this moment.
            for (owner, address) in interface_addresses()? {
                self.addresses.retain(|&known| known != address);
                self.addresses.extend((owner == device).then_some(address));
            }
            self.read_for = Arc::downgrade(cluster);
            self.read_at = Some(Instant::now());
        }
        Ok(())
    }
}

fn interface_addresses() -> io::Result<impl Iterator<Item = (String, Ipv4Addr)>> {
    Ok(getifaddrs()?.filter_map(|entry| {
        // `eth0:1` is only a label on an address of `eth0`.
        let device = entry.interface_name.split(':').next()?;
        Some((device.to_owned(), entry.address?.as_sockaddr_in()?.ip()))
    }))
}

/// Binds the port on one interface. It does without `SO_REUSEADDR`, which would let us start beside
/// another DHCP server.
fn listen(device: &str, port: u16) -> io::Result<Intake> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.bind_device(Some(device.as_bytes()))?;
    socket.set_broadcast(true)?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port).into())?;
    Intake::new(socket.into(), &SHARE)
}
