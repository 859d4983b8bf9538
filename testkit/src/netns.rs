//! Network namespaces that have no name, so they go when the test does, however it ends.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::thread;

use nix::sched::{CloneFlags, setns, unshare};

use crate::process::{eventually, succeed};

pub struct Netns(File);

impl Clone for Netns {
    fn clone(&self) -> Self {
        Self(self.0.try_clone().unwrap())
    }
}

impl Default for Netns {
    fn default() -> Self {
        Self::new()
    }
}

impl Netns {
    /// A namespace that has only loopback.
    pub fn new() -> Self {
        let namespace = thread::spawn(|| {
            unshare(CloneFlags::CLONE_NEWNET).expect("these tests need root; run scripts/test");
            Self(File::open("/proc/thread-self/ns/net").unwrap())
        });
        let namespace = namespace.join().unwrap();
        namespace.ip("link set lo up");
        namespace
    }

    pub fn of_process(id: u32) -> Self {
        Self(File::open(format!("/proc/{id}/ns/net")).unwrap())
    }

    /// Runs `work` inside. Sockets, threads and processes that it creates stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn ip(&self, arguments: &str) -> String {
        self.run(|| succeed(Command::new("ip").args(arguments.split_whitespace())))
    }

    /// Joins two namespaces with a veth pair, both ends up and with no address.
    pub fn connect(&self, device: &str, other: &Netns, other_device: &str) {
        let there = format!("/proc/{}/fd/{}", std::process::id(), other.0.as_raw_fd());
        self.ip(&format!(
            "link add {device} up type veth peer name {other_device} netns {there}"
        ));
        other.ip(&format!("link set {other_device} up"));
        // The kernel notes the carrier in its own time, and drops packets until then.
        for (side, device) in [(self, device), (other, other_device)] {
            eventually(&format!("{device} is up"), || {
                let link = side.ip(&format!("link show dev {device}"));
                link.contains("state UP").then_some(())
            });
        }
    }
}
