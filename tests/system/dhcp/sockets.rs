//! Binding, interfaces and waiting for the disk, over veth.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;

use provision::lifecycle::{Firmware, WireEvent};
use provision::services::dhcp::Server;
use testkit::dhcp::*;
use testkit::{Netns, eventually};

use super::site::*;

const OTHER_HEAD: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 1);
const OTHER_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 13);
const N03: [u8; 6] = mac(3);

/// A machine whose `eth0` is wired to a new interface of the head.
pub fn machine_on(head: &Netns, device: &str, address: Ipv4Addr) -> Netns {
    let machine = Netns::new();
    head.connect(device, &machine, "eth0");
    head.ip(&format!("address add {address}/24 dev {device}"));
    // A packet sent before the link is up would be lost.
    eventually("the link is up", || {
        let links = head.ip(&format!("link show {device}")) + &machine.ip("link show eth0");
        (links.matches("state UP").count() == 2).then_some(())
    });
    machine
}

fn client_on(head: &Netns, device: &str, address: Ipv4Addr) -> (Netns, Client) {
    let machine = machine_on(head, device, address);
    let client = machine.run(|| Client::bind("eth0", 68));
    (machine, client)
}

fn add_other_network(daemon: &Daemon) {
    daemon.apply(|site, nodes| {
        (site.networks).push(network("other", "203.0.113.0/24", OTHER_HEAD));
        nodes.push(node("n03", OTHER_ADDRESS, N03));
    });
}

fn bind_error(namespace: &Netns, head: Ipv4Addr) -> std::io::Error {
    namespace.run(|| {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(async { Server::bind(head, 67).err().unwrap() })
    })
}

#[test]
fn a_taken_port_is_named() {
    let head = Netns::new();
    let _machine = machine_on(&head, "boot", HEAD);
    let other = head.run(|| UdpSocket::bind("0.0.0.0:67").unwrap());
    // As dhcpd and dnsmasq do.
    (socket2::SockRef::from(&other).set_reuse_address(true)).unwrap();
    let error = bind_error(&head, HEAD);
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().contains("port 67 of boot"), "{error}");
}

#[test]
fn a_head_address_that_no_interface_has_is_named() {
    let error = bind_error(&Netns::new(), HEAD).to_string();
    assert!(error.starts_with("no interface has the address 192.0.2.1;"));
}

#[test]
fn each_interface_serves_its_network_and_the_others_are_silent() {
    let (head, daemon) = (Netns::new(), Daemon::with_pool(100, 150));
    let (_a, boot) = client_on(&head, "boot", HEAD);
    let (_b, other) = client_on(&head, "other", OTHER_HEAD);
    let (_c, campus) = client_on(&head, "campus", Ipv4Addr::new(10, 0, 0, 1));
    add_other_network(&daemon);
    let _serving = daemon.serve(&head, &[HEAD, OTHER_HEAD]);

    campus.broadcast(&Packet::new(DISCOVER, N01).pxe(0));
    campus.broadcast(&Packet::new(DISCOVER, mac(50)));
    other.broadcast(&Packet::new(DISCOVER, N01).pxe(0));
    let offer = other.ask(&Packet::new(DISCOVER, N03));
    assert_eq!(offer.address(), OTHER_ADDRESS);
    let offer = boot.ask(&Packet::new(DISCOVER, STRANGER));
    assert_eq!(offer.address(), local(100));

    assert!(campus.receive_within(Duration::from_millis(100)).is_err());
    assert_eq!(daemon.take_firmware(), []);
    let seen = daemon.sightings("n01");
    assert_eq!(seen, [WireEvent::WrongNetwork("other".into())]);
}

#[test]
fn a_second_head_added_to_an_interface_answers_from_its_own_address() {
    let (head, daemon) = (Netns::new(), Daemon::new());
    let (_machine, client) = client_on(&head, "boot", HEAD);
    let _serving = daemon.serve(&head, &[HEAD]);
    client.ask(&Packet::new(DISCOVER, N01));

    head.ip("address add 203.0.113.1/24 dev boot label boot:1");
    assert_eq!(head.run(|| Server::device_of(OTHER_HEAD)).unwrap(), "boot");
    add_other_network(&daemon);
    for (mac, address, server) in [(N03, OTHER_ADDRESS, OTHER_HEAD), (N01, local(11), HEAD)] {
        client.broadcast(&Packet::new(DISCOVER, mac));
        let (offer, sender) = client.receive();
        assert_eq!((offer.address(), sender), (address, server));
        assert_eq!(offer.get(54), Some(&server.octets()[..]));
    }
}

#[test]
fn every_request_is_answered_while_the_inventory_is_swapped() {
    let (head, daemon) = (Netns::new(), Daemon::new());
    let (_machine, client) = client_on(&head, "boot", HEAD);
    let _serving = daemon.serve(&head, &[HEAD]);
    for mtu in 1400..1420 {
        client.broadcast(&Packet::new(DISCOVER, N01).pxe(0));
        daemon.apply(|site, _| site.networks[0].mtu = Some(mtu));
        assert_eq!(client.receive().0.kind(), Some(OFFER));
        let ack = client.ask(&Packet::new(REQUEST, N01).asking_for(local(11)));
        assert_eq!(ack.get(26), Some(&mtu.to_be_bytes()[..]));
    }
}

