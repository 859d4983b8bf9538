//! A head that gives prepared answers, on loopback in a namespace of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use tempfile::TempDir;
use testkit::Netns;

pub const CLIENTS: [&str; 3] = ["curl", "wget", "busybox"];

pub struct Head {
    pub netns: Netns,
    requests: Receiver<String>,
}

impl Head {
    /// Sends each of `answers` on one connection to 127.0.0.1:80, and then stops listening.
    pub fn answering(answers: Vec<String>) -> Self {
        let netns = Netns::new();
        let listener = netns.run(|| TcpListener::bind("127.0.0.1:80").unwrap());
        let (seen, requests) = channel();
        std::thread::spawn(move || {
            for answer in answers {
                let mut stream = BufReader::new(listener.accept().unwrap().0);
                let mut request = String::new();
                while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0
                {
                }
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("Content-Length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                stream
                    .by_ref()
                    .take(length)
                    .read_to_string(&mut request)
                    .unwrap();
                seen.send(request).unwrap();
                stream.get_mut().write_all(answer.as_bytes()).unwrap();
            }
        });
        Self { netns, requests }
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

pub fn answer(status: u16, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} X\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}")
}

/// A folder to use as PATH, with the basic tools and only one HTTP client.
pub fn tools_with(client: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let tools = "awk cat date dirname grep head mkdir mv od rm sed sh sleep tail tr wc";
    for tool in tools.split(' ').chain([client]) {
        let program = Path::new("/usr/bin").join(tool);
        assert!(program.exists(), "{tool} is not installed");
        let name = if tool == "busybox" { "wget" } else { tool };
        symlink(program, folder.path().join(name)).unwrap();
    }
    folder
}
