//! The reference site, with a made-up Fedora 12 tree.

use std::net::Ipv4Addr;

use testkit::head::Head;
use testkit::simulators::yaboot::{Elf, Kernel, Outcome};

use super::counterpart::Yaboot;
use super::write_tree;

/// Of `r1c1b01`.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 4, 1, 21);
pub const KERNEL: &str = "tree/ppc/ppc64/vmlinuz";
pub const INITRD: &str = "tree/ppc/ppc64/ramdisk.image.gz";
pub const YABOOT: &str = "tree/ppc/chrp/yaboot";
const TREEINFO: &str = "[general]\nfamily = Fedora\nversion = 12\narch = ppc64\n\
    [images-ppc64]\nkernel = ppc/ppc64/vmlinuz\ninitrd = ppc/ppc64/ramdisk.image.gz\n";

/// With MACs and a local tree, and without the directory and the batch system.
pub fn four() -> String {
    let site = include_str!("../../../inventory/four.yaml");
    let left_out = |part: &&str| part.starts_with("ldap:") || part.starts_with("batch:");
    let parts: Vec<_> = site.split("\n\n").filter(|part| !left_out(part)).collect();
    let mac = |port| format!("'00:0d:60:{{rack:02x}}:{{chassis:02x}}:{{slot*2+{port}:02x}}'");
    let macs = format!("profile: js20\n            mac: [{}, {}]", mac(0), mac(1));
    let upstream = r#"url: "https://mirror.example.org/fedora/releases/12/Fedora/ppc64/os""#;
    let site = parts.join("\n\n").replace(upstream, "dir: tree/");
    site.replace("profile: js20", &macs) + "\n"
}

pub fn mac(rack: u8, chassis: u8, slot: u8, port: u8) -> [u8; 6] {
    [0, 0x0d, 0x60, rack, chassis, slot * 2 + port]
}

/// Bytes in which a block that is lost or out of place shows.
pub fn initrd(size: usize) -> Vec<u8> {
    (0..size).map(|at| (at % 251) as u8).collect()
}

pub fn stopped(yaboot: &Yaboot) -> Head {
    let head = Head::stopped(&four());
    head.network.ip("address add 10.4.0.1/16 dev boot0");
    head.nodes.ip("address add 10.4.1.21/16 dev eth0");
    head.write("keys/admin.pub", "ssh-rsa AAAA admin\n");
    head.write("rpms/README", "");
    write_tree(&head, TREEINFO);
    head.write(KERNEL, Elf::VMLINUX.file());
    head.write(INITRD, initrd(2048));
    head.write(YABOOT, yaboot.file());
    head
}

pub fn serving(yaboot: &Yaboot) -> Head {
    let mut head = stopped(yaboot);
    head.start();
    head
}

#[track_caller]
pub fn started(outcome: Outcome) -> Kernel {
    match outcome {
        Outcome::Started(kernel) => kernel,
        other => panic!("no kernel was started: {other:?}"),
    }
}
