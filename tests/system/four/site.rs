//! `inventory/four.yaml` with a head, a wire and management modules.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use testkit::head::Head;
use testkit::simulators::bladecenter::{COMMUNITY, Chassis, Module};
use testkit::{Netns, succeed};

use super::blade::Running;
use crate::torque::Torque;

/// Rack and chassis.
pub type Place = (u8, u8);

pub const HEAD: Ipv4Addr = Ipv4Addr::new(10, 4, 0, 1);
/// The blade that runs the real scripts, and its slot.
pub const SCRIPTED_NAME: &str = "r1c1b01";
pub const SCRIPTED: (Place, u32) = ((1, 1), 1);
const KERNEL: testkit::simulators::yaboot::Elf = testkit::simulators::yaboot::Elf::VMLINUX;
const YABOOT: &str = "\x7fELF\0Welcome to yaboot version 1.3.14 (Red Hat 1.3.14-23.fc12)\n\0";
const TREEINFO: &str = "[general]\nfamily = Fedora\nversion = 12\narch = ppc\n\
    [images-ppc64]\nkernel = ppc/ppc64/vmlinuz\ninitrd = ppc/ppc64/ramdisk.image.gz\n";

pub struct Site {
    pub head: Head,
    pub modules: BTreeMap<Place, Module>,
    /// The scripted blade's own network. The others share the head's `nodes`.
    pub scripted: Netns,
    pub torque: Torque,
    /// Counts the blades that were powered on and have done all that they will.
    pub booted: AtomicUsize,
    pub running: Mutex<Vec<Running>>,
    pub myrinet_works: AtomicBool,
}

pub fn address_of((rack, chassis): Place, slot: u32) -> Ipv4Addr {
    Ipv4Addr::new(10, 4, rack, chassis * 20 + slot as u8)
}

/// Without the directory, with a local tree and our Torque, and quicker to power on. The
/// scripted blade reports this machine's processors and memory.
fn inventory(torque: &Torque, limits: &str) -> String {
    let left_out = |part: &&str| part.starts_with("ldap:");
    let parts = include_str!("../../../inventory/four.yaml").split("\n\n");
    let mut site = Vec::from_iter(parts.filter(|part| !left_out(part))).join("\n\n");
    let upstream = r#"url: "https://mirror.example.org/fedora/releases/12/Fedora/ppc64/os""#;
    let limits = format!("cpus: 2\n    limits: {{silence: 2h, {limits}}}");
    for (from, to) in [
        (upstream, "dir: tree/"),
        ("{env: MM_COMMUNITY}", "{file: community}"),
        (
            "credentials: modules}",
            "credentials: modules, starts_per_minute: 600}",
        ),
        ("cpus: 2", &*limits),
        (
            "{memory: 2GiB}",
            "{memory: 2GiB}\n  r1c1b01: {cpus: null, memory: null}",
        ),
    ] {
        has(&site, from);
        site = site.replace(from, to);
    }
    torque.lead_here(&site) + "\nfiles: files/\nservices: {dns: {forward: []}}\n"
}

impl Site {
    pub fn start() -> Self {
        let torque = Torque::start_as("head", HEAD);
        let mut head = Head::stopped(&inventory(&torque, ""));
        head.write("community", COMMUNITY);
        head.write("keys/admin.pub", "ssh-rsa AAAA admin\n");
        head.write("rpms/README", "");
        head.write("tree/.treeinfo", TREEINFO);
        head.write("files/yaboot", YABOOT);
        head.write("tree/ppc/ppc64/vmlinuz", KERNEL.file());
        head.write("tree/ppc/ppc64/ramdisk.image.gz", [7; 2048]);
        succeed(Command::new("createrepo_c").arg(head.path("tree")));

        let scripted = Netns::new();
        head.network.connect("boot1", &scripted, "eth0");
        for command in [
            "link add wire up address 02:00:00:00:00:01 type bridge",
            "link set boot0 master wire",
            "link set boot1 master wire",
            "address add 10.4.0.1/16 dev wire",
            "address add 10.5.0.1/24 dev lo",
        ] {
            head.network.ip(command);
        }
        let places = (1..=3).flat_map(|rack| (1..=6).map(move |chassis| (rack, chassis)));
        let mut modules = BTreeMap::new();
        let mut addresses = String::new();
        for place @ (rack, chassis) in places {
            let number = rack * 10 + chassis;
            let start = || Module::start(([10, 5, 0, number], 161).into(), Chassis::full(number));
            modules.insert(place, head.network.run(start));
            // A simulated blade cannot configure the device that it shares.
            for slot in 1..=14 {
                let command = format!("address add {}/16 dev eth0\n", address_of(place, slot));
                match (place, slot) == SCRIPTED {
                    true => drop(scripted.ip(&command)),
                    false => addresses += &command,
                }
            }
        }
        head.write("addresses", addresses);
        let batch = format!("-batch {}", head.path("addresses").display());
        head.nodes.ip(&batch);
        crate::ssh::share_one_rsa_key(&head);
        torque.use_dns(&head, "four.test");
        torque.configure_moms(&head, SCRIPTED_NAME);
        head.start();
        Self {
            head,
            modules,
            scripted,
            torque,
            booted: AtomicUsize::new(0),
            running: Mutex::default(),
            myrinet_works: AtomicBool::new(false),
        }
    }

    /// Not sooner than this, so that a slow machine cannot cut a good blade's boot short.
    pub fn run_out_of_patience(&self) {
        let limits = "boot: 5s, install: 5s, reboot: 5s, check: 5s";
        self.head.apply(&inventory(&self.torque, limits));
    }

    pub fn module(&self, rack: u8, chassis: u8) -> &Module {
        &self.modules[&(rack, chassis)]
    }
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
