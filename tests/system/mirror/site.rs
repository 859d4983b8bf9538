//! The daemon with repos, an upstream that serves its folder `upstream/`, and an HTTP/1.0 client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;

use serde_json::Value;
use testkit::head::{Head, SITE};

use super::upstream::{UPSTREAM, Upstream};

pub struct Site {
    pub head: Head,
    pub upstream: Upstream,
}

impl Deref for Site {
    type Target = Head;

    fn deref(&self) -> &Head {
        &self.head
    }
}

/// `repos` is the inside of a YAML mapping, in which `UP` stands for upstream's address. `used` is
/// the `repos` of the nodes' system.
pub fn inventory(repos: &str, used: &str) -> String {
    let site = SITE.replace("image: base,", &format!("image: base, repos: [{used}],"));
    format!("{site}repos: {{{}}}\n", repos.replace("UP", UPSTREAM))
}

impl Site {
    pub fn stopped(repos: &str, used: &str) -> Self {
        let head = Head::stopped(&inventory(repos, used));
        let upstream = Upstream::start(&head.network, head.path("upstream"));
        Self { head, upstream }
    }

    pub fn serving(repos: &str, used: &str) -> Self {
        let mut site = Self::stopped(repos, used);
        site.head.start();
        site
    }

    /// Sends a request from `n01`, and reads the answer's headers.
    pub fn ask(&self, method: &str, path: &str, headers: &str) -> Answer {
        let mut stream = self
            .nodes
            .run(|| TcpStream::connect("192.0.2.1:80").unwrap());
        write!(
            stream,
            "{method} /mirror/{path} HTTP/1.0\r\nHost: head\r\n{headers}\r\n"
        )
        .unwrap();
        let mut body = BufReader::new(stream);
        let lines = body.by_ref().lines().map_while(Result::ok);
        let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let status = lines.first().map_or(0, |line| line[9..12].parse().unwrap());
        Answer {
            status,
            lines,
            body,
        }
    }

    pub fn get(&self, path: &str) -> Result<Vec<u8>, u16> {
        self.ask("GET", path, "").whole()
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.get(path).unwrap()).unwrap()
    }

    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} --json"))).unwrap()
    }

    /// Syncs the only repo, and returns its current snapshot.
    pub fn sync(&self, flags: &str) -> String {
        self.run(&format!("mirror sync {flags}"));
        self.json("mirror list")["repos"][0]["current"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn warnings(&self) -> String {
        self.json("status")["warnings"].to_string()
    }
}

pub struct Answer {
    pub status: u16,
    lines: Vec<String>,
    pub body: BufReader<TcpStream>,
}

/// The status that [`Answer::whole`] gives a transfer that broke off.
pub const BROKEN: u16 = 0;

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.lines
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn whole(mut self) -> Result<Vec<u8>, u16> {
        if !matches!(self.status, 200 | 206) {
            return Err(self.status);
        }
        let length: usize = self.header("content-length").unwrap().parse().unwrap();
        let mut bytes = Vec::new();
        let _ = self.body.read_to_end(&mut bytes);
        if bytes.len() == length {
            Ok(bytes)
        } else {
            Err(BROKEN)
        }
    }
}

pub fn noise(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8).collect()
}
