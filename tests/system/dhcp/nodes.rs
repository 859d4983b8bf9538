//! Addresses and options for declared nodes.

use std::net::SocketAddrV4;

use provision::inventory::HardwareAddress;
use provision::lifecycle::WireEvent;
use provision::services::dhcp::Silence;
use testkit::dhcp::*;

use super::site::*;

#[test]
fn an_offer_describes_the_network() {
    let daemon = Daemon::new();
    daemon.apply(|site, _| {
        let network = &mut site.networks[0];
        network.gateway = Some(local(254));
        network.mtu = Some(9000);
        network.ntp = vec![local(5), local(6)];
        network.search = vec!["example".into()];
    });
    let request = Packet::new(DISCOVER, N01).with(10, &[0x80, 0]);
    let offer = daemon.reply(&request);
    assert_eq!(offer.0[..12], request.clone().with(0, &[2]).0[..12]);
    assert_eq!((offer.address(), &offer.0[28..34]), (local(11), &N01[..]));
    let expected: [(u8, &[u8]); _] = [
        (53, &[OFFER]),
        (54, &[192, 0, 2, 1]),
        (1, &[255, 255, 255, 0]),
        (51, &43200_u32.to_be_bytes()),
        (3, &[192, 0, 2, 254]),
        (6, &[192, 0, 2, 1]),
        (26, &9000_u16.to_be_bytes()),
        (12, b"n01"),
        (15, b"cluster.example"),
        (42, &[192, 0, 2, 5, 192, 0, 2, 6]),
        (119, b"\x07cluster\x07example\x00\xc0\x08"),
        (58, &21600_u32.to_be_bytes()),
        (59, &37800_u32.to_be_bytes()),
    ];
    assert_eq!(offer.options(), expected);

    daemon.apply(|site, _| site.services.dns_port = Some(5353));
    assert_eq!(daemon.reply(&request).get(6), None);
}

#[test]
fn the_client_identifier_is_echoed_but_the_mac_decides() {
    let daemon = Daemon::with_pool(100, 150);
    for (mac, address) in [(N01, local(11)), (STRANGER, local(100))] {
        let by_mac = [&[1], &mac[..]].concat();
        let by_duid = [&[0xff, 0, 0, 0, 1, 0, 3, 0, 1], &mac[..]].concat();
        for id in [None, Some(&by_mac[..]), Some(&by_duid[..])] {
            for (kind, answer) in [(DISCOVER, OFFER), (REQUEST, ACK)] {
                let mut request = Packet::new(kind, mac);
                if kind == REQUEST {
                    request = request.choosing(HEAD).asking_for(address);
                }
                if let Some(id) = id {
                    request = request.option(61, id);
                }
                let reply = daemon.reply(&request);
                assert_eq!((reply.kind(), reply.address()), (Some(answer), address));
                assert_eq!(reply.get(61), id);
            }
        }
    }
    assert_eq!(daemon.stored().len(), 1);
}

#[test]
fn replies_return_to_the_relay_with_its_option_last() {
    let daemon = Daemon::new();
    let information = b"\x01\x04ge/7\x02\x02s1";
    let relayed = |kind| Packet::new(kind, N02).option(82, information).via(RELAY);
    for (request, kind) in [
        (relayed(DISCOVER), OFFER),
        (relayed(REQUEST).choosing(HEAD).asking_for(routed(12)), ACK),
        (relayed(REQUEST).asking_for(routed(12)), ACK),
        (relayed(REQUEST).asking_for(routed(99)), NAK),
    ] {
        let answer = daemon.answer(&request).unwrap();
        assert_eq!(answer.to, SocketAddrV4::new(RELAY, 67));
        let reply = Packet(answer.packet);
        assert_eq!(reply.kind(), Some(kind));
        assert_eq!(reply.0[24..28], RELAY.octets());
        assert_eq!(reply.options().last(), Some(&(82, &information[..])));
        if kind == NAK {
            assert_eq!(reply.0[10], 0x80);
        } else {
            assert_eq!(reply.get(1), Some(&[255, 255, 255, 128][..]));
            assert_eq!(reply.get(3), Some(&RELAY.octets()[..]));
        }
    }
    let lost = relayed(DISCOVER).via(routed(200));
    assert_eq!(daemon.silence(&lost), Silence::UnknownRelay(routed(200)));
}

#[test]
fn a_renewal_is_answered_by_unicast_also_behind_a_router() {
    for (mac, address) in [(N01, local(11)), (N02, routed(12))] {
        let answer = Daemon::new().answer(&Packet::new(REQUEST, mac).using(address));
        let answer = answer.unwrap();
        assert_eq!(answer.to, SocketAddrV4::new(address, 68));
        assert_eq!(answer.addressed, Some(address));
        assert_eq!(Packet(answer.packet).kind(), Some(ACK));
    }
}

#[test]
fn a_readdressed_node_is_refused_its_old_address_and_starts_no_boot() {
    let daemon = Daemon::new();
    let request = Packet::new(REQUEST, N01);
    for request in [
        request.clone().using(local(77)),
        request.asking_for(local(77)).pxe(0),
    ] {
        let answer = daemon.answer(&request).unwrap();
        assert!(answer.to.ip().is_broadcast() && answer.addressed.is_none());
        let reply = Packet(answer.packet);
        assert_eq!((reply.kind(), reply.0.len()), (Some(NAK), 300));
    }
    assert_eq!(daemon.take_firmware(), []);
}

