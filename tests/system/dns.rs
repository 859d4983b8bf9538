//! The DNS server against dig, with dnsmasq or a scripted server to forward to.

use std::collections::HashSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::RecordType;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use provision::inventory::{Chassis, Cluster, Manager, ManagerKind, Network, Node, Site};
use provision::services::dns::{Host, Server, Zone};
use testkit::{Background, Netns, eventually, succeed};
use tokio::runtime::Runtime;

use crate::senders::all_known;

const HEAD: &str = "10.40.4.1:53";
const UPSTREAM: &str = "127.0.0.9:5300";

struct Daemon(Mutex<Arc<Zone>>);

impl Host for Daemon {
    fn zone(&self) -> Arc<Zone> {
        self.0.lock().unwrap().clone()
    }
}

fn zone(forward: &[&str]) -> Arc<Zone> {
    let network = |subnet: &str, head: &str| Network {
        subnet: subnet.parse().unwrap(),
        head: head.parse().ok(),
        ..Network::default()
    };
    let manager = |address: &str| Manager {
        kind: ManagerKind::Ipmi,
        address: address.parse().unwrap(),
        port: None,
        credentials: None,
        options: Default::default(),
    };
    let node = |name: &str, address: &str| Node {
        name: name.into(),
        address: address.parse().unwrap(),
        macs: Vec::new(),
        aliases: Vec::new(),
        interfaces: Vec::new(),
        rack: None,
        chassis: None,
        slot: None,
        switch: None,
        manager: None,
        profile: None,
        settings: Arc::default(),
    };
    let mut site = Site {
        domain: "cluster.test".into(),
        head_name: "head".into(),
        networks: vec![
            network("10.40.4.0/22", "10.40.4.1"),
            network("10.41.0.0/16", "10.41.0.1"),
            network("10.42.0.0/26", ""),
        ],
        chassis: vec![Chassis {
            name: "r1c1".into(),
            rack: None,
            manager: Some(manager("10.42.0.2")),
        }],
        ..Site::default()
    };
    site.services.dns_forward = Some(forward.iter().map(|to| to.parse().unwrap()).collect());
    let mut first = node("n01", "10.40.4.9");
    first.aliases.push("login".into());
    first.manager = Some(manager("10.99.0.3"));
    let nodes = vec![
        first,
        node("n02.rack1", "10.40.7.200"),
        node("n03", "10.41.3.3"),
    ];
    Arc::new(Zone::new(&Cluster::new(site, nodes)))
}

fn with_server(forward: &[&str], test: impl FnOnce(&Daemon) + Send) {
    let namespace = Netns::new();
    for address in [
        "10.40.4.1",
        "10.40.4.9",
        "10.41.3.3",
        "10.42.0.2",
        "10.50.0.1",
    ] {
        namespace.ip(&format!("address add {address}/32 dev lo"));
    }
    namespace.run(|| {
        let daemon = Arc::new(Daemon(Mutex::new(zone(forward))));
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(async { Server::bind(HEAD.parse().unwrap()) });
        runtime.spawn(server.unwrap().run(daemon.clone(), all_known()));
        test(&daemon);
    });
}

/// dig asks from an address that is not the server's, and takes replies only from that one.
/// White space in the output becomes single spaces.
fn dig(arguments: &str) -> String {
    let mut dig = Command::new("dig");
    dig.args("-r -b 10.40.4.9 @10.40.4.1 +tries=1 +timeout=30".split(' '));
    let output = succeed(dig.args(arguments.split(' ')));
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn expect(arguments: &str, parts: &[&str]) {
    let output = dig(arguments);
    for part in parts {
        assert!(output.contains(part), "no `{part}` in: {output}");
    }
}

fn dnsmasq() -> Background {
    let options = "--keep-in-foreground --conf-file=/dev/null --pid-file= --no-resolv --no-hosts \
        --bind-interfaces --listen-address=127.0.0.9 --port=5300 --local=/site.test/ --local-ttl=60 \
        --host-record=www.site.test,192.0.2.7 --cname=web.site.test,www.site.test";
    let many = (1..=100).map(|n| format!("--host-record=many.site.test,192.0.2.{n}"));
    let mut command = Command::new("dnsmasq");
    let server = Background::start(command.args(options.split_whitespace()).args(many));
    eventually("dnsmasq listens", || TcpStream::connect(UPSTREAM).ok());
    server
}

fn query(name: &str) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(name.parse().unwrap(), RecordType::A));
    message.to_vec().unwrap()
}

fn socket(address: &str) -> UdpSocket {
    let socket = UdpSocket::bind(address).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    socket
}

