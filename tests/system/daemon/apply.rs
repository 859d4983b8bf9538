//! Changing the inventory under a running daemon.

use std::net::{SocketAddrV4, TcpListener};
use std::process::Command;
use std::thread;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use testkit::dhcp::{Client, DISCOVER, Packet};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::Blade;
use testkit::{eventually, succeed, tftp_fetch};

use super::has;

fn resolve(head: &Head, name: &str) -> String {
    let mut dig = Command::new("dig");
    dig.args(["+short", "@192.0.2.1", &format!("{name}.cluster.test")]);
    head.nodes.run(|| succeed(&mut dig)).trim().to_owned()
}

#[test]
fn no_request_is_dropped_by_twenty_applies() {
    let head = Head::serving(SITE);
    let large: Vec<u8> = (0..4_000_000u32).map(|i| (i % 251) as u8).collect();
    head.write("files/large", &large);
    let n01 = Blade::new(&head.nodes, 1);
    thread::scope(|scope| {
        let applying = scope.spawn(|| {
            for round in 0..20 {
                head.apply(&format!("{SITE}  n02: {{features: [round{round}]}}\n"));
            }
        });
        let server = SocketAddrV4::new([192, 0, 2, 1].into(), 69);
        let fetch = move || tftp_fetch(n01.address, server, "large");
        let fetching = scope.spawn(move || n01.network.run(fetch));
        // The client never asks twice, so one lost answer fails the test.
        while !applying.is_finished() {
            has(&n01.boot_script(), "boots from its disk");
        }
        assert!(fetching.join().unwrap().unwrap() == large);
    });
}

#[test]
fn every_service_changes_together_and_a_bad_file_changes_nothing() {
    let mut head = Head::serving(SITE);
    head.run("install n01 --yes");
    let change = "  n01: {mac: \"02:00:00:0a:00:99\", boot: memory, aliases: [spare]}\n";
    has(&head.apply(&format!("{SITE}{change}")), "disarmed: n01");
    let in_service = |head: &Head| {
        let mut n01 = Blade::new(&head.nodes, 1);
        let old = Packet::new(DISCOVER, n01.mac).pxe(0);
        let offer = head.nodes.run(|| Client::bind("eth0", 68).ask(&old));
        assert!(offer.address() != n01.address && offer.file().is_empty());
        n01.mac[5] = 0x99;
        assert!(n01.netboot().is_some());
        has(&resolve(head, "spare"), "192.0.2.11");
    };
    in_service(&head);

    for bad in ["", "nodes: [unclosed"] {
        head.write("site.yaml", bad);
        has(&head.messages("apply", 1), "site.yaml");
        has(&head.run("status"), "the last good inventory is in service");
        in_service(&head);
    }
    head.restart();
    has(&head.run("status"), "differs from the inventory in service");
    in_service(&head);
}

#[test]
fn sighup_applies_and_rollback_returns() {
    let head = Head::serving(SITE);
    has(
        &head.messages("apply --rollback", 1),
        "no earlier inventory",
    );
    head.write("site.yaml", SITE.replace("n[01-03]", "n[01-04]"));
    kill(Pid::from_raw(head.pid() as i32), Signal::SIGHUP).unwrap();
    eventually("n04 resolves", || {
        (resolve(&head, "n04") == "192.0.2.14").then_some(())
    });
    has(&head.messages("apply --rollback", 0), "removed: n04");
    assert_eq!(resolve(&head, "n04"), "");
}

#[test]
fn an_installed_node_is_not_removed_or_readdressed_unless_forced() {
    let head = Head::serving(SITE);
    head.run("install n01 --yes");
    Blade::new(&head.nodes, 1).install();
    head.write(
        "site.yaml",
        format!("{SITE}  n01: {{address: 192.0.2.50}}\n"),
    );
    has(&head.messages("apply", 1), "would readdress n01");
    for (boot, harm) in [
        ("external", "stop managing n01"),
        ("memory", "change `boot` on n01"),
    ] {
        head.write("site.yaml", format!("{SITE}  n01: {{boot: {boot}}}\n"));
        has(&head.messages("apply", 1), harm);
    }
    head.write("site.yaml", SITE.replace("n[01-03]", "n[02-03]"));
    has(&head.messages("apply", 1), "would remove or rename n01");
    assert_eq!(resolve(&head, "n01"), "192.0.2.11");
    has(&head.messages("apply --force", 0), "removed: n01");
    head.run("apply --rollback");
    assert_eq!(head.state("n01"), "rebooting");
}

#[test]
fn a_new_network_is_served_at_once_unless_its_port_is_taken() {
    let head = Head::serving(SITE);
    head.network.connect("boot1", &head.nodes, "eth1");
    head.network.ip("address add 198.51.100.1/24 dev boot1");
    let second =
        "  lab: {subnet: 198.51.100.0/24, head: 198.51.100.1, pool: 198.51.100.9-198.51.100.9}\n";
    head.write(
        "site.yaml",
        SITE.replace("services:", &format!("{second}services:")),
    );
    let taken = head
        .network
        .run(|| TcpListener::bind("198.51.100.1:80").unwrap());
    has(&head.messages("apply", 1), "198.51.100.1 port 80");
    drop(taken);
    head.run("apply");
    let request = Packet::new(DISCOVER, [2, 0, 0, 0xff, 0, 1]);
    let offer = head.nodes.run(|| Client::bind("eth1", 68).ask(&request));
    assert_eq!(offer.address().octets(), [198, 51, 100, 9]);
}

#[test]
fn a_stored_inventory_that_cannot_be_served_has_a_way_out() {
    let mut head = Head::serving(SITE);
    head.kill();
    let no_low_ports = [
        "setpriv",
        "--bounding-set=-net_bind_service",
        "--inh-caps=-all",
    ];
    let mut serve = head.command_behind(&[&["timeout", "60"], &no_low_ports[..]].concat(), "serve");
    let ended = head.network.run(|| serve.output().unwrap());
    assert_eq!(ended.status.code(), Some(1));
    has(
        &String::from_utf8_lossy(&ended.stderr),
        "`serve --apply` starts from the files",
    );
}
