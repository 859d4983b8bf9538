//! The reference site's blades, as the yaboot simulator plays them.

use std::net::Ipv4Addr;
use std::thread;

use super::{has, write_tree};
use crate::support::blade::Blade;
use crate::support::head::Head;
use crate::yaboot::{self, Kernel, Outcome, Version};

const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 4, 1, 21);
const FEDORA_12: &str = "1.3.14 (Red Hat 1.3.14-23.fc12)";
const TREEINFO: &str = "[general]\nfamily = Fedora\nversion = 12\narch = ppc64\n\
    [images-ppc64]\nkernel = ppc/ppc64/vmlinuz\ninitrd = ppc/ppc64/ramdisk.image.gz\n";

/// With MACs and a local tree, and without the directory and the batch system.
fn four() -> String {
    let site = include_str!("../../../inventory/four.yaml");
    let left_out = |part: &&str| part.starts_with("ldap:") || part.starts_with("batch:");
    let parts: Vec<_> = site.split("\n\n").filter(|part| !left_out(part)).collect();
    let mac = |port| format!("'00:0d:60:{{rack:02x}}:{{chassis:02x}}:{{slot*2+{port}:02x}}'");
    let macs = format!("profile: js20\n            mac: [{}, {}]", mac(0), mac(1));
    let upstream = r#"url: "https://mirror.example.org/fedora/releases/12/Fedora/ppc64/os""#;
    let site = parts.join("\n\n").replace(upstream, "dir: tree/");
    site.replace("profile: js20", &macs) + "\n"
}

fn stopped() -> Head {
    let head = Head::stopped(&four());
    head.network.ip("address add 10.4.0.1/16 dev boot0");
    head.nodes.ip("address add 10.4.1.21/16 dev eth0");
    head.write("keys/admin.pub", "ssh-rsa AAAA admin\n");
    head.write("rpms/README", "");
    write_tree(&head, TREEINFO);
    head.write("tree/ppc/ppc64/vmlinuz", yaboot::Elf::VMLINUX.file());
    head.write("tree/ppc/ppc64/ramdisk.image.gz", [7; 2048]);
    write_yaboot(&head, FEDORA_12);
    head
}

fn serving() -> Head {
    let mut head = stopped();
    head.start();
    head
}

fn write_yaboot(head: &Head, version: &str) {
    let yaboot = format!("\x7fELF\0Welcome to yaboot version {version}\n\0");
    head.write("tree/ppc/chrp/yaboot", yaboot);
}

fn blade(rack: u8, chassis: u8, slot: u8, port: u8) -> yaboot::Blade<'static> {
    yaboot::Blade {
        device: "eth0",
        mac: [0, 0x0d, 0x60, rack, chassis, slot * 2 + port],
        yaboot: Version::FEDORA_12,
    }
}

fn started(outcome: Outcome) -> Kernel {
    match outcome {
        Outcome::Started(kernel) => kernel,
        other => panic!("no kernel was started: {other:?}"),
    }
}

#[test]
fn a_blade_goes_from_bootp_to_its_kickstart_and_its_report_and_then_boots_from_disk() {
    let head = serving();
    let second_port = blade(1, 1, 1, 1);
    let power_on = || head.nodes.run(|| second_port.power_on());
    assert_eq!(power_on(), Outcome::NextDevice);

    head.run("install r1c1b01 --yes --no-power");
    let kernel = started(power_on());
    assert_eq!(kernel.initrd, [7; 2048]);
    // F23
    has(&kernel.command_line, "BOOTIF=01-00-0d-60-01-01-03 ");
    has(&kernel.command_line, "ksdevice=00:0d:60:01:01:03");

    let node = Blade {
        network: &head.nodes,
        mac: second_port.mac,
        address: kernel.address,
    };
    let mut arguments = kernel.command_line.split(' ');
    let answers = arguments.find_map(|word| word.strip_prefix("ks=")).unwrap();
    let (status, kickstart) = node.as_user(answers, None);
    assert_eq!(status, 200, "{kickstart}");
    has(&kickstart, "r1c1b01");

    let window = answers.strip_suffix("/answers").unwrap();
    let tell = |action, body| {
        let (status, text) = node.as_root(&format!("{window}/{action}"), body);
        assert_eq!(status, 200, "{action}: {text}");
        text
    };
    tell("erase", Some("disk sda"));
    let key = crate::support::blade::node_key(&tell("secrets", None));
    tell("done", Some(""));

    assert_eq!(power_on(), Outcome::NextDevice);
    let report = "cpus 2\nmemory_kib 4100000\nkernel 2.6.31\nprobe myrinet 0\n";
    for (route, rest) in [("hello", ""), ("report", report)] {
        let body = format!("key {key}\nboot first\n{rest}");
        let (status, text) = node.as_user(&format!("http://10.4.0.1/node/v1/{route}"), Some(&body));
        assert_eq!(status, 200, "{route}: {text}");
    }
    head.reaches("r1c1b01", "ready", "");
}

