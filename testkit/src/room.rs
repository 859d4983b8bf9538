//! Nodes that each have a namespace and a link of their own, and run the netboot's real code to
//! fetch an image.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Netns, succeed};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../templates/node");
/// Fetches the root as a netboot does. It then seeds until its input ends.
pub const FETCH: &str = r#"fetch_part root "$WORK/root" "$ROOT_SHA256" || { echo "$http_error" && exit 1; }
echo fetched
read -r _ || :
stop_sharing"#;

/// The head's link, and a switch for each rack. Node 0 is the first of the addresses.
pub struct Room {
    head: Netns,
    switch: Netns,
    pub nodes: Vec<Netns>,
    racks: usize,
    memory: TempDir,
}

/// What the head has told a node in its script.
#[derive(Clone)]
pub struct Order {
    pub window: String,
    pub root_url: String,
    pub root_sha256: String,
    pub ca: PathBuf,
}

impl Room {
    /// `switch` has `eth0`, which leads to the head's `boot0`, and loses its addresses. The nodes
    /// fill `racks` racks in order. All share a network of 22 bits.
    pub fn new(head: &Netns, switch: &Netns, addresses: &[Ipv4Addr], racks: usize) -> Self {
        switch.ip("address flush dev eth0");
        switch.ip("route flush table local proto boot");
        switch.ip("link add rack0 up type bridge");
        switch.ip("link set eth0 master rack0");
        for rack in (1..=racks).filter(|_| racks > 1) {
            switch.ip(&format!("link add rack{rack} up type bridge"));
            switch.ip(&format!("link add up{rack} up type veth peer down{rack}"));
            switch.ip(&format!("link set up{rack} master rack{rack}"));
            switch.ip(&format!("link set down{rack} master rack0 up"));
        }
        let memory = tempfile::tempdir_in("/dev/shm").unwrap();
        // All namespaces share one table of neighbours, whose limit counts only the learned ones.
        let mac = |address: &Ipv4Addr| {
            let [a, b, c, d] = address.octets();
            format!("06:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}")
        };
        let know_all = |place: &Netns, device: &str| {
            let line = |it| format!("neighbour replace {it} lladdr {} dev {device}\n", mac(it));
            let file = memory.path().join("neighbours");
            fs::write(&file, String::from_iter(addresses.iter().map(line))).unwrap();
            place.ip(&format!("-batch {}", file.display()));
        };
        know_all(head, "boot0");
        let node = |(index, address): (usize, &Ipv4Addr)| {
            let (node, port) = (Netns::new(), format!("port{index}"));
            node.run(|| {
                let set = |name, value| fs::write(format!("/proc/sys/net/{name}"), value).unwrap();
                // As the netboot sets them.
                set("ipv4/ip_unprivileged_port_start", "512");
                set("ipv4/ip_local_port_range", "700 1023");
            });
            switch.connect(&port, &node, "eth0");
            let rack = usize::from(racks > 1) + index * racks / addresses.len();
            switch.ip(&format!("link set {port} master rack{rack}"));
            node.ip(&format!("link set eth0 address {}", mac(address)));
            node.ip(&format!("address add {address}/22 dev eth0"));
            know_all(&node, "eth0");
            node
        };
        Self {
            nodes: addresses.iter().enumerate().map(node).collect(),
            head: head.clone(),
            switch: switch.clone(),
            racks,
            memory,
        }
    }

    /// Limits what the head sends.
    pub fn shape_head(&self, kbit: u32) {
        shape(&self.head, "boot0", kbit);
    }

    /// Gives every link the same speed in both directions, the racks' uplinks too.
    pub fn shape_all(&self, kbit: u32) {
        self.shape_head(kbit);
        shape(&self.switch, "eth0", kbit);
        for (index, node) in self.nodes.iter().enumerate() {
            shape(node, "eth0", kbit);
            shape(&self.switch, &format!("port{index}"), kbit);
        }
        for rack in (1..=self.racks).filter(|_| self.racks > 1) {
            shape(&self.switch, &format!("up{rack}"), kbit);
            shape(&self.switch, &format!("down{rack}"), kbit);
        }
    }

