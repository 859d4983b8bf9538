//! The sockets that an inventory asks for. One that stays the same across an apply is never
//! closed, so no request is dropped.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;

use super::Daemon;
use crate::inventory::Cluster;
use crate::services::{dhcp, dns, http, ldap, ntp, syslog, tftp};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Socket {
    /// On a whole interface.
    Dhcp(String, u16),
    Tftp(SocketAddrV4),
    Dns(SocketAddrV4),
    Http(SocketAddrV4),
    Ntp(SocketAddrV4),
    Syslog(SocketAddrV4),
    Ldap(SocketAddrV4),
    Ldaps(SocketAddrV4),
}

#[derive(Default)]
pub struct Listeners(HashMap<Socket, JoinHandle<()>>);

/// Sockets that are bound but not yet served.
pub struct Prepared {
    wanted: HashSet<Socket>,
    new: Vec<(Socket, BoxFuture<'static, ()>)>,
}

impl Listeners {
    /// Binds what `cluster` adds. On failure nothing has changed.
    pub fn prepare(&self, daemon: &Arc<Daemon>, cluster: &Cluster) -> Result<Prepared> {
        let services = &cluster.site.services;
        let has_users = |_: &Socket| cluster.site.directory.is_some();
        let (mut wanted, mut new) = (HashSet::new(), Vec::new());
        for head in cluster.heads() {
            let device = dhcp::Server::device_of(head)?;
            let at = |port| SocketAddrV4::new(head, port);
            let sockets = [
                (services.dhcp_proxy).then(|| Socket::Dhcp(device.clone(), dhcp::BOOT_SERVER_PORT)),
                services.dhcp_port.map(|port| Socket::Dhcp(device, port)),
                services.tftp_port.map(at).map(Socket::Tftp),
                services.dns_port.map(at).map(Socket::Dns),
                services.http_port.map(at).map(Socket::Http),
                services.ntp_port.map(at).map(Socket::Ntp),
                services.syslog_port.map(at).map(Socket::Syslog),
                (services.ldap_port.map(at).map(Socket::Ldap)).filter(has_users),
                (services.ldaps_port.map(at).map(Socket::Ldaps)).filter(has_users),
            ];
            for socket in sockets.into_iter().flatten() {
                if !wanted.insert(socket.clone()) || self.0.contains_key(&socket) {
                    continue;
                }
                let (host, pool) = (daemon.clone(), daemon.pool.clone());
                let serving = match socket {
                    Socket::Dhcp(_, port) => {
                        dhcp::Server::bind(head, port)?.run(host, pool).boxed()
                    }
                    Socket::Tftp(at) => bound("tftp", at, tftp::Server::bind)?.run(host).boxed(),
                    Socket::Dns(at) => bound("dns", at, dns::Server::bind)?.run(host).boxed(),
                    Socket::Ldap(at) => bound("ldap", at, ldap::Server::bind)?.run(host).boxed(),
                    Socket::Ldaps(at) => {
                        bound("ldap", at, ldap::Server::bind_tls)?.run(host).boxed()
                    }
                    Socket::Ntp(at) => bound("ntp", at, ntp::Server::bind)?.run(host).boxed(),
                    Socket::Syslog(at) => {
                        bound("syslog", at, syslog::Server::bind)?.run(host).boxed()
                    }
                    Socket::Http(at) => bound("http", at, http::Server::bind)?.run(host).boxed(),
                };
                new.push((socket, serving));
            }
        }
        Ok(Prepared { wanted, new })
    }

    pub fn switch(&mut self, prepared: Prepared) {
        for (_, task) in self
            .0
            .extract_if(|socket, _| !prepared.wanted.contains(socket))
        {
            task.abort();
        }
        for (socket, serving) in prepared.new {
            tracing::info!("serving {socket}");
            self.0.insert(socket, tokio::spawn(serving));
        }
    }

    /// A service that has ended by itself, if any has.
    pub fn dead(&self) -> Option<String> {
        let mut dead = self.0.iter().filter(|(_, task)| task.is_finished());
        dead.next().map(|(socket, _)| socket.to_string())
    }
}

fn bound<T>(
    service: &str,
    address: SocketAddrV4,
    bind: fn(SocketAddrV4) -> std::io::Result<T>,
) -> Result<T> {
    bind(address).with_context(|| {
        format!(
            "cannot listen on {} port {} (stop what holds it, or move `services.{service}`; \
             ports below 1024 need root)",
            address.ip(),
            address.port()
        )
    })
}

impl std::fmt::Display for Socket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dhcp(device, port) => write!(f, "DHCP on {device} port {port}"),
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
