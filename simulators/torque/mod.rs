//! Torque 2.5's server, played by a thread, and `qmgr`, `pbsnodes`, `qsub`, `qstat`, `qselect`,
//! `qsig` and `qdel` as programs that talk to it. It has the real one's false successes.

// Each program that includes this uses a part of it.
#![allow(dead_code)]

mod attributes;
mod jobs;
mod pbsnodes;
mod qmgr;
mod server;

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, MutexGuard};
pub use server::{Reply, Server};
use tempfile::TempDir;

const PROGRAMS: [&str; 7] = [
    "qmgr", "pbsnodes", "qsub", "qstat", "qselect", "qsig", "qdel",
];

pub struct Torque {
    server: Arc<Mutex<Server>>,
    folder: TempDir,
}

impl Torque {
    /// A server named `head`, with no nodes and no queues. It is reached from any namespace.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let client = folder.path().join("client.sh");
        fs::write(&client, include_str!("client.sh")).unwrap();
        fs::set_permissions(&client, Permissions::from_mode(0o755)).unwrap();
        for program in PROGRAMS {
            symlink(&client, folder.path().join(program)).unwrap();
        }
        let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
        let server = Arc::new(Mutex::new(Server::new()));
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

    /// The `batch:` line of an inventory. `more` is further keys, such as `manage: all`.
    pub fn yaml(&self, more: &str) -> String {
        let (server, prefix) = (self.server().name.clone(), self.prefix());
        format!("batch: {{type: torque, server: {server}, prefix: {prefix:?}, {more}}}\n")
    }

    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock()
    }

    /// Runs one of Torque's commands as an admin would.
    pub fn attempt(&self, words: &[&str]) -> Reply {
        self.server().run(words)
    }

    /// Likewise, for one that must succeed in silence. Returns what it printed.
    #[track_caller]
    pub fn run(&self, words: &[&str]) -> String {
        let reply = self.attempt(words);
        assert_eq!((reply.status, &*reply.stderr), (0, ""), "{words:?}");
        reply.stdout
    }

    #[track_caller]
    pub fn qmgr(&self, directive: &str) -> String {
        self.run(&["qmgr", "-a", "-c", directive])
    }
}

impl Drop for Torque {
    fn drop(&mut self) {
        let old = std::mem::replace(&mut self.server, Arc::new(Mutex::new(Server::new())));
        drop(old);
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
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    let body = String::from_utf8_lossy(&body);
    let words = Vec::from_iter(body.split_terminator('\0'));
    let reply = {
        let mut server = server.lock();
        server.history.push(words.join(" "));
        server.run(&words)
    };
    let [stdout, stderr] = [reply.stdout, reply.stderr].map(|text| text.replace('\'', r"'\''"));
    let status = reply.status;
    let script = format!("printf %s '{stdout}'; printf %s '{stderr}' >&2; exit {status}");
    write!(stream, "HTTP/1.0 200 OK\r\n\r\n{script}")
}
