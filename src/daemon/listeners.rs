//! The sockets that an inventory asks for. One that stays the same across an apply is never
//! closed, so no request is dropped.

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use nix::net::if_::if_nametoindex;
use tokio::task::JoinHandle;

use super::Daemon;
use crate::inventory::Cluster;
use crate::services::{dhcp, dns, http, ldap, ntp, syslog, tftp};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Socket {
    /// On a whole interface, whose index changes if it is made anew.
    Dhcp(String, u32, u16),
    Tftp(SocketAddrV4),
    Dns(SocketAddrV4),
    Http(SocketAddrV4),
    Ntp(SocketAddrV4),
    Syslog(SocketAddrV4),
    Ldap(SocketAddrV4),
    Ldaps(SocketAddrV4),
}

#[derive(Default)]
pub struct Listeners {
    tasks: HashMap<Socket, JoinHandle<()>>,
    /// The `head` addresses in service. One that no interface has is waited for, whereas a new one
    /// is more likely a mistake, and is refused.
    heads: HashSet<Ipv4Addr>,
    absent: HashSet<Ipv4Addr>,
}

/// Sockets that are bound but not yet served.
pub struct Prepared {
    wanted: Wanted,
    new: Vec<(Socket, BoxFuture<'static, ()>)>,
}

/// What an inventory asks for, with the interfaces as they are now.
#[derive(Default)]
struct Wanted {
    /// Each with its `head`, in the inventory's order.
    sockets: Vec<(Socket, Ipv4Addr)>,
    heads: HashSet<Ipv4Addr>,
    absent: HashSet<Ipv4Addr>,
}

impl Listeners {
    /// For an inventory that has been in service before.
    pub fn expect(&mut self, cluster: &Cluster) {
        self.heads.extend(cluster.heads());
    }

    /// Binds what `cluster` adds. On failure nothing has changed.
    pub fn prepare(&self, daemon: &Arc<Daemon>, cluster: &Cluster) -> Result<Prepared> {
        self.bind(daemon, self.wanted(cluster)?)
    }

    pub fn switch(&mut self, Prepared { wanted, new }: Prepared) {
        self.close_all_but(&wanted);
        for (socket, serving) in new {
            tracing::info!("serving {socket}");
            self.tasks.insert(socket, tokio::spawn(serving));
        }
        for &head in wanted.absent.difference(&self.absent) {
            tracing::warn!("{}", absence(head));
        }
        (self.heads, self.absent) = (wanted.heads, wanted.absent);
    }

    /// Serves an address that has appeared or moved, and an interface that was made anew.
    pub async fn follow_interfaces(
        &mut self,
        daemon: &Arc<Daemon>,
        cluster: &Cluster,
    ) -> Result<()> {
        let Ok(wanted) = self.wanted(cluster) else {
            return Ok(());
        };
        // The socket of a renamed interface is in its successor's way.
        join_all(self.close_all_but(&wanted)).await;
        match self.bind(daemon, wanted) {
            Ok(prepared) => self.switch(prepared),
            Err(error) if is_port_taken(&error) => return Err(error),
            // It has changed again meanwhile.
            Err(error) => tracing::warn!("{error:#}"),
        }
        Ok(())
    }

    /// A service that has ended by itself, if any has.
    pub fn dead(&self) -> Option<String> {
        let mut dead = self.tasks.iter().filter(|(_, task)| task.is_finished());
        dead.next().map(|(socket, _)| socket.to_string())
    }

    fn wanted(&self, cluster: &Cluster) -> Result<Wanted> {
        let services = &cluster.site.services;
        let has_users = |_: &Socket| cluster.site.directory.is_some();
        let (devices, mut wanted) = (dhcp::Server::devices()?, Wanted::default());
        for head in cluster.heads() {
            wanted.heads.insert(head);
            let device = match devices.get(&head) {
                None if !self.heads.contains(&head) => Some(dhcp::Server::device_of(head)?),
                device => device.cloned(),
            };
            let device = device.and_then(|name| Some((if_nametoindex(&*name).ok()?, name)));
            wanted.absent.extend(device.is_none().then_some(head));
            let dhcp = |port| (device.clone()).map(|(index, name)| Socket::Dhcp(name, index, port));
            let at = |port| SocketAddrV4::new(head, port);
            let sockets = [
                dhcp(dhcp::BOOT_SERVER_PORT).filter(|_| services.dhcp_proxy),
                services.dhcp_port.and_then(dhcp),
                services.tftp_port.map(at).map(Socket::Tftp),
                services.dns_port.map(at).map(Socket::Dns),
                services.http_port.map(at).map(Socket::Http),
                services.ntp_port.map(at).map(Socket::Ntp),
                services.syslog_port.map(at).map(Socket::Syslog),
                (services.ldap_port.map(at).map(Socket::Ldap)).filter(has_users),
                (services.ldaps_port.map(at).map(Socket::Ldaps)).filter(has_users),
            ];
            // A socket outlives its address, and works again once that is back.
            let possible = |socket: &Socket| device.is_some() || self.tasks.contains_key(socket);
            let sockets = sockets.into_iter().flatten().filter(possible);
            wanted.sockets.extend(sockets.map(|socket| (socket, head)));
        }
        Ok(wanted)
    }