#[test]
fn every_machine_resolves_forwards_and_back_over_udp_and_tcp() {
    with_server(&[], |_| {
        for transport in ["+notcp", "+tcp"] {
            for (host, address) in [
                ("n01", "10.40.4.9"),
                ("n02.rack1", "10.40.7.200"),
                ("n01-bmc", "10.99.0.3"),
                ("r1c1-mm", "10.42.0.2"),
                ("head", "10.40.4.1"),
            ] {
                let name = format!("{host}.cluster.test.");
                assert_eq!(dig(&format!("{transport} +short {name}")), address);
                assert_eq!(dig(&format!("{transport} +short -x {address}")), name);
            }
        }
        assert_eq!(dig("+short login.cluster.test"), "10.40.4.9");
        assert_eq!(dig("+short cluster.test NS"), "head.cluster.test.");
        expect("cluster.test SOA", &["ANSWER: 1", "SOA head.cluster.test."]);
        expect(
            "N01.cLuster.TEST",
            &[
                ";N01.cLuster.TEST. IN A",
                "N01.cLuster.TEST. 60 IN A 10.40.4.9",
            ],
        );
    });
}

#[test]
fn the_head_has_its_address_on_the_askers_network() {
    with_server(&[], |_| {
        assert_eq!(dig("-b 10.41.3.3 +short head.cluster.test"), "10.41.0.1");
        assert_eq!(dig("-b 10.50.0.1 +short head.cluster.test"), "10.40.4.1");
    });
}

#[test]
fn only_a_name_that_does_not_exist_is_nxdomain() {
    with_server(&[UPSTREAM], |_| {
        let upstream = socket(UPSTREAM);
        for (question, status) in [
            ("n01.cluster.test AAAA", "NOERROR"),
            ("n01.cluster.test MX", "NOERROR"),
            ("rack1.cluster.test A", "NOERROR"),
            ("cluster.test A", "NOERROR"),
            ("ghost.cluster.test A", "NXDOMAIN"),
            ("below.n01.cluster.test A", "NXDOMAIN"),
        ] {
            let soa = "AUTHORITY SECTION: cluster.test. 5 IN SOA";
            expect(question, &[status, " aa ", "ANSWER: 0", soa]);
        }
        upstream.set_nonblocking(true).unwrap();
        assert!(upstream.recv(&mut [0; 512]).is_err());
    });
}

#[test]
fn edns_is_honoured_and_a_reply_too_big_for_udp_is_truncated() {
    with_server(&[UPSTREAM], |_| {
        let _upstream = dnsmasq();
        expect(
            "+cookie +bufsize=1232 n01.cluster.test",
            &["ANSWER: 1", "EDNS: version: 0"],
        );
        expect(
            "+edns=1 +noednsnegotiation n01.cluster.test",
            &["BADVERS", "EDNS: version: 0"],
        );
        for (edns, limit) in [
            ("+noedns", 512),
            ("+bufsize=700", 700),
            ("+bufsize=4096", 1232),
        ] {
            let reply = dig(&format!("{edns} +ignore many.site.test"));
            assert!(reply.contains(" tc "), "{reply}");
            assert_eq!(reply.contains("EDNS: version: 0"), edns != "+noedns");
            let size: usize = reply.rsplit(' ').next().unwrap().parse().unwrap();
            assert!(size <= limit, "{reply}");
        }
        expect("+noedns many.site.test", &["(TCP)", "ANSWER: 100,"]);
    });
}

#[test]
fn reverse_authority_ends_where_the_network_does() {
    with_server(&[], |_| {
        expect(
            "-x 10.40.6.1",
            &["NXDOMAIN", " aa ", " 6.40.10.in-addr.arpa. 5 IN SOA"],
        );
        expect("-x 10.42.0.63", &["NXDOMAIN", " aa "]);
        expect(
            "3.41.10.in-addr.arpa PTR",
            &["NOERROR", " 41.10.in-addr.arpa. 5 IN SOA"],
        );
        for outside in ["10.40.8.1", "10.40.3.255", "10.42.0.64", "10.99.0.4"] {
            expect(&format!("-x {outside}"), &["REFUSED", "flags: qr rd;"]);
        }
    });
}

#[test]
fn forwarding_keeps_answers_absences_and_failures_apart() {
    with_server(&[UPSTREAM], |_| {
        let _upstream = dnsmasq();
        expect("www.site.test", &["flags: qr rd ra;", "IN A 192.0.2.7"]);
        expect("WWW.site.test", &["ANSWER SECTION: WWW.site.test."]);
        assert_eq!(dig("+short web.site.test"), "www.site.test. 192.0.2.7");
        expect("www.site.test MX", &["NOERROR", "ANSWER: 0"]);
        expect("ghost.site.test", &["NXDOMAIN"]);
        expect("elsewhere.test", &["SERVFAIL"]);
    });
}

#[test]
fn only_the_cluster_and_the_head_may_forward() {
    with_server(&[UPSTREAM], |_| {
        let _upstream = dnsmasq();
        for inside in ["10.41.3.3", "10.40.4.1", "127.0.0.1"] {
            assert_eq!(
                dig(&format!("-b {inside} +short www.site.test")),
                "192.0.2.7"
            );
        }
        for outside in ["10.42.0.2", "10.50.0.1", "10.50.0.1 +tcp"] {
            expect(
                &format!("-b {outside} www.site.test"),
                &["REFUSED", "flags: qr rd;"],
            );
            expect(&format!("-b {outside} n01.cluster.test"), &["ANSWER: 1"]);
        }
    });
}

