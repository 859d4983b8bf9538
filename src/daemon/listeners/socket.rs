//! One socket of one service.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::services::http::mirror::Repos;
use crate::services::intake::Senders;
use crate::services::{dhcp, dns, http, ldap, ntp, syslog, tftp};

/// The runtime for packets. It has threads of its own, so that nothing else that the daemon does
/// delays them.
static PACKETS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.thread_name("packets").enable_all().build();
    runtime.expect("threads can be started")
});

/// What the services answer from.
pub struct Hosts {
    pub dhcp: Arc<dyn dhcp::Host>,
    pub pool: Arc<dhcp::Pool>,
    pub tftp: Arc<dyn tftp::Host>,
    pub dns: Arc<dyn dns::Host>,
    pub http: Arc<dyn http::Host>,
    pub repos: Arc<dyn Repos>,
    pub swarms: Arc<dyn http::swarm::Tracker>,
    pub ntp: Arc<dyn ntp::Host>,
    pub syslog: Arc<dyn syslog::Host>,
    pub ldap: Arc<dyn ldap::Host>,
    pub senders: Arc<dyn Senders>,
}

/// A service, with where it listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Socket {
    /// DHCP on a whole interface: its name, its index, which changes if it is made anew, and the
    /// port.
    Dhcp(String, u32, u16),
    Tftp(SocketAddrV4),
    Dns(SocketAddrV4),
    Http(SocketAddrV4),
    Https(SocketAddrV4),
    Ntp(SocketAddrV4),
    Syslog(SocketAddrV4),
    Ldap(SocketAddrV4),
    Ldaps(SocketAddrV4),
}

impl Socket {
    /// The runtime that serves it. LDAP searches, and waits for its upstream, so it stays with the
    /// rest of the daemon.
    pub fn runtime(&self) -> Handle {
        match self {
            Self::Ldap(_) | Self::Ldaps(_) => Handle::current(),
            Self::Http(_) | Self::Https(_) => http::Server::runtime(),
            _ => PACKETS.handle().clone(),
        }
    }

    /// Binds it, and returns what then serves it.
    pub fn bind(&self, hosts: &Hosts, head: Ipv4Addr) -> Result<BoxFuture<'static, ()>> {
        let runtime = self.runtime();
        let _inside = runtime.enter();
        let senders = hosts.senders.clone();
        Ok(match *self {
            Self::Dhcp(_, _, port) => dhcp::Server::bind(head, port)?
                .run(hosts.dhcp.clone(), hosts.pool.clone(), senders)
                .boxed(),
            Self::Tftp(at) => bound("tftp", at, tftp::Server::bind)?
                .run(hosts.tftp.clone(), senders)
                .boxed(),
            Self::Dns(at) => bound("dns", at, dns::Server::bind)?
                .run(hosts.dns.clone(), senders)
                .boxed(),
            Self::Ldap(at) => bound("ldap", at, ldap::Server::bind)?
                .run(hosts.ldap.clone())
                .boxed(),
            Self::Ldaps(at) => bound("ldap", at, ldap::Server::bind_tls)?
                .run(hosts.ldap.clone())
                .boxed(),
            Self::Ntp(at) => bound("ntp", at, ntp::Server::bind)?
                .run(hosts.ntp.clone(), senders)
                .boxed(),
            Self::Syslog(at) => bound("syslog", at, syslog::Server::bind)?
                .run(hosts.syslog.clone(), senders)
                .boxed(),
            Self::Http(at) => bound("http", at, http::Server::bind)?
                .run(
                    hosts.http.clone(),
                    hosts.repos.clone(),
                    hosts.swarms.clone(),
                )
                .boxed(),
            Self::Https(at) => bound("https", at, http::Server::bind_tls)?
                .run(
                    hosts.http.clone(),
                    hosts.repos.clone(),
                    hosts.swarms.clone(),
                )
                .boxed(),
        })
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
            Self::Https(address) => write!(f, "HTTPS on {address}"),
            Self::Ldap(address) => write!(f, "LDAP on {address}"),
            Self::Ldaps(address) => write!(f, "LDAPS on {address}"),
        }
    }
}
