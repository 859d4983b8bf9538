//! Messages past the limits of `docs/reference/limits.md`, sent to a daemon whose memory is capped.

use std::io::{ErrorKind, Write};
use std::net::{SocketAddrV4, TcpStream, UdpSocket};
use std::time::Duration;

use serde_json::Value;
use socket2::{Domain, Socket, Type};
use testkit::eventually;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::Blade;

use super::noise::n01_comes_up;

/// Sends `start` and then up to 64 MiB without a line's end, far more than the kernel buffers.
#[track_caller]
fn assert_is_cut_off(mut stream: TcpStream, start: &[u8]) {
    stream
        .set_write_timeout(Some(Duration::from_secs(20)))
        .unwrap();
    stream.write_all(start).unwrap();
    let outcome = (0..1024).try_for_each(|_| stream.write_all(&[b'x'; 64 << 10]));
    let outcome = outcome.map_err(|error| error.kind());
    assert!(
        matches!(
            outcome,
            Err(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
        ),
        "{outcome:?} after {}",
        start.escape_ascii()
    );
}

#[test]
fn each_service_cuts_an_oversized_message_short_and_goes_on() {
    let head = Head::serving(&format!("{SITE}users: {{a: {{uid: 1000}}}}\n"));
    head.run("install n[01-02] --yes");
    let n02 = SocketAddrV4::new([192, 0, 2, 12].into(), 0);
    let service = |port| SocketAddrV4::new([192, 0, 2, 1].into(), port);
    let connect = |port| {
        let socket = head
            .nodes
            .run(|| Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
        socket.bind(&n02.into()).unwrap();
        socket.connect(&service(port).into()).unwrap();
        TcpStream::from(socket)
    };

    let header = b"GET / HTTP/1.1\r\nCookie: ";
    let post = "POST /node/v1/hello HTTP/1.1\r\n";
    assert_is_cut_off(connect(80), header);
    for framing in [
        "Content-Length: 4000000000\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\nf0000000\r\n",
    ] {
        assert_is_cut_off(connect(80), format!("{post}{framing}").as_bytes());
    }
    // A sequence of almost 4 GiB.
    assert_is_cut_off(connect(389), b"\x30\x84\xf0\0\0\0");
    let web: Value = serde_json::from_str(&head.run("web --json")).unwrap();
    let web = web["url"].as_str().unwrap().split('/').nth(2).unwrap();
    assert_is_cut_off(
        head.network.run(|| TcpStream::connect(web).unwrap()),
        header,
    );

    // Only a node that is being installed has a log.
    Blade::new(&head.nodes, 2).netboot().unwrap();
    let lines = format!("<13>{}\n<13>the next line\n", "x".repeat(1 << 20));
    connect(514).write_all(lines.as_bytes()).unwrap();
    let log = eventually("the next line is kept", || {
        Some(head.run("log --installer n02")).filter(|log| log.contains("the next line"))
    });
    assert!(log.len() < 1200, "{log:.2000}");

    let socket = head.nodes.run(|| UdpSocket::bind(n02).unwrap());
    for (port, start) in [
        (53, "\0\0\0\0\0\x01"),
        (67, "\x01\x01\x06"),
        (69, "\0\x01"),
        (123, "#"),
        (514, "<13>"),
    ] {
        let largest = format!("{start:x<65507}");
        socket.send_to(largest.as_bytes(), service(port)).unwrap();
    }
    n01_comes_up(&head);
    assert!(!head.log().contains("panicked"), "{}", head.log());
}
