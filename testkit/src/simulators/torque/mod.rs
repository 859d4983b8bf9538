//! Torque 2.5's server and Maui, played by a thread, and their commands as programs that talk to
//! it. It takes only what the tests use, and `just test-real` runs those against the real programs.

mod attributes;
mod jobs;
mod maui;
mod pbsnodes;
mod qmgr;
mod server;

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use server::Server;
use tempfile::TempDir;

const PROGRAMS: [&str; 11] = [
    "diagnose", "schedctl", "host.sh", "pbsnodes", "qdel", "qmgr", "qrun", "qselect", "qsig",
    "qstat", "qsub",
];

pub struct Simulator {
    server: Arc<Mutex<Server>>,
    folder: TempDir,
}

impl Simulator {
    /// A server with no nodes and no queues, which is reached from any namespace. `lab` has its
    /// host's `server_name`, `etc/hosts`, `etc/group` and `maui/maui.cfg`.
    pub fn start(lab: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let client = folder.path().join("client.sh");
        fs::write(&client, include_str!("client.sh")).unwrap();
        fs::set_permissions(&client, Permissions::from_mode(0o755)).unwrap();
        for program in PROGRAMS {
            symlink(&client, folder.path().join(program)).unwrap();
        }
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let server = Arc::new(Mutex::new(Server::new(lab)));
        let shared = Arc::downgrade(&server);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(server) = shared.upgrade() else {
                    return;
                };
                // A client may be killed at any time.
                let _ = converse(&stream, &server);
            }
        });
        Self { server, folder }
    }

    /// What makes the commands reach this server: the inventory's `batch.prefix`.
    pub fn prefix(&self) -> Vec<String> {
        let path = format!("PATH={}:/usr/bin:/bin", self.folder.path().display());
        vec!["env".into(), path]
    }

    /// The server does not miss a MOM that stops.
    pub fn set_mom(&self, host: &str, runs: bool) {
        self.server.lock().moms.insert(host.into(), runs);
    }

    /// From now on, every name resolves.
    pub fn use_dns(&self) {
        self.server.lock().has_dns = true;
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.server = Arc::default();
        // Wakes the thread, which finds its server gone.
        let _ = UnixStream::connect(self.folder.path().join("socket"));
    }
}

fn converse(mut stream: &UnixStream, server: &Mutex<Server>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut length = 0;
    for line in reader.by_ref().lines() {
        match line?.to_lowercase().split_once(": ") {
            Some(("content-length", value)) => length = value.parse().unwrap(),
            None if length > 0 => break,
            _ => {}
        }
    }
    if length == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    let body = String::from_utf8_lossy(&body);
    let words = Vec::from_iter(body.split_terminator('\0'));
    let reply = server.lock().run(&words);
    let [stdout, stderr] = [reply.stdout, reply.stderr].map(|text| text.replace('\'', r"'\''"));
    let status = reply.status;
    let script = format!("printf %s '{stdout}'; printf %s '{stderr}' >&2; exit {status}");
    write!(stream, "HTTP/1.0 200 OK\r\n\r\n{script}")
}
