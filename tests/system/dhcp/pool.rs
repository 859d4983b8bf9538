//! Addresses for machines that are not in the inventory.

use std::net::Ipv4Addr;

use provision::inventory::HardwareAddress;
use provision::services::dhcp::Silence;
use testkit::dhcp::*;

use super::site::*;

const LEASE_SECONDS: u64 = 12 * 3600;

fn offered(daemon: &Daemon, mac: [u8; 6]) -> Option<Ipv4Addr> {
    let answer = daemon.answer(&Packet::new(DISCOVER, mac)).ok()?;
    Some(Packet(answer.packet).address())
}

fn taking(mac: [u8; 6], address: Ipv4Addr) -> Packet {
    Packet::new(REQUEST, mac).choosing(HEAD).asking_for(address)
}

fn lease(daemon: &Daemon, mac: [u8; 6]) -> Option<Ipv4Addr> {
    let address = offered(daemon, mac)?;
    let answer = daemon.answer(&taking(mac, address)).unwrap();
    assert!(answer.needs_saving);
    assert_eq!(Packet(answer.packet).kind(), Some(ACK));
    let holder = daemon.stored()[&address].client;
    assert_eq!(holder, Some(HardwareAddress::Ethernet(mac)));
    Some(address)
}

#[test]
fn a_stranger_gets_no_boot_file_and_without_a_pool_nothing() {
    let request = Packet::new(DISCOVER, STRANGER).pxe(0);
    let unknown = Silence::UnknownClient(HardwareAddress::Ethernet(STRANGER));
    assert_eq!(Daemon::new().silence(&request), unknown);
    assert_eq!(Daemon::new().silence(&taking(STRANGER, local(9))), unknown);

    let daemon = Daemon::with_pool(100, 150);
    let offer = daemon.reply(&request);
    assert_eq!((offer.address(), offer.file()), (local(100), ""));
    assert_eq!(daemon.silence(&Packet::bootp(STRANGER)), unknown);
    assert_eq!(daemon.take_firmware(), []);
}

#[test]
fn a_fixed_address_is_never_leased() {
    let daemon = Daemon::with_pool(0, 12);
    daemon.apply(|site, _| site.networks[0].gateway = Some(local(2)));
    for fixed in [0, 1, 2, 11] {
        let reply = daemon.reply(&taking(STRANGER, local(fixed)));
        assert_eq!(reply.kind(), Some(NAK));
    }
    let leased: Vec<_> = (50..70).filter_map(|n| lease(&daemon, mac(n))).collect();
    assert_eq!(leased, [3, 4, 5, 6, 7, 8, 9, 10, 12].map(local));
    let silence = daemon.silence(&Packet::new(DISCOVER, STRANGER));
    assert_eq!(silence, Silence::PoolFull("boot".into()));
}

#[test]
fn a_lease_that_the_inventory_no_longer_allows_is_not_renewed() {
    let edits: [fn(&Daemon); _] = [
        |daemon| daemon.apply(|site, _| site.networks[0].pool = Some(local(101)..=local(150))),
        |daemon| daemon.apply(|site, _| site.networks[0].pool = None),
        |daemon| daemon.apply(|_, nodes| nodes[0].address = local(100)),
        |daemon| daemon.apply(|_, nodes| nodes.push(node("n03", local(13), STRANGER))),
    ];
    for edit in edits {
        let daemon = Daemon::with_pool(100, 150);
        let renewal = Packet::new(REQUEST, STRANGER).using(lease(&daemon, STRANGER).unwrap());
        assert_eq!(daemon.reply(&renewal).kind(), Some(ACK));
        edit(&daemon);
        assert_eq!(daemon.reply(&renewal).kind(), Some(NAK));
        assert_ne!(offered(&daemon, STRANGER), Some(local(100)));
    }
}

#[test]
fn leases_survive_a_restart_and_so_does_an_exchange_in_progress() {
    let daemon = Daemon::with_pool(100, 150);
    assert_eq!(lease(&daemon, mac(50)), Some(local(100)));
    assert_eq!(offered(&daemon, mac(51)), Some(local(101)));
    daemon.restart();
    assert_eq!(daemon.reply(&taking(mac(51), local(101))).kind(), Some(ACK));
    assert_eq!(daemon.reply(&taking(mac(52), local(100))).kind(), Some(NAK));
    assert_eq!(offered(&daemon, mac(52)), Some(local(102)));
    assert_eq!(offered(&daemon, mac(50)), Some(local(100)));
}

#[test]
fn one_machine_cannot_take_a_second_address() {
    let daemon = Daemon::with_pool(100, 150);
    lease(&daemon, STRANGER);
    let reboot = Packet::new(REQUEST, STRANGER).asking_for(local(101));
    assert_eq!(daemon.reply(&reboot).kind(), Some(NAK));
    assert_eq!(daemon.reply(&reboot.choosing(HEAD)).kind(), Some(NAK));
}

#[test]
fn an_offer_lapses_in_a_minute_and_a_lease_at_its_end() {
    let daemon = Daemon::with_pool(100, 100);
    offered(&daemon, mac(50)).unwrap();
    assert_eq!(offered(&daemon, mac(51)), None);
    daemon.let_pass(60);
    lease(&daemon, mac(51)).unwrap();
    // Starting over does not cut its lease down to an offer.
    offered(&daemon, mac(51)).unwrap();
    daemon.let_pass(LEASE_SECONDS - 1);
    assert_eq!(offered(&daemon, mac(50)), None);
    daemon.let_pass(1);
    assert_eq!(lease(&daemon, mac(50)), Some(local(100)));
    assert_eq!(offered(&daemon, mac(51)), None);
}

#[test]
fn only_the_holder_can_release_or_decline() {
    let daemon = Daemon::with_pool(100, 100);
    let address = lease(&daemon, STRANGER).unwrap();
    let before = daemon.stored();
    daemon.silence(&Packet::new(RELEASE, mac(50)).using(address));
    daemon.silence(&Packet::new(DECLINE, mac(50)).asking_for(address));
    assert_eq!(daemon.stored(), before);

    daemon.silence(&Packet::new(RELEASE, STRANGER).using(address));
    assert!(daemon.stored().is_empty());
    assert_eq!(lease(&daemon, mac(50)), Some(address));
}

#[test]
fn a_declined_address_is_held_back_for_an_hour_even_over_a_restart() {
    let daemon = Daemon::with_pool(100, 100);
    let address = lease(&daemon, STRANGER).unwrap();
    daemon.silence(&Packet::new(DECLINE, STRANGER).asking_for(address));
    daemon.restart();
    daemon.let_pass(3599);
    assert_eq!(offered(&daemon, STRANGER), None);
    daemon.let_pass(1);
    assert_eq!(offered(&daemon, STRANGER), Some(address));
}

#[test]
fn each_network_has_its_own_pool_and_one_mac_can_be_in_both() {
    let daemon = Daemon::with_pool(100, 150);
    daemon.apply(|site, _| site.networks[1].pool = Some(routed(100)..=routed(110)));
    lease(&daemon, STRANGER).unwrap();
    let offer = daemon.reply(&Packet::new(DISCOVER, STRANGER).via(RELAY));
    assert_eq!(offer.address(), routed(100));
    daemon.reply(&taking(STRANGER, routed(100)).via(RELAY));
    for address in [local(100), routed(100)] {
        let reply = daemon.reply(&Packet::new(REQUEST, STRANGER).using(address));
        assert_eq!((reply.kind(), reply.address()), (Some(ACK), address));
    }
}
