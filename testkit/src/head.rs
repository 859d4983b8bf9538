//! The real daemon on 192.0.2.1, with a second namespace for its nodes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub use crate::first_image::{IMAGE_PART, write_netboot_tools};
use crate::{Background, CAPPED, Netns, eventually, first_image, succeed};

pub const ROOT_HASH: &str = "$6$salt$ROOTHASHMARKER";

/// `n01` and `n02` install to disk, and `n03` is diskless. Append to it, or replace a part.
pub const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks:
  mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1, pool: 192.0.2.200-192.0.2.250}
services: {dns: {forward: []}}
files: files/
images:
  base: {release: bookworm}
systems:
  debian: {installer: image, image: base, arch: x86_64}
profiles:
  compute:
    system: debian
    cpus: 1
    memory: 1GiB
    root_password_hash: {env: ROOT_HASH}
    checks: {scratch: mountpoint -q /scratch}
nodes:
  "n[01-03]": {address: "192.0.2.10+{n}", mac: "02:00:00:0a:00:{n:02x}", profile: compute}
overrides:
  n03: {boot: memory}
"#;

/// The product, which cargo builds in the folder above a test's own binary.
fn program() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    test.parent().unwrap().with_file_name("provision")
}

pub struct Head {
    daemon: Option<Background>,
    pub network: Netns,
    /// Has the addresses of `n01` to `n03` on `eth0`.
    pub nodes: Netns,
    folder: TempDir,
}

impl Head {
    pub fn serving(inventory: &str) -> Self {
        let mut head = Self::stopped(inventory);
        head.start();
        head
    }

    pub fn stopped(inventory: &str) -> Self {
        let (network, nodes) = (Netns::new(), Netns::new());
        network.connect("boot0", &nodes, "eth0");
        network.ip("address add 192.0.2.1/24 dev boot0");
        for number in 11..=13 {
            nodes.ip(&format!("address add 192.0.2.{number}/24 dev eth0"));
        }
        let folder = tempfile::tempdir().unwrap();
        let head = Self {
            daemon: None,
            network,
            nodes,
            folder,
        };
        fs::create_dir(head.path("files")).unwrap();
        head.write("site.yaml", inventory);
        first_image::write(&head.path("state"));
        head
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn start(&mut self) {
        self.start_by(self.command_behind(&CAPPED, "serve"));
    }

    /// `serve` must be the daemon, or become it.
    pub fn start_by(&mut self, mut serve: Command) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("log"));
        serve.stderr(log.unwrap());
        self.daemon = Some(self.network.run(|| Background::start(&mut serve)));
        eventually("the daemon answers", || {
            let ended = self.daemon.as_mut()?.0.try_wait().unwrap();
            assert_eq!(ended, None, "the daemon ended");
            self.attempt("status").status.success().then_some(())
        });
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.daemon = None;
    }

    /// SIGTERM
    pub fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        self.await_end();
    }

    pub fn await_end(&mut self) {
        let mut daemon = self.daemon.take().unwrap();
        let ended = eventually("the daemon ends", || daemon.0.try_wait().unwrap());
        assert!(ended.success(), "{ended}");
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().0.id()
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_behind(&[], arguments)
    }

    /// `prefix` is a program that runs another, such as `setpriv`, with its arguments.
    pub fn command_behind(&self, prefix: &[&str], arguments: &str) -> Command {
        let program = program();
        let line = [prefix, &[program.to_str().unwrap()]].concat();
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).args(arguments.split_whitespace());
        command.env("PROVISION_INVENTORY", self.path("site.yaml"));
        command.env("PROVISION_STATE", self.path("state"));
        command.env("ROOT_HASH", ROOT_HASH);
        command
    }

    fn attempt(&self, arguments: &str) -> Output {
        self.network
            .run(|| self.command(arguments).output().unwrap())
    }

    /// Runs a command that must succeed, and returns its data.
    pub fn run(&self, arguments: &str) -> String {
        self.network.run(|| succeed(&mut self.command(arguments)))
    }

    /// Runs a command that must end with `status`, and returns its messages.
    pub fn messages(&self, arguments: &str, status: i32) -> String {
        let output = self.attempt(arguments);
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(status), "{messages}");
        messages
    }

    pub fn apply(&self, inventory: &str) -> String {
        self.write("site.yaml", inventory);
        self.messages("apply", 0)
    }

    pub fn node(&self, name: &str) -> Value {
        let status = self.run(&format!("status {name} --json"));
        serde_json::from_str::<Value>(&status).unwrap()["nodes"][0].take()
    }

    pub fn state(&self, name: &str) -> String {
        self.node(name)["state"].as_str().unwrap().to_owned()
    }

    /// Waits for the node to be in `state` with a reason that contains `reason`.
    pub fn reaches(&self, name: &str, state: &str, reason: &str) -> Value {
        eventually(&format!("{name} is {state}: {reason}"), || {
            let node = self.node(name);
            let said = node["reason"].as_str().unwrap_or_default();
            (node["state"] == state && said.contains(reason)).then_some(node)
        })
    }

    /// What `status` warns of, one a line.
    pub fn warnings(&self) -> String {
        let status: Value = serde_json::from_str(&self.run("status --json")).unwrap();
        let warnings = status["warnings"].as_array().unwrap().iter();
        Vec::from_iter(warnings.map(|one| one.as_str().unwrap())).join("\n")
    }

    pub fn why(&self, name: &str) -> Value {
        serde_json::from_str(&self.run(&format!("why {name} --json"))).unwrap()
    }

    /// Waits for `status` to name this cause, and returns the diagnosis, which must agree.
    pub fn is_diagnosed(&self, name: &str, cause: &str) -> Value {
        eventually(&format!("the cause of {name} is {cause}"), || {
            (self.node(name)["cause"] == cause).then_some(())
        });
        let diagnosis = self.why(name);
        assert_eq!(diagnosis["cause"], cause, "{diagnosis}");
        diagnosis
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }
}

impl Drop for Head {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let status = self.attempt("status").stdout;
            let status = String::from_utf8_lossy(&status);
            eprintln!("--- the daemon's log\n{}--- status\n{status}", self.log());
        }
    }
}