#[test]
fn every_name_that_yaboot_searches_has_the_config_and_only_whole_boots_are_attempts() {
    let head = serving();
    head.run("install r1c1b01 --yes --no-power");
    let mut first_port = blade(1, 1, 1, 0);
    let names = first_port.config_names(ADDRESS);
    let load = |name: &String| head.nodes.run(|| first_port.load(name)).unwrap();
    let configs: Vec<_> = names.iter().map(load).collect();
    assert_eq!(configs, vec![configs[0].clone(); 10]);

    // The oldest yaboot's limits, which our own config must stay within.
    first_port.yaboot.has_host_names = false;
    first_port.yaboot.longest_value = 199;
    let power_on = || head.nodes.run(|| first_port.power_on());
    for _ in 0..3 {
        has(
            &started(power_on()).command_line,
            "ksdevice=00:0d:60:01:01:02",
        );
    }
    assert_eq!(power_on(), Outcome::NextDevice);
    head.reaches("r1c1b01", "failed", "3 times");
}

#[test]
fn all_252_blades_boot_at_once_each_into_its_own_window() {
    let head = serving();
    let slots = |rack| (1..=6).flat_map(move |c| (1..=14).map(move |slot| (rack, c, slot)));
    let places: Vec<(u8, u8, u8)> = (1..=3).flat_map(slots).collect();
    let line = |(rack, chassis, slot): &(u8, u8, u8)| {
        format!(
            "address replace 10.4.{rack}.{}/16 dev eth0\n",
            chassis * 20 + slot
        )
    };
    head.write("addresses", places.iter().map(line).collect::<String>());
    (head.nodes).ip(&format!("-batch {}", head.path("addresses").display()));
    head.run("install @js20 --yes --no-power");

    let mut windows = head.nodes.run(|| {
        let boot = |&(rack, chassis, slot): &_| {
            thread::spawn(move || started(blade(rack, chassis, slot, 1).power_on()))
        };
        let blades: Vec<_> = places.iter().map(boot).collect();
        let window = |kernel: Kernel| {
            let mut arguments = kernel.command_line.split(' ');
            arguments
                .find(|word| word.starts_with("ks="))
                .map(String::from)
        };
        Vec::from_iter(blades.into_iter().map(|one| window(one.join().unwrap())))
    });
    windows.sort();
    windows.dedup();
    assert_eq!(windows.len(), 252);
    let status = head.run("status --json");
    // The step may be that of a late copy of a BOOTP request, which must cost no attempt.
    assert_eq!(status.matches(r#""attempts":1,"#).count(), 252);
}

#[test]
fn check_refuses_what_this_version_of_yaboot_would_choke_on() {
    let head = stopped();
    let long = format!("cpus: 2\n    kernel_args: [{}]", "x".repeat(100));
    head.write("site.yaml", four().replace("cpus: 2", &long));
    head.write("tree/ppc/ppc64/ramdisk.image.gz", vec![0; (6 << 20) + 1]);
    head.run("check");

    write_yaboot(&head, "1.3.14");
    let messages = head.messages("check", 1);
    has(&messages, "yaboot 1.3.14 drops a config with one over 199");
    has(&messages, "the initrd has 6291457 bytes");

    write_yaboot(&head, FEDORA_12);
    head.write("tree/ppc/ppc64/vmlinuz", b"\x1f\x8b compressed");
    has(&head.messages("check", 1), "not an ELF file");
}

#[test]
fn a_tree_without_yaboot_is_named_by_check_and_stops_install() {
    let mut head = stopped();
    std::fs::remove_file(head.path("tree/ppc/chrp/yaboot")).unwrap();
    has(&head.messages("check", 0), "ppc/chrp/yaboot");
    head.start();
    let refusal = head.messages("install r1c1b01 --yes --no-power", 1);
    has(&refusal, "the loader yaboot is not on this machine");
    assert_eq!(head.state("r1c1b01"), "declared");
}
