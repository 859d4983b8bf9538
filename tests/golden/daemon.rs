//! `provision serve` on loopback, and a small HTTP client for it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Child;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::site::Site;

const PATIENCE: Duration = Duration::from_secs(60);

fn socket_at(address: Ipv4Addr) -> Socket {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_reuse_address(true).unwrap();
    socket.bind(&SocketAddr::from((address, 0)).into()).unwrap();
    socket
}

/// A port that is bound and not listened on. The kernel picks it for no one else, and the daemon
/// can still listen on it.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        Self(socket_at(Ipv4Addr::LOCALHOST))
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().as_socket().unwrap().port()
    }

    /// The body of the answer, which must be a 200. `request` is a method and a path.
    pub fn ask(&self, from: Ipv4Addr, request: &str, body: &str) -> String {
        let socket = socket_at(from);
        socket.connect(&self.0.local_addr().unwrap()).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let (port, length) = (self.number(), body.len());
        let headers = format!("Host: 127.0.0.1:{port}\r\nContent-Length: {length}");
        let message = format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}");
        stream.write_all(message.as_bytes()).unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert_eq!(answer.split(' ').nth(1), Some("200"), "{request}: {answer}");
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }
}

/// It ends when it is dropped.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(site: &Site) -> Self {
        let log = site.path("daemon.log");
        let mut serve = site.command("serve");
        let mut daemon = Self(serve.stderr(File::create(&log).unwrap()).spawn().unwrap());
        wait_until("the daemon answers", || {
            let has_ended = daemon.0.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", fs::read_to_string(&log).unwrap());
            site.command("web").output().unwrap().status.success()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
