//! Two namespaces and a folder, in which one server after another meets the same clients.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use testkit::{Background, Netns, eventually};

use crate::Options;
use crate::usage::family;

pub const HEAD: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
/// The router of the far network, and its DHCP relay.
pub const RELAY: Ipv4Addr = Ipv4Addr::new(10, 64, 0, 1);
pub const DOMAIN: &str = "bench.test";

/// Nodes numbered from 1.
#[derive(Clone, Copy)]
pub struct Fleet {
    pub count: u32,
    /// Behind the router, where they cost the head one entry in the kernel's neighbour table.
    pub relayed: bool,
}

impl Fleet {
    pub fn relayed(count: u32) -> Self {
        Self {
            count,
            relayed: true,
        }
    }

    pub fn numbers(self) -> impl Iterator<Item = u32> {
        1..=self.count
    }

    pub fn name(number: u32) -> String {
        format!("n{number:05}")
    }

    pub fn mac(number: u32) -> [u8; 6] {
        let [a, b, c, d] = number.to_be_bytes();
        [2, 0, a, b, c, d]
    }

    pub fn mac_text(number: u32) -> String {
        Self::mac(number)
            .map(|byte| format!("{byte:02x}"))
            .join(":")
    }

    pub fn address(self, number: u32) -> Ipv4Addr {
        let network = if self.relayed { RELAY } else { HEAD };
        Ipv4Addr::from_bits(network.to_bits() + 255 + number)
    }

    /// A line for each node.
    pub fn lines(self, line: impl Fn(u32) -> String) -> String {
        self.numbers().map(|number| line(number) + "\n").collect()
    }
}

pub struct Lab<'a> {
    pub options: &'a Options,
    pub head: Netns,
    /// Has the address of the relay and of every node.
    pub nodes: Netns,
    folder: TempDir,
}

impl<'a> Lab<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let (head, nodes) = (Netns::new(), Netns::new());
        head.connect("boot0", &nodes, "eth0");
        head.ip(&format!("address add {HEAD}/22 dev boot0"));
        head.ip("route add 10.64.0.0/15 via 10.0.0.2");
        nodes.ip("address add 10.0.0.2/22 dev eth0");
        nodes.ip(&format!("address add {RELAY}/32 dev eth0"));
        nodes.ip("route add local 10.0.1.0/24 dev lo");
        nodes.ip("route add local 10.64.0.0/15 dev lo");
        // Stock clients ask as the first node.
        nodes.ip(&format!(
            "route add {HEAD} dev eth0 src {}",
            Fleet::relayed(1).address(1)
        ));
        // /tmp is often in memory, where persistence would cost nothing.
        let folder = tempfile::tempdir_in("/var/tmp")?;
        fs::create_dir(folder.path().join("files"))?;
        Ok(Self {
            options,
            head,
            nodes,
            folder,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(name);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        Ok(fs::write(path, content)?)
    }

    /// Writes a config in which `@LAB@` and `@PEERS@` stand for our folder and the peers'.
    pub fn configure(&self, name: &str, text: &str) -> Result<()> {
        let text = text.replace("@LAB@", &self.folder.path().to_string_lossy());
        self.write(
            name,
            text.replace("@PEERS@", &self.options.peers.to_string_lossy()),
        )
    }

    pub fn write_random(&self, name: &str, size: usize) -> Result<Vec<u8>> {
        let content = random(size);
        self.write(name, &content)?;
        Ok(content)
    }

    /// A peer or a stock client with its arguments, to run in our folder.
    pub fn command(&self, line: &str) -> Command {
        let peers = self.options.peers.display();
        let system = std::env::var("PATH").unwrap_or_default();
        let folder = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let libraries = format!("{peers}/usr/{folder}:{peers}/{folder}");
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(self.folder.path());
        command.env("PATH", format!("{peers}/usr/sbin:{peers}/usr/bin:{system}"));
        command.env("LD_LIBRARY_PATH", libraries);
        // Or OpenLDAP's programs would follow this machine's ldap.conf.
        command.env("LDAPNOINIT", "1");
        command
    }

    /// Starts a server on the head, and waits until it has `port`, by TCP or UDP.
    pub fn start(&self, name: &'static str, mut command: Command, port: u16) -> Result<Server> {
        let log = self.path(&format!("{name}.log"));
        let file = File::create(&log)?;
        command.stdout(file.try_clone()?).stderr(file);
        let process = self.head.run(|| Background::start(&mut command));
        let mut server = Server { name, log, process };
        eventually(&format!("{name} has port {port}"), || {
            let ended = server.process.0.try_wait().ok()?;
            assert_eq!(ended, None, "{name} ended");
            let listens = |protocol| {
                let sockets = fs::read_to_string(format!("/proc/{}/net/{protocol}", server.id()));
                sockets.is_ok_and(|sockets| sockets.contains(&format!(":{port:04X} 00000000:0000")))
            };
            (listens("udp") || listens("tcp")).then_some(())
        });
        Ok(server)
    }
}

pub fn random(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    getrandom::fill(&mut bytes).expect("the kernel gives no random bytes");
    bytes
}

/// It and its children are killed when this is dropped.
pub struct Server {
    pub name: &'static str,
    pub log: PathBuf,
    process: Background,
}

impl Server {
    pub fn id(&self) -> u32 {
        self.process.0.id()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Ok(None) = self.process.0.try_wait() {
            for id in family(self.id()) {
                let _ = kill(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
            }
        } else {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(20).collect();
            eprintln!("{} ended by itself. Its log ends:", self.name);
            last.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
