//! Whether another program holds a port that we need.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{Domain, Socket, Type};

use super::context::DoctorContext;
use super::remarks::or_ok;
use super::sockets::{self, Bound, Port};
use crate::api::Remark;
use crate::services::dhcp::Server;

/// A process that holds a port, or only its user if we may not see more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    pid: Option<i32>,
    uid: u32,
    /// We may not try the port ourselves, so its socket may be for another interface.
    unsure: bool,
}

pub fn check(context: &DoctorContext) -> Vec<Remark> {
    let wanted = Port::all_of(&context.cluster.site);
    let mut bound = sockets::bound();
    bound.retain(|socket| wanted.iter().any(|port| port.number == socket.port));
    let owners = sockets::owners(&bound.iter().map(|socket| socket.inode).collect());
    let daemon = context.daemon();
    if daemon
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    {
        return vec![Remark::skipped(
            "only an admin can tell the daemon's ports from others'",
        )];
    }
    let daemon = daemon.ok();
    let is_ours = |socket: &&Bound| {
        daemon.is_some_and(|daemon| match owners.get(&socket.inode) {
            Some(&pid) => pid == daemon.pid(),
            None => socket.uid == daemon.uid(),
        })
    };
    let mut held = BTreeMap::<Holder, Vec<Port>>::new();
    for head in context.cluster.heads() {
        for &port in &wanted {
            let near = Vec::from_iter(bound.iter().filter(|socket| may_clash(socket, port, head)));
            if near.is_empty() || near.iter().any(is_ours) {
                continue;
            }
            // The kernel's tables do not say that a socket is only for IPv6, or for one interface.
            let unsure = match try_to_bind(port, head) {
                Ok(()) => continue,
                Err(error) => error.kind() != ErrorKind::AddrInUse,
            };
            for socket in near {
                let (pid, uid) = (owners.get(&socket.inode).copied(), socket.uid);
                let ports = held.entry(Holder { pid, uid, unsure }).or_default();
                if !ports.contains(&port) {
                    ports.push(port);
                }
            }
        }
    }
    let remarks = held.iter().map(|(holder, ports)| holder.remark(ports));
    let well = match daemon {
        Some(daemon) => format!(
            "the daemon (pid {}) is running, and nothing is in its way",
            daemon.pid()
        ),
        None => "all are free; the daemon is not running".to_owned(),
    };
    or_ok(remarks.collect(), well)
}

fn may_clash(socket: &Bound, port: Port, head: Ipv4Addr) -> bool {
    (socket.protocol, socket.port) == (port.protocol, port.number)
        && (socket.address.is_unspecified() || socket.address == head || port.service == "dhcp")
}

/// Binds the port as the service would, but without listening.
fn try_to_bind(port: Port, head: Ipv4Addr) -> io::Result<()> {
    let is_tcp = port.protocol == "tcp";
    let kind = if is_tcp { Type::STREAM } else { Type::DGRAM };
    let socket = Socket::new(Domain::IPV4, kind, None)?;
    socket.set_reuse_address(is_tcp)?;
    let mut address = head;
    if port.service == "dhcp" {
        socket.bind_device(Some(Server::device_of(head)?.as_bytes()))?;
        address = Ipv4Addr::UNSPECIFIED;
    }
    socket.bind(&SocketAddrV4::new(address, port.number).into())
}

impl Holder {
    fn remark(&self, ports: &[Port]) -> Remark {
        let list = Vec::from_iter(ports.iter().map(Port::to_string)).join(", ");
        let holds = if self.unsure { "may hold" } else { "holds" };
        let Some(pid) = self.pid else {
            let message = format!("a process of user {} {holds} {list}", self.uid);
            let remark = Remark::problem(message, "run this as root to see which");
            return remark.only_a_warning_if(self.unsure);
        };
        let name = std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        let name = name.trim();
        let fix = match name {
            "dnsmasq" => "stop dnsmasq, or give it `bind-interfaces` and an `except-interface=` for the boot interface".into(),
            // The kernel keeps 15 characters of a name.
            "systemd-resolve" => "remove `DNSStubListenerExtra=` from /etc/systemd/resolved.conf, and restart systemd-resolved".into(),
            "chronyd" | "ntpd" => "let it serve the nodes: set `services: {ntp: false}`, and name the head under the network's `ntp`".into(),
            "systemd" => "find the unit with `systemctl list-sockets`, and disable it".into(),
            "provision" => "stop that daemon, or name its folder with --state".into(),
            _ => format!(
                "stop it (`systemctl status {pid}` names its unit), keep it off the head's address, or move `services.{}`",
                ports[0].service
            ),
        };
        let remark = Remark::problem(format!("{name} (pid {pid}) {holds} {list}"), fix);
        remark.only_a_warning_if(self.unsure)
    }
}