#[test]
fn we_never_forward_to_ourselves_and_a_new_zone_takes_effect_at_once() {
    with_server(&[HEAD], |daemon| {
        let _upstream = dnsmasq();
        expect("www.site.test", &["REFUSED"]);
        *daemon.0.lock().unwrap() = zone(&[HEAD, "127.0.0.8:5300", UPSTREAM]);
        assert_eq!(dig("+short www.site.test"), "192.0.2.7");
    });
}

#[test]
fn a_negative_answer_keeps_the_upstreams_soa() {
    with_server(&[UPSTREAM], |_| {
        let site = Site {
            domain: "site.test".into(),
            head_name: "ns".into(),
            services: provision::inventory::Services {
                dns_forward: Some(Vec::new()),
                ..Default::default()
            },
            ..Site::default()
        };
        let zone = Arc::new(Zone::new(&Cluster::new(site, Vec::new())));
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(async { Server::bind(UPSTREAM.parse().unwrap()) });
        runtime.spawn(
            server
                .unwrap()
                .run(Arc::new(Daemon(Mutex::new(zone))), all_known()),
        );
        expect(
            "ghost.site.test",
            &["NXDOMAIN", "flags: qr rd ra;", "IN SOA ns.site.test."],
        );
    });
}

#[test]
fn forwards_to_a_silent_server_are_capped_and_fail() {
    with_server(&[UPSTREAM], |_| {
        let (silent, client) = (socket(UPSTREAM), socket("10.41.3.3:0"));
        for n in 0..129 {
            client
                .send_to(&query(&format!("q{n}.site.test.")), HEAD)
                .unwrap();
        }
        assert_eq!(dig("+short n01.cluster.test"), "10.40.4.9");
        let mut buffer = [0; 512];
        let mut forwarded = HashSet::new();
        let mut note_one = || {
            let mut buffer = [0; 512];
            let length = silent.recv(&mut buffer).ok()?;
            let message = Message::from_vec(&buffer[..length]).unwrap();
            forwarded.insert(message.queries[0].name().clone());
            Some(forwarded.len())
        };
        while note_one().unwrap() < 128 {}
        for _ in 0..129 {
            let length = client.recv(&mut buffer).unwrap();
            let reply = Message::from_vec(&buffer[..length]).unwrap();
            assert_eq!(reply.response_code, ResponseCode::ServFail);
        }
        silent.set_nonblocking(true).unwrap();
        while note_one().is_some() {}
        assert_eq!(forwarded.len(), 128);
    });
}

#[test]
fn one_client_cannot_hold_every_connection() {
    with_server(&[], |_| {
        let query = query("n01.cluster.test.");
        let framed = [&(query.len() as u16).to_be_bytes()[..], &query].concat();
        let mut held: Vec<_> = (0..33).map(|_| TcpStream::connect(HEAD).unwrap()).collect();
        let answered = held.iter_mut().map(|stream| {
            stream.write_all(&framed).is_ok() && stream.read_exact(&mut [0; 14]).is_ok()
        });
        assert_eq!(answered.filter(|&answered| answered).count(), 32);
        assert_eq!(dig("+tcp +short n01.cluster.test"), "10.40.4.9");
    });
}

#[test]
fn what_we_do_not_do_is_said_so() {
    with_server(&[], |_| {
        expect("+opcode=update cluster.test SOA", &["NOTIMP"]);
        expect("version.bind CH TXT", &["REFUSED"]);
        expect("+comments cluster.test AXFR", &["REFUSED"]);
        expect("+header-only", &["FORMERR"]);
    });
}

#[test]
fn a_port_taken_for_either_protocol_fails() {
    with_server(&[], |_| {
        let error = |address: &str| Server::bind(address.parse().unwrap()).err().unwrap();
        let _taken = (
            socket("127.0.0.2:53"),
            TcpListener::bind("127.0.0.3:53").unwrap(),
        );
        for address in [HEAD, "127.0.0.2:53", "127.0.0.3:53"] {
            assert_eq!(error(address).kind(), ErrorKind::AddrInUse);
        }
        assert!(error("0.0.0.0:54").to_string().contains("one address"));
    });
}

#[test]
fn a_damaged_query_still_gets_a_reply() {
    with_server(&[], |_| {
        let (client, good) = (socket("10.40.4.9:0"), query("n01.cluster.test."));
        // The first three bytes hold the id, and the bit that would make it a response.
        let damage = prop::collection::vec((3..good.len(), any::<u8>()), 1..4);
        let mut runner = TestRunner::new(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(53),
            failure_persistence: None,
            max_shrink_iters: 0,
            ..Config::default()
        });
        let verdict = runner.run(&damage, |damage| {
            let (mut packet, mut reply) = (good.clone(), [0; 512]);
            damage.into_iter().for_each(|(at, byte)| packet[at] = byte);
            client.send_to(&packet, HEAD)?;
            client.recv(&mut reply)?;
            prop_assert_eq!(&reply[..2], &good[..2]);
            Ok(())
        });
        verdict.unwrap();
    });
}
