//! A web server for a folder, with faults to order. Like an object store, it reads `+` as a space
//! and refuses a bare `^`. It honours `Range` and ignores `If-Range`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use testkit::{Netns, eventually};

pub const UPSTREAM: &str = "http://127.0.0.1:8099";

#[derive(Clone, PartialEq)]
pub enum Fault {
    /// Close the connection after this many bytes.
    Cut(u64),
    /// Wait after this many bytes, until the fault is lifted or becomes a `Cut`.
    Stall(u64),
    Redirect(String),
    /// Say nothing, until the fault is lifted.
    Hang,
    /// Answer with this status and no file.
    Refuse(u16),
}

#[derive(Default)]
struct Shared {
    faults: HashMap<String, Fault>,
    /// Path and first byte.
    requests: Vec<(String, u64)>,
    down: bool,
}

pub struct Upstream {
    shared: Arc<Mutex<Shared>>,
    listener: socket2::Socket,
}

impl Upstream {
    pub fn start(network: &Netns, folder: PathBuf) -> Self {
        Self::serve(
            network.run(|| TcpListener::bind("127.0.0.1:8099").unwrap()),
            folder,
        )
    }

    /// For a mirror in the test's own process. Also returns its URL.
    pub fn on_loopback(folder: PathBuf) -> (Self, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        (Self::serve(listener, folder), url)
    }

    fn serve(listener: TcpListener, folder: PathBuf) -> Self {
        let upstream = Self {
            shared: Arc::default(),
            listener: listener.try_clone().unwrap().into(),
        };
        let shared = upstream.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let (shared, folder) = (shared.clone(), folder.clone());
                thread::spawn(move || answer(stream, &shared, folder));
            }
        });
        upstream
    }

    /// A `path` that ends in `/` stands for all below it.
    pub fn set(&self, path: &str, fault: Fault) {
        self.shared.lock().faults.insert(path.into(), fault);
    }

    pub fn heal(&self) {
        self.shared.lock().faults.clear();
    }

    pub fn stop(&self) {
        self.shared.lock().down = true;
        let _ = self.listener.shutdown(std::net::Shutdown::Both);
    }

    /// The first byte of each request for a path that contains `part`.
    pub fn fetches(&self, part: &str) -> Vec<u64> {
        let requests = self.shared.lock().requests.clone();
        let matching = requests.into_iter().filter(|(path, _)| path.contains(part));
        matching.map(|(_, first)| first).collect()
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.stop();
    }
}

fn answer(mut stream: TcpStream, shared: &Mutex<Shared>, folder: PathBuf) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(target) = request.first().and_then(|line| line.split(' ').nth(1)) else {
        return Ok(());
    };
    let spaced = target[1..].replace('+', " ");
    let path = percent_encoding::percent_decode_str(&spaced)
        .decode_utf8_lossy()
        .into_owned();
    let first = request.iter().find_map(|line| {
        line.strip_prefix("range: bytes=")?
            .strip_suffix('-')?
            .parse()
            .ok()
    });
    shared
        .lock()
        .requests
        .push((path.clone(), first.unwrap_or(0)));
    let fault = || {
        let covers = |set: &str| set == path || (set.ends_with('/') && path.starts_with(set));
        let shared = shared.lock();
        let mut faults = shared.faults.iter();
        faults.find_map(|(set, fault)| covers(set).then(|| fault.clone()))
    };
    eventually("the hang is lifted", || {
        (fault() != Some(Fault::Hang) || shared.lock().down).then_some(())
    });
    let mut begin = |status: &str, length: u64| {
        write!(
            stream,
            "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        )
    };
    if let Some(Fault::Redirect(to)) = fault() {
        return begin(&format!("302 Found\r\nLocation: {to}"), 0);
    }
    if let Some(Fault::Refuse(status)) = fault() {
        return begin(&format!("{status} No"), 0);
    }
    if !folder.join(&path).is_file() || target.contains('^') {
        return begin("404 Not Found", 0);
    }
    let mut file = File::open(folder.join(&path))?;
    let size = file.metadata()?.len();
    match first {
        Some(first) => begin(
            &format!(
                "206 Partial\r\nContent-Range: bytes {first}-{}/{size}",
                size - 1
            ),
            size - first,
        )?,
        None => begin("200 OK", size)?,
    }
    file.seek(SeekFrom::Start(first.unwrap_or(0)))?;
    if let Some(Fault::Cut(bytes) | Fault::Stall(bytes)) = fault() {
        io::copy(&mut (&file).take(bytes), &mut stream)?;
        eventually("the stall is lifted", || {
            (fault() != Some(Fault::Stall(bytes)) || shared.lock().down).then_some(())
        });
        if fault().is_some() {
            return Ok(());
        }
    }
    io::copy(&mut file, &mut stream).map(drop)
}