#[test]
fn windows_and_leases_wait_for_the_disk_and_hold_up_nothing_else() {
    let (head, daemon) = (Netns::new(), Daemon::with_pool(100, 150));
    let (_machine, client) = client_on(&head, "boot", HEAD);
    let _serving = daemon.serve(&head, &[HEAD]);
    let booting = Packet::new(REQUEST, N01).asking_for(local(11)).pxe(0);
    let leasing = Packet::new(REQUEST, STRANGER).choosing(HEAD);
    let leasing = leasing.asking_for(local(100));

    daemon.disk.send_replace(None);
    client.broadcast(&booting);
    client.broadcast(&leasing);
    assert_eq!(client.ask(&Packet::new(DISCOVER, N01)).kind(), Some(OFFER));
    assert_eq!(daemon.sightings("n01"), []);

    daemon.disk.send_replace(Some(true));
    let mut addresses = [(); 2].map(|()| client.receive().0.address());
    addresses.sort();
    assert_eq!(addresses, [local(11), local(100)]);

    daemon.disk.send_replace(None);
    client.broadcast(&booting);
    client.broadcast(&leasing);
    let all_waiting = |count| (daemon.disk.receiver_count() == count).then_some(());
    eventually("both wait for the disk", || all_waiting(2));
    daemon.disk.send_replace(Some(false));
    eventually("both have given up", || all_waiting(0));
    assert_eq!(client.ask(&Packet::new(DISCOVER, N01)).kind(), Some(OFFER));
    assert_eq!(daemon.sightings("n01"), [WireEvent::Addressed]);
}

#[test]
fn replies_that_go_out_together_arrive_one_by_one_at_their_own_relays() {
    let (head, daemon) = (Netns::new(), Daemon::new());
    let machine = machine_on(&head, "boot", HEAD);
    let relays = [local(2), local(3)];
    daemon.apply(|site, nodes| {
        site.networks[0].relays = relays.into();
        // Every tenth gets a longer reply.
        let name = |n: u8| format!("n{n}{}", if n.is_multiple_of(10) { "-longer" } else { "" });
        nodes.extend((100..200).map(|n| node(&name(n), local(n), mac(n))));
    });
    let sockets = relays.map(|relay| {
        machine.ip(&format!("address add {relay}/24 dev eth0"));
        let socket = machine.run(|| UdpSocket::bind((relay, 67)).unwrap());
        (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
        socket
    });
    let _serving = daemon.serve(&head, &[HEAD]);
    let request = |n: u8| {
        let request = Packet::new(REQUEST, mac(n)).asking_for(local(n)).pxe(0);
        request.via(relays[usize::from(n % 2)])
    };

    // The disk holds them back, so that all are ready at once.
    daemon.disk.send_replace(None);
    for n in 100..200 {
        let socket = &sockets[usize::from(n % 2)];
        socket.send_to(&request(n).0, (HEAD, 67)).unwrap();
    }
    eventually("all wait for the disk", || {
        (daemon.disk.receiver_count() == 100).then_some(())
    });
    daemon.disk.send_replace(Some(true));
    for (first, socket) in (100..).zip(&sockets) {
        let receive = |_| {
            let mut buffer = [0; 4096];
            let length = socket.recv(&mut buffer).unwrap();
            Packet(buffer[..length].to_vec())
        };
        let mut replies = Vec::from_iter((0..50).map(receive));
        replies.sort_by_key(Packet::address);
        let expected = (first..200).step_by(2).map(|n| daemon.reply(&request(n)));
        assert_eq!(replies, Vec::from_iter(expected));
    }
    eventually("each counts as addressed", || {
        let is_seen = |n| daemon.sightings(&format!("n{n}")) == [WireEvent::Addressed];
        (101..110).all(is_seen).then_some(())
    });
}

#[test]
fn junk_a_users_request_and_a_failed_send_leave_the_service_running() {
    let (head, daemon) = (Netns::new(), Daemon::new());
    let (machine, client) = client_on(&head, "boot", HEAD);
    let _serving = daemon.serve(&head, &[HEAD]);
    let user = machine.run(|| Client::bind("eth0", 4011));
    user.broadcast(&Packet::new(DISCOVER, N01).pxe(7));
    client.broadcast(&Packet(Vec::new()));
    client.broadcast(&Packet(vec![1; 1400]));
    assert_eq!(client.ask(&Packet::new(DISCOVER, N01)).file(), "");

    // The kernel refuses to send from an address that the head has lost.
    head.ip("address add 203.0.113.1/24 dev boot");
    add_other_network(&daemon);
    client.ask(&Packet::new(DISCOVER, N03));
    head.ip("address delete 203.0.113.1/24 dev boot");
    client.broadcast(&Packet::new(REQUEST, N03).asking_for(OTHER_ADDRESS));
    let offer = client.ask(&Packet::new(DISCOVER, N01).pxe(0));
    assert_eq!(offer.address(), local(11));
    assert_eq!(daemon.sightings("n03"), []);
    assert_eq!(daemon.take_firmware(), [Firmware::Bios]);
}
