//! Debian's real installer, from the firmware's first packet to its early command. It goes no
//! further, because the rest of it is fetched from an archive.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use testkit::Background;
use testkit::head::Head;

const INSTALLER: &str = "/usr/lib/debian-installer/images/12/amd64/text/debian-installer/amd64";
const TIMEOUT: Duration = Duration::from_secs(1200);
const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks:
  mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}
services: {dns: {forward: []}}
files: files/
repos:
  debian: {type: files, dir: files/}
systems:
  debian: {installer: preseed, release: bookworm, arch: x86_64, repos: [debian], kernel: linux, initrd: initrd.gz}
nodes:
  n01:
    address: 192.0.2.11
    mac: ["02:00:00:09:00:01", "02:00:00:0a:00:01"]
    system: debian
    root_password_hash: {env: ROOT_HASH}
    kernel_args: ["console=ttyS0"]
"#;

/// It boots from the second of two ports with a link, and its clock is years slow.
#[test]
fn it_fetches_its_preseed_calls_home_sets_its_clock_and_sends_its_log() {
    let mut head = Head::stopped(SITE);
    for file in ["linux", "initrd.gz"] {
        fs::copy(format!("{INSTALLER}/{file}"), head.path("files").join(file)).unwrap();
    }
    for command in [
        "address flush dev eth0",
        "link add switch up type bridge",
        "tuntap add tap0 mode tap",
        "link set tap0 up master switch",
        "link set eth0 master switch",
    ] {
        head.nodes.ip(command);
    }
    head.start();
    head.run("install n01 --yes --no-power");
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args(
        "-accel tcg -m 1024 -nodefaults -display none -rtc base=2020-01-01 \
         -netdev hubport,id=other,hubid=0 -device virtio-net-pci,netdev=other,mac=02:00:00:09:00:01,romfile= \
         -netdev tap,id=boot,ifname=tap0,script=no,downscript=no \
         -device virtio-net-pci,netdev=boot,mac=02:00:00:0a:00:01,bootindex=1 -serial"
            .split_whitespace(),
    );
    qemu.arg(format!("file:{}", head.path("console").display()));
    let _machine = head.nodes.run(|| Background::start(&mut qemu));

    let started = Instant::now();
    let log = loop {
        let log = head.run("log --installer n01");
        if log.contains("seconds off the head's; setting it") {
            break log;
        }
        if started.elapsed() > TIMEOUT || head.state("n01") == "failed" {
            let console = fs::read(head.path("console")).unwrap();
            panic!(
                "{}\n{log}",
                String::from_utf8_lossy(&console).escape_debug()
            );
        }
        std::thread::sleep(Duration::from_secs(3));
    };
    assert_eq!(head.node("n01")["step"], "its installer called home");
    assert!(log.contains("/window/********/answers"), "{log}");
    assert!(!log.contains("ROOTHASHMARKER"));
}
