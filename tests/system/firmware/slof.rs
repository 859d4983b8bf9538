//! A POWER machine in QEMU, with the real SLOF for its Open Firmware. It has a POWER8, since Linux
//! often hangs on QEMU 7.2's model of the JS20's PPC970.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use testkit::{Background, Netns};

pub const MEMORY_MIB: u64 = 1024;
/// How long the console may be silent. It is only there to end a test that has failed.
const SILENCE: Duration = Duration::from_secs(180);

pub struct Machine<'a> {
    emulator: Background,
    nodes: &'a Netns,
    folder: TempDir,
}

impl<'a> Machine<'a> {
    /// Plugs it into the cable of `eth0` in `nodes`. `hardware` is more arguments for QEMU.
    pub fn power_on(nodes: &'a Netns, mac: [u8; 6], hardware: &str) -> Self {
        // The namespace has the machine's address too, and must not answer for it meanwhile.
        nodes.ip("link add cable up arp off type bridge");
        nodes.ip("tuntap add tap0 mode tap");
        nodes.ip("link set tap0 master cable up");
        nodes.ip("link set eth0 master cable");

        let folder = tempfile::tempdir().unwrap();
        let mac = mac.map(|byte| format!("{byte:02x}")).join(":");
        let line = format!(
            "-accel tcg -machine pseries,memory-backend=ram -cpu power8 -nodefaults -display none -serial stdio
            -m {MEMORY_MIB} -object memory-backend-file,id=ram,size={MEMORY_MIB}M,mem-path=memory,share=on
            -netdev tap,id=nic,ifname=tap0,script=no,downscript=no
            -device spapr-vlan,netdev=nic,mac={mac} {hardware}"
        );
        let mut qemu = Command::new("qemu-system-ppc64");
        qemu.args(line.split_whitespace()).current_dir(&folder);
        // Some versions of yaboot name their files to SLOF only if the device has arguments.
        qemu.args([
            "-prom-env",
            "boot-device=/vdevice/l-lan@71000002:0.0.0.0 disk",
        ]);
        let console = File::create(folder.path().join("console")).unwrap();
        qemu.stdin(Stdio::null())
            .stderr(console.try_clone().unwrap())
            .stdout(console);
        Self {
            emulator: nodes.run(|| Background::start(&mut qemu)),
            nodes,
            folder,
        }
    }

    pub fn console(&self) -> String {
        let bytes = fs::read(self.folder.path().join("console")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).replace(['\r', '\0'], "")
    }

    /// Polls until `probe` finds something in what the console has shown.
    pub fn wait_for<T>(&mut self, mut probe: impl FnMut(&str) -> Option<T>) -> T {
        let (mut shown, mut since) = (0, Instant::now());
        loop {
            let ended = self.emulator.0.try_wait().unwrap();
            let console = self.console();
            if let Some(found) = probe(&console) {
                return found;
            }
            assert_eq!(ended, None, "QEMU ended");
            if console.len() > shown {
                (shown, since) = (console.len(), Instant::now());
            }
            assert!(since.elapsed() < SILENCE, "gave up waiting for the machine");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    pub fn memory(&self, address: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let memory = File::open(self.folder.path().join("memory")).unwrap();
        memory.read_exact_at(&mut bytes, address).unwrap();
        bytes
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        // A test's output is shown only if it fails.
        eprintln!("--- the console\n{}", self.console().replace('\x08', ""));
        if !std::thread::panicking() {
            self.nodes.ip("link delete cable");
            self.nodes.ip("link delete tap0");
            // So that it asks again, and the head learns that the address has moved back.
            self.nodes.ip("neighbour flush dev eth0");
        }
    }
}
