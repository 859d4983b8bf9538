//! Machines with no manager to tell their MACs, and managers that ask for an address.

use std::fs::{self, File};
use std::net::Ipv4Addr;

use serde_json::{Value, json};
use testkit::dhcp::{Client, DISCOVER, Packet, REQUEST};
use testkit::head::{Head, SITE};
use testkit::{Background, eventually};

use super::{ask, has, macs};

fn site(instead_of_mac: &str) -> String {
    SITE.replace(r#"mac: "02:00:00:0a:00:{n:02x}","#, instead_of_mac)
}

fn netboot(number: u8) -> Packet {
    Packet::new(DISCOVER, [2, 0, 0, 0, 0, number]).pxe(0)
}

fn on_port(packet: Packet, port: u8) -> Packet {
    packet.option(82, format!("\x01\x04ge/{port}\x02\x03SW1").as_bytes())
}

fn unknown(head: &Head) -> Vec<Value> {
    let listed = serde_json::from_str::<Value>(&head.run("discover --unknown --json"));
    listed.unwrap()["machines"].as_array().unwrap().clone()
}

fn host_number(reply: Packet) -> u8 {
    reply.address().octets()[3]
}

#[test]
fn a_switch_port_binds_an_unbound_node_once_and_only_for_firmware_that_we_can_trust() {
    let mut head = Head::serving(&site("switch: {name: sw1, port: 'ge/{n}'},"));
    let user = head.nodes.run(|| Client::bind("eth0", 6868));
    user.broadcast(&on_port(netboot(7), 2));
    let undeclared_relay = head.nodes.run(|| Client::bind("eth0", 67));
    undeclared_relay.broadcast(&on_port(netboot(8).via(Ipv4Addr::new(192, 0, 2, 13)), 2));
    let bmc = Packet::new(DISCOVER, [2, 0, 0, 0, 0, 9]).option(60, b"bmc\x1b[2J");
    assert!(host_number(ask(&head, &on_port(bmc, 2))) >= 200);
    assert_eq!(macs(&head, "n02"), json!([]));

    assert_eq!(host_number(ask(&head, &on_port(netboot(1), 2))), 12);
    let table = head.run("discover --unknown");
    assert_eq!(table.lines().count(), 3, "{table}");
    has(&table, "02:00:00:00:00:09  mgmt     SW1     ge/2");
    has(&table, r"bmc\u{1b}[2J");
    head.restart();
    assert!(host_number(ask(&head, &on_port(netboot(2), 2))) >= 200);
    assert_eq!(macs(&head, "n02"), json!(["02:00:00:00:00:01"]));
    assert_eq!(head.state("n02"), "declared");

    has(&head.messages("discover n02 --forget", 1), "add --yes");
    head.run("discover n02 --forget --yes");
    assert_eq!(host_number(ask(&head, &on_port(netboot(2), 2))), 12);
}

#[test]
fn a_port_that_two_nodes_share_binds_neither() {
    let head = Head::serving(&site("switch: {name: sw1, port: ge/1},"));
    assert!(host_number(ask(&head, &on_port(netboot(1), 1))) >= 200);
    assert_eq!(
        unknown(&head)[0]["switch"],
        json!({"name": "SW1", "port": "ge/1"})
    );
}

#[test]
fn a_machine_from_the_list_is_bound_by_hand_in_any_spelling() {
    let head = Head::serving(&site("").replace("n03: {", "n03: {mac: '02:00:00:00:00:03', "));
    let leased = ask(&head, &netboot(1)).address();
    assert_eq!(unknown(&head)[0]["mac"], "02:00:00:00:00:01");
    has(
        &head.messages("discover", 1),
        "n[01-02]: no manager tells its MAC",
    );
    assert_eq!(
        head.run("discover n01 --mac 0200.0000.0001"),
        "n01: bound\n"
    );
    assert!(unknown(&head).is_empty());
    assert_eq!(head.node("n01")["reason"], Value::Null);
    let renewal = Packet::new(REQUEST, [2, 0, 0, 0, 0, 1]).asking_for(leased);
    assert_eq!(ask(&head, &renewal).kind(), Some(testkit::dhcp::NAK));
    assert_eq!(host_number(ask(&head, &netboot(1))), 11);

    for (arguments, cause) in [
        ("n02 --mac 02-00-00-00-00-01 --yes", "is bound to n01"),
        ("n02 --mac 02:00:00:00:00:03 --yes", "is the `mac` of n03"),
        ("n03 --mac 02:00:00:00:00:04 --yes", "change it there"),
        ("n02 --mac ff:ff:ff:ff:ff:ff", "no machine can have"),
        ("n[01-02] --mac 02:00:00:00:00:04", "name one"),
        ("n01 --mac 02:00:00:00:00:04", "add --yes"),
    ] {
        has(&head.messages(&format!("discover {arguments}"), 1), cause);
    }
    assert_eq!(macs(&head, "n01"), json!(["02:00:00:00:00:01"]));
    head.messages("discover --mac 02:00:00:00:00:04", 2);
}

#[test]
fn machines_are_bound_in_the_order_that_they_netboot() {
    let head = Head::serving(&site(""));
    ask(&head, &netboot(9));
    let mut command = head.command("discover n[01-02] --in-order");
    command.stderr(File::create(head.path("said")).unwrap());
    let mut binding = Background::start(&mut command);
    let says = |text: &str| {
        let said = || fs::read_to_string(head.path("said")).unwrap();
        eventually(text, || said().contains(text).then_some(()));
    };
    let of_machine = |packet: Packet, uuid| packet.option(97, &[uuid; 17]);
    says("Switch on n01");
    ask(&head, &netboot(9));
    ask(&head, &Packet::new(DISCOVER, [2, 0, 0, 0, 0, 8]));
    ask(&head, &of_machine(netboot(5), 1));
    says("Switch on n02");
    ask(&head, &of_machine(netboot(6), 1));
    says("has the UUID of n01");
    ask(&head, &of_machine(netboot(3), 2));
    assert!(eventually("it ends", || binding.0.try_wait().unwrap()).success());
    assert_eq!(macs(&head, "n01"), json!(["02:00:00:00:00:05"]));
    assert_eq!(macs(&head, "n02"), json!(["02:00:00:00:00:03"]));
}

#[test]
fn a_manager_with_a_mac_gets_its_address_and_its_name_and_nothing_to_boot() {
    let manager =
        "manager: {type: ipmi, address: '192.0.2.100+{n}', mac: '02:00:00:00:00:{n:02x}'},";
    let head = Head::serving(&site(manager));
    let offer = ask(&head, &netboot(2));
    assert_eq!((offer.get(12), offer.file()), (Some(&b"n02-bmc"[..]), ""));
    assert_eq!(host_number(offer), 102);
    assert!(unknown(&head).is_empty());
    has(
        &head.messages("discover n01 --mac 02:00:00:00:00:02", 1),
        "`mac` of n02-bmc",
    );

    head.write("site.yaml", site(&manager.replace("192.0.2", "198.51.100")));
    has(&head.messages("check", 0), "we serve no DHCP");
    head.write(
        "site.yaml",
        site(&format!("{manager} mac: '02:00:00:00:00:{{n:02x}}',")),
    );
    has(&head.messages("check", 1), "have the same MAC");
}
