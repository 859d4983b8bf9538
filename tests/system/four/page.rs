//! The site's web page, brought out of its network namespace to this machine's loopback.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;
use testkit::head::Head;

/// Relays until it is dropped.
pub struct Page {
    pub link: String,
    token: String,
    address: SocketAddr,
    closed: Arc<AtomicBool>,
}

impl Page {
    pub fn open(head: &Head) -> Self {
        let web: Value = serde_json::from_str(&head.run("web --json")).unwrap();
        let text = |key: &str| web[key].as_str().unwrap();
        let inside: SocketAddr = text("url").trim_start_matches("http://").parse().unwrap();
        // Any free port, since a real daemon may have the usual one.
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let closed = Arc::new(AtomicBool::new(false));
        let stop = closed.clone();
        let relay = move || {
            let browsers = listener.incoming().flatten();
            for browser in browsers.take_while(|_| !stop.load(Ordering::SeqCst)) {
                if let Ok(daemon) = TcpStream::connect(inside) {
                    pour(&browser, &daemon);
                    pour(&daemon, &browser);
                }
            }
        };
        // The listener stays outside, and what the thread connects to is inside.
        head.network.run(|| drop(thread::spawn(relay)));
        Self {
            link: text("link").replace(&inside.to_string(), &address.to_string()),
            token: text("token").to_owned(),
            address,
            closed,
        }
    }

    /// The whole response.
    pub fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(self.address).unwrap();
        let request = format!(
            "GET {path} HTTP/1.0\r\nHost: {}\r\nAuthorization: Bearer {}\r\n\r\n",
            self.address, self.token
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        // Wakes the relay.
        let _ = TcpStream::connect(self.address);
    }
}

fn pour(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    });
}
