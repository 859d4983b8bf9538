//! One sender that sends as fast as it can. Nobody else here asks twice.

use std::net::{Ipv4Addr, SocketAddrV4, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use testkit::dhcp::{Client, DISCOVER, Packet};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::Blade;
use testkit::{eventually, has, tftp_fetch};

const HEAD: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const QUERY: &[u8] = b"\0\x07\0\0\0\x01\0\0\0\0\0\0\x03n01\x07cluster\x04test\0\0\x01\0\x01";
const TIME: &[u8] = &[0x23; 48];

/// Sends from n02 until `status` has `warning`, and goes on while `others` is done a few times.
fn flood(
    head: &Head,
    ports: (u16, u16),
    packet: impl Fn(u32) -> Vec<u8> + Sync,
    warning: &str,
    others: impl Fn() + Sync,
) {
    let (enough, began) = (AtomicBool::new(false), Instant::now());
    let send = || {
        let socket = UdpSocket::bind((Blade::new(&head.nodes, 2).address, ports.0)).unwrap();
        let goes_on = |_: &u32| !enough.load(Ordering::Relaxed) && began.elapsed().as_secs() < 90;
        for number in (0..).take_while(goes_on) {
            socket.send_to(&packet(number), (HEAD, ports.1)).unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| head.nodes.run(send));
        eventually(warning, || head.warnings().contains(warning).then_some(()));
        head.nodes.run(|| (0..20).for_each(|_| others()));
        enough.store(true, Ordering::Relaxed);
    });
}

fn ask(from: &Blade, port: u16, request: &[u8]) {
    let socket = UdpSocket::bind((from.address, 0)).unwrap();
    (socket.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    socket.send_to(request, (HEAD, port)).unwrap();
    socket.recv(&mut [0; 512]).expect("no answer");
}

#[test]
fn a_dhcp_flood_costs_another_node_no_request() {
    let head = Head::serving(SITE);
    head.run("install n[01-02] --yes");
    let (n01, n02) = (Blade::new(&head.nodes, 1), Blade::new(&head.nodes, 2));
    let discover = |mac| Packet::new(DISCOVER, mac).pxe(0);
    let client = head.nodes.run(|| Client::bind("eth0", 68));
    let is_offered = |blade: &Blade| {
        client.broadcast(&discover(blade.mac));
        while client.receive().0.address() != blade.address {}
    };
    // A user spends neither the share of the node that it names, nor that of its own firmware.
    let both = || [n01, n02].iter().for_each(is_offered);
    let warning = "n02 sent over 200 a second";
    flood(&head, (0, 67), |_| discover(n01.mac).0, warning, both);
    has(&head.run("log n02"), "sent over 200 DHCP packets a second");

    // As a relay, so that the flood's answers stay out of the others' socket.
    let relayed = |mac| discover(mac).via(n02.address).0;
    let n03 = Blade::new(&head.nodes, 3);
    flood(&head, (67, 67), |_| relayed(n03.mac), "n03", both);
    // The head has to read all of these, so they come no faster than a slow one can.
    let invented = |number: u32| {
        if number.is_multiple_of(500) {
            thread::sleep(Duration::from_millis(100));
        }
        let [a, b, c, d] = number.to_be_bytes();
        relayed([6, 0, a, b, c, d])
    };
    let warning = "unknown machines sent over 2000 a second";
    flood(&head, (67, 67), invented, warning, both);
}

#[test]
fn a_flood_of_tftp_time_dns_or_syslog_costs_another_node_no_request() {
    let head = Head::serving(SITE);
    head.write("files/small", "text");
    head.run("install n[01-02] --yes");
    let (n01, n02) = (Blade::new(&head.nodes, 1), Blade::new(&head.nodes, 2));
    for blade in [n01, n02] {
        let window = blade.netboot().unwrap();
        assert_eq!(blade.as_root(&format!("{window}/script"), None).0, 200);
    }
    let fetch = || {
        let file = tftp_fetch(n01.address, SocketAddrV4::new(HEAD, 69), "small");
        assert_eq!(file.unwrap(), b"text");
    };
    let missing = |number| format!("\0\x01missing-{number}\0octet\0").into_bytes();
    flood(&head, (0, 69), missing, "TFTP has dropped", fetch);
    let time = || ask(&n01, 123, TIME);
    flood(&head, (0, 123), |_| TIME.into(), "SNTP has dropped", time);
    // These two are answered in full as long as the head keeps up, so they are made costly.
    let (mut costly, name) = (QUERY.to_vec(), || ask(&n01, 53, QUERY));
    costly[QUERY.len() - 3] = 16;
    flood(&head, (0, 53), |_| costly.clone(), "DNS has dropped", name);
    let log = || {
        let socket = UdpSocket::bind((n01.address, 0)).unwrap();
        socket.send_to(b"<13>still here", (HEAD, 514)).unwrap();
    };
    let long = format!("<13>{}", "a=b ".repeat(250)).into_bytes();
    flood(&head, (0, 514), |_| long.clone(), "syslog has dropped", log);
    eventually("every line of n01 is kept", || {
        let lines = head.run("log n01 --installer");
        (lines.matches("still here").count() == 20).then_some(())
    });

    eventually("n02 is heard again", || {
        let socket = head
            .nodes
            .run(|| UdpSocket::bind((n02.address, 0)).unwrap());
        (socket.set_read_timeout(Some(Duration::from_secs(1)))).unwrap();
        let mut asks = (0..20).map(|_| {
            socket
                .send_to(TIME, (HEAD, 123))
                .and_then(|_| socket.recv(&mut [0; 64]))
        });
        asks.all(|answer| answer.is_ok()).then_some(())
    });
}
