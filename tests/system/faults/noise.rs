//! One node that talks too much, or too slowly.

use std::fs;
use std::io::Write;
use std::net::{SocketAddrV4, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};
use testkit::dhcp::{Client, DISCOVER, Packet};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::Blade;
use testkit::{eventually, has};

use super::blade::PatientBlade;

const HEAD: [u8; 4] = [192, 0, 2, 1];

pub fn n01_comes_up(head: &Head) {
    let (number, pace) = (1, &|| ());
    assert_eq!(
        head.nodes.run(|| PatientBlade { number, pace }.come_up()),
        1
    );
    assert_eq!(head.state("n01"), "ready");
}

#[test]
fn a_node_that_never_stops_talking_holds_no_other_up_and_fills_no_log() {
    let head = Head::serving(SITE);
    head.run("install n[01-02] --yes");
    let n02 = Blade::new(&head.nodes, 2);
    let progress = n02.netboot().unwrap() + "/progress";
    let enough = AtomicBool::new(false);
    let packets = || {
        let (socket, dhcp) = (
            UdpSocket::bind((n02.address, 0)).unwrap(),
            Client::bind("eth0", 68),
        );
        let send = |port, text: String| {
            socket.send_to(text.as_bytes(), SocketAddrV4::new(HEAD.into(), port))
        };
        for number in (0..10_000).take_while(|&n| n < 300 || !enough.load(Ordering::Relaxed)) {
            send(69, format!("\0\x01missing-{number}\0octet\0")).unwrap();
            send(514, format!("<13>line {number}")).unwrap();
            let [.., high, low] = u32::to_be_bytes(number);
            dhcp.broadcast(&Packet::new(DISCOVER, [2, 0, 0, 0xee, high, low]));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| head.nodes.run(packets));
        scope.spawn(|| {
            for number in 0..400 {
                let step = format!("step chatter {number}");
                assert_eq!(n02.request(1..1024, &progress, "", Some(&step)).0, 200);
            }
        });
        n01_comes_up(&head);
        enough.store(true, Ordering::Relaxed);
    });

    has(&head.log(), "n02: (too many lines");
    assert!(head.log().matches("n02: chatter").count() < 400);
    assert!(head.run("log n02").lines().count() <= 401);
    has(&head.run("log n01"), "erasing vda");
    assert_eq!(head.warnings(), "");
}

#[test]
fn a_node_that_leaves_requests_and_downloads_hanging_gets_only_its_share() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    let head = Head::serving(SITE);
    head.run("install n01 --yes");
    (fs::File::create(head.path("files/large"))
        .unwrap()
        .set_len(1 << 30))
    .unwrap();
    let n02 = Blade::new(&head.nodes, 2);
    let open = |port, request: &str| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(4096).unwrap();
        socket
            .bind(&SocketAddrV4::new(n02.address, 0).into())
            .unwrap();
        socket
            .connect(&SocketAddrV4::new(HEAD.into(), port).into())
            .unwrap();
        let mut stream = TcpStream::from(socket);
        // One that is past the limit may be closed already.
        let _ = stream.write_all(request.as_bytes());
        stream
    };
    let descriptors = || {
        fs::read_dir(format!("/proc/{}/fd", head.pid()))
            .unwrap()
            .count()
    };
    // The first request starts the HTTP server's threads.
    assert_eq!(n02.as_root("http://192.0.2.1/files/none", None).0, 404);
    let at_rest = descriptors();
    let kinds = [
        (
            900,
            80,
            "POST /node/v1/hello HTTP/1.1\r\nContent-Length: 9\r\n\r\nkey",
        ),
        (50, 80, "GET /files/large HTTP/1.1\r\n\r\n"),
        (100, 53, "\0"),
        (100, 514, "<13>"),
    ];
    let hanging = head.nodes.run(|| {
        let each = |(count, port, request)| (0..count).map(move |_| open(port, request));
        Vec::from_iter(kinds.into_iter().flat_map(each))
    });
    n01_comes_up(&head);
    // 512 for HTTP, 50 files and 32 for DNS; and a few that n01 and the CLI have just used.
    assert!(descriptors() <= at_rest + 594 + 20);
    let status = fs::read_to_string(format!("/proc/{}/status", head.pid())).unwrap();
    let memory = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    let kib: u32 = memory
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap();
    assert!(kib < 200_000, "{kib} KiB");

    drop(hanging);
    eventually("all is given back", || {
        (descriptors() <= at_rest).then_some(())
    });
}