    fn bind(&self, daemon: &Arc<Daemon>, wanted: Wanted) -> Result<Prepared> {
        let (mut seen, mut new) = (HashSet::new(), Vec::new());
        for (socket, head) in &wanted.sockets {
            if !seen.insert(socket) || self.tasks.contains_key(socket) {
                continue;
            }
            let (host, pool) = (daemon.clone(), daemon.pool.clone());
            let serving = match *socket {
                Socket::Dhcp(_, _, port) => {
                    dhcp::Server::bind(*head, port)?.run(host, pool).boxed()
                }
                Socket::Tftp(at) => bound("tftp", at, tftp::Server::bind)?.run(host).boxed(),
                Socket::Dns(at) => bound("dns", at, dns::Server::bind)?.run(host).boxed(),
                Socket::Ldap(at) => bound("ldap", at, ldap::Server::bind)?.run(host).boxed(),
                Socket::Ldaps(at) => bound("ldap", at, ldap::Server::bind_tls)?.run(host).boxed(),
                Socket::Ntp(at) => bound("ntp", at, ntp::Server::bind)?.run(host).boxed(),
                Socket::Syslog(at) => bound("syslog", at, syslog::Server::bind)?.run(host).boxed(),
                Socket::Http(at) => bound("http", at, http::Server::bind)?.run(host).boxed(),
            };
            new.push((socket.clone(), serving));
        }
        Ok(Prepared { wanted, new })
    }

    /// A socket is closed once its task has ended.
    fn close_all_but(&mut self, wanted: &Wanted) -> Vec<JoinHandle<()>> {
        let kept: HashSet<_> = wanted.sockets.iter().map(|(socket, _)| socket).collect();
        let closing = self.tasks.extract_if(|socket, _| !kept.contains(socket));
        let closing = closing.map(|(_, task)| task);
        closing.inspect(JoinHandle::abort).collect()
    }
}

/// For `status`, which must not wait for an apply to give up the listeners.
pub fn warnings(cluster: &Cluster) -> Vec<String> {
    let Ok(devices) = dhcp::Server::devices() else {
        return Vec::new();
    };
    let absent = cluster.heads().filter(|head| !devices.contains_key(head));
    absent.map(absence).collect()
}

fn absence(head: Ipv4Addr) -> String {
    format!(
        "no interface has the address {head}, so its network is not served; \
         add it, or correct the network's `head` and run `provision apply --force`"
    )
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == std::io::ErrorKind::AddrInUse)
}

fn bound<T>(
    service: &str,
    address: SocketAddrV4,
    bind: fn(SocketAddrV4) -> std::io::Result<T>,
) -> Result<T> {
    bind(address).with_context(|| {
        format!(
            "cannot listen on {} port {} (stop what holds it, or move `services.{service}`; \
             ports below 1024 need root or CAP_NET_BIND_SERVICE)",
            address.ip(),
            address.port()
        )
    })
}

impl std::fmt::Display for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dhcp(device, _, port) => write!(f, "DHCP on {device} port {port}"),
            Self::Tftp(address) => write!(f, "TFTP on {address}"),
            Self::Dns(address) => write!(f, "DNS on {address}"),
            Self::Ntp(address) => write!(f, "SNTP on {address}"),
            Self::Syslog(address) => write!(f, "syslog on {address}"),
            Self::Http(address) => write!(f, "HTTP on {address}"),
            Self::Ldap(address) => write!(f, "LDAP on {address}"),
            Self::Ldaps(address) => write!(f, "LDAPS on {address}"),
        }
    }
}
