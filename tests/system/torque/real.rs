//! The real pbs_server, MOMs and Maui, each host in namespaces that end with the test.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use testkit::{Background, Netns};

/// It has `host.sh`.
const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/system/torque");

/// What every host is made from.
struct Setting {
    /// `PATH=...`
    path: String,
    lab: PathBuf,
}

impl Setting {
    fn boot(&self, role: &str, name: &str, network: &Netns) -> Background {
        let mut unshare = Command::new("unshare");
        unshare.args(["--uts", "--pid", "--kill-child", "--mount-proc"]);
        unshare.args(["env", &self.path, "host.sh", role, name]);
        unshare.env("LAB", &self.lab);
        unshare.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut host = network.run(|| Background::start(&mut unshare));
        let mut said = BufReader::new(host.0.stdout.take().unwrap()).lines();
        assert_eq!(said.next().expect("Torque did not start").unwrap(), "ready");
        host
    }
}

pub struct Real {
    setting: Setting,
    server: Background,
    network: Netns,
    address: Ipv4Addr,
    /// A host keeps its network card while its MOM is off.
    hosts: Mutex<HashMap<String, (Netns, Option<Background>)>>,
    /// The relay of DNS ends when this is dropped.
    alive: Arc<()>,
}

impl Real {
    pub fn start(installed: &Path, lab: &Path, name: &str, address: Ipv4Addr) -> Self {
        for program in ["sbin/pbs_server", "sbin/pbs_mom", "sbin/maui", "bin/qmgr"] {
            let path = installed.join(program);
            assert!(path.exists(), "{} is missing", path.display());
        }
        let installed = installed.display();
        let setting = Setting {
            path: format!("PATH={installed}/bin:{installed}/sbin:{HERE}:/usr/bin:/bin"),
            lab: lab.into(),
        };
        let network = Netns::new();
        network.ip("link add wire up address 02:00:00:00:00:01 type bridge");
        network.ip(&format!("address add {address}/8 dev wire"));
        Self {
            server: setting.boot("server", name, &network),
            setting,
            network,
            address,
            hosts: Mutex::default(),
            alive: Arc::default(),
        }
    }

    pub fn prefix(&self) -> Vec<String> {
        let (id, path) = (self.server.0.id(), &self.setting.path);
        let words =
            format!("nsenter -t {id} -m -n -u --pid=/proc/{id}/ns/pid_for_children env {path}");
        words.split(' ').map(String::from).collect()
    }

    pub fn start_mom(&self, name: &str, address: Ipv4Addr) {
        let plug_in = || {
            let network = Netns::new();
            let port = format!("to{}", address.to_bits());
            self.network.connect(&port, &network, "eth0");
            self.network.ip(&format!("link set {port} master wire"));
            network.ip(&format!("address add {address}/8 dev eth0"));
            network
        };
        let old = self.hosts.lock().remove(name);
        let network = old.map_or_else(plug_in, |host| host.0);
        let mom = self.setting.boot("mom", name, &network);
        self.hosts.lock().insert(name.into(), (network, Some(mom)));
    }

    pub fn stop_mom(&self, name: &str) {
        self.hosts.lock().get_mut(name).unwrap().1 = None;
    }

    /// Passes its hosts' questions to the daemon, which has the server's address in `head`.
    pub fn use_dns(&self, head: &Netns, domain: &str) {
        let (address, alive) = (self.address, Arc::downgrade(&self.alive));
        let conf = format!("nameserver {address}\nsearch {domain}\n");
        fs::write(self.setting.lab.join("etc/resolv.conf"), conf).unwrap();
        let near = self.network.run(|| UdpSocket::bind((address, 53)).unwrap());
        let far = head.run(|| UdpSocket::bind((address, 0)).unwrap());
        for socket in [&near, &far] {
            (socket.set_read_timeout(Some(Duration::from_secs(2)))).unwrap();
        }
        let pass_on = move |packet: &mut [u8]| {
            let (length, asker) = near.recv_from(packet)?;
            far.send_to(&packet[..length], (address, 53))?;
            let id = [packet[0], packet[1]];
            loop {
                let length = far.recv(packet)?;
                if packet[..2] == id {
                    return near.send_to(&packet[..length], asker);
                }
            }
        };
        thread::spawn(move || {
            while alive.strong_count() > 0 {
                let _ = pass_on(&mut [0; 1500]);
            }
        });
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        if thread::panicking() {
            let script = "tail -n 40 logs/*/* maui/log/maui.log | head -n 400 >&2";
            let mut tails = Command::new("sh");
            let _ = (tails.args(["-c", script]).current_dir(&self.setting.lab)).status();
        }
    }
}