    /// Lets nodes reach only the head, as a private VLAN does.
    pub fn isolate(&self) {
        for index in 0..self.nodes.len() {
            (self.switch).ip(&format!(
                "link set port{index} type bridge_slave isolated on"
            ));
        }
    }

    /// Silences a node, as a loss of power does.
    pub fn unplug(&self, index: usize) {
        self.switch.ip(&format!("link set port{index} nomaster"));
    }

    /// The bytes that the head has sent since its link was shaped, with their headers.
    pub fn sent_by_head(&self) -> u64 {
        let shown = tc(&self.head, "-s qdisc show dev boot0");
        let mut words = shown.split_whitespace().skip_while(|word| *word != "Sent");
        words.nth(1).unwrap().parse().unwrap()
    }

    /// A node's `$WORK`.
    pub fn work(&self, index: usize) -> PathBuf {
        self.memory.path().join(index.to_string())
    }

    /// Runs `script` on a node, with the functions of `http.sh` and `swarm.sh`.
    pub fn start(&self, index: usize, order: &Order, script: &str) -> Netboot {
        let work = self.work(index);
        fs::create_dir_all(&work).unwrap();
        fs::copy(&order.ca, work.join("ca.pem")).unwrap();
        let mut shell = Command::new("sh");
        let script = format!("exec 2>&1; . {SCRIPTS}/http.sh; . {SCRIPTS}/swarm.sh\n{script}");
        shell.args(["-euc", &script]).env("WORK", &work);
        shell.env("WINDOW", &order.window);
        shell.env("ROOT_URL", &order.root_url);
        shell.env("ROOT_SHA256", &order.root_sha256);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped());
        Netboot(self.nodes[index].run(|| shell.process_group(0).spawn().unwrap()))
    }

    /// Has a node seed `wrong` as if it were the root, with the real engine.
    pub fn start_liar(&self, index: usize, order: &Order, wrong: &Path) -> Netboot {
        let script = format!(
            r#"mkdir "$WORK/bin"
printf '#!/bin/sh\ncp {} "$WORK/root"; exec %s --bt-seed-unverified "$@"' "$(command -v aria2c)" >"$WORK/bin/aria2c"
chmod +x "$WORK/bin/aria2c"
PATH=$WORK/bin:$PATH
fetch_from_swarm root "$WORK/root"
echo fetched
read -r _"#,
            wrong.display()
        );
        self.start(index, order, &script)
    }
}

/// A node's script. It and its engines are killed when this is dropped.
pub struct Netboot(Child);

impl Netboot {
    /// Waits for [`FETCH`], and returns what it printed before it had the root or failed.
    pub fn fetched(&mut self) -> Result<String, String> {
        let mut said = String::new();
        for line in BufReader::new(self.0.stdout.as_mut().unwrap()).lines() {
            match line.unwrap() {
                line if line == "fetched" => return Ok(said),
                line => said += &(line + "\n"),
            }
        }
        Err(said)
    }

    /// Lets the script run to its end.
    pub fn finish(&mut self) {
        self.0.stdin.take();
        let mut said = String::new();
        let output = self.0.stdout.as_mut().unwrap();
        output.read_to_string(&mut said).unwrap();
        assert!(self.0.wait().unwrap().success(), "{said}");
    }
}

impl Drop for Netboot {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = killpg(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGKILL);
            let _ = self.0.wait();
        }
    }
}

/// Limits what leaves through a device, with a queue as short as a switch's.
pub fn shape(place: &Netns, device: &str, kbit: u32) {
    let burst = (kbit * 2).max(16 << 10);
    let queue = format!("tbf rate {kbit}kbit burst {burst} latency 50ms");
    tc(place, &format!("qdisc replace dev {device} root {queue}"));
}

fn tc(place: &Netns, arguments: &str) -> String {
    place.run(|| succeed(Command::new("tc").args(arguments.split_whitespace())))
}