#[test]
fn inform_gets_options_and_no_lease() {
    let reply = Daemon::new().reply(&Packet::new(INFORM, N01).using(local(11)));
    assert_eq!((reply.kind(), reply.get(51)), (Some(ACK), None));
    assert_eq!(reply.get(12), Some(&b"n01"[..]));
    assert!(reply.address().is_unspecified());
}

#[test]
fn options_that_do_not_fit_are_left_out_whole() {
    let daemon = Daemon::new();
    daemon.apply(|site, _| {
        site.networks[0].ntp = (100..150).map(local).collect();
        site.networks[0].search = (0..4).map(|n| format!("d{n}{:049}.example", 0)).collect();
    });
    let plain = Packet::new(DISCOVER, N01).pxe(0);
    let limited = |size: u16| plain.clone().option(57, &size.to_be_bytes());
    for request in [plain.clone(), limited(576), limited(0)] {
        let answer = daemon.answer(&request).unwrap();
        assert!(answer.packet.len() <= 548);
        assert_eq!(answer.left_out, [119]);
        let offer = Packet(answer.packet);
        assert!(
            [53, 54, 51, 1]
                .iter()
                .all(|&code| offer.get(code).is_some())
        );
        assert_eq!((offer.file(), offer.get(119)), ("loader", None));
    }
    let roomy = daemon.answer(&limited(0xff00)).unwrap();
    assert!(roomy.packet.len() > 700 && roomy.left_out.is_empty());

    let bloated = plain.option(61, &[1; 255]).option(82, &[1; 255]);
    assert!(matches!(daemon.silence(&bloated), Silence::TooLarge(_)));
}

#[test]
fn infiniband_clients_are_told_apart_by_guid() {
    let guid = |last| [2, 0, 0, 3, 0, 0x0a, 0, last];
    let anonymous = Packet::new(DISCOVER, [0; 6]).with(1, &[32, 0]);
    let discover = |last| {
        let prefix = [0xff, 0, 0, 0, 0, 0, 2, 0, 0, 2, 0xc9, 0];
        (anonymous.clone()).option(61, &[&prefix[..], &guid(last)].concat())
    };
    let daemon = Daemon::new();
    daemon.apply(|_, nodes| {
        nodes[1].address = local(12);
        nodes[0].macs = vec![HardwareAddress::Infiniband(guid(1))];
        nodes[1].macs = vec![HardwareAddress::Infiniband(guid(2))];
    });
    for last in [1, 2] {
        let answer = daemon.answer(&discover(last)).unwrap();
        assert!(answer.to.ip().is_broadcast());
        assert_eq!(answer.packet[1..3], [32, 0]);
        assert_eq!(Packet(answer.packet).address(), local(10 + last));
    }
    let logged = daemon.silence(&discover(3)).to_string();
    assert!(logged.starts_with("02:00:00:03:00:0a:00:03 "), "{logged}");
    for request in [anonymous, Packet::new(DISCOVER, [0; 6])] {
        assert_eq!(daemon.silence(&request), Silence::NoHardwareAddress);
    }
}

#[test]
fn another_servers_clients_are_never_refused() {
    for daemon in [Daemon::new(), Daemon::with_pool(100, 250)] {
        for mac in [N01, STRANGER] {
            let reboot = Packet::new(REQUEST, mac).asking_for(local(200));
            let silence = daemon.silence(&reboot.choosing(local(2)));
            assert!(matches!(silence, Silence::OtherServer { .. }));
        }
        let seen = daemon.sightings("n01");
        assert_eq!(seen, [WireEvent::OtherDhcpServer(local(2))]);
        let reboot = Packet::new(REQUEST, STRANGER).asking_for(local(200));
        assert!(daemon.answer(&reboot).is_err());
    }
}

#[test]
fn a_node_on_the_wrong_network_gets_nothing_and_is_noticed() {
    let daemon = Daemon::with_pool(100, 150);
    daemon.silence(&Packet::new(DISCOVER, N02).pxe(0));
    daemon.silence(&Packet::new(DISCOVER, N01).pxe(0).via(RELAY));
    for (node, network) in [("n02", "boot"), ("n01", "far")] {
        let expected = [WireEvent::WrongNetwork(network.into())];
        assert_eq!(daemon.sightings(node), expected);
    }
    assert_eq!(daemon.take_firmware(), []);
}

#[test]
fn a_node_that_finds_its_address_taken_is_noticed_and_keeps_it() {
    let daemon = Daemon::new();
    daemon.silence(&Packet::new(DECLINE, N01).asking_for(local(11)));
    assert_eq!(daemon.sightings("n01"), [WireEvent::Declined]);
    let offer = daemon.reply(&Packet::new(DISCOVER, N01));
    assert_eq!(offer.address(), local(11));
}

#[test]
fn an_interface_whose_network_was_removed_falls_silent() {
    let daemon = Daemon::new();
    daemon.apply(|site, _| site.networks[0].head = Some(local(2)));
    let silence = daemon.silence(&Packet::new(DISCOVER, N01));
    assert_eq!(silence, Silence::NoNetwork);
}
