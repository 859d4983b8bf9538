//! What ordinary clients do not send.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use testkit::eventually;
use testkit::head::Head;

use super::{listed, proxied};

const ANONYMOUS_BIND: &[u8] = b"\x30\x0c\x02\x01\x02\x60\x07\x02\x01\x03\x04\x00\x80\x00";
const START_TLS: &[u8] = b"\x30\x1d\x02\x01\x01\x77\x18\x80\x161.3.6.1.4.1.1466.20037";

const ENTRY: u8 = 0x64;

struct Client(TcpStream);

impl Client {
    fn connect(head: &Head, from: &str) -> Self {
        let socket = (head.nodes).run(|| Socket::new(Domain::IPV4, Type::STREAM, None).unwrap());
        let address = |text: &str| text.parse::<SocketAddr>().unwrap().into();
        socket.bind(&address(&format!("{from}:0"))).unwrap();
        socket.connect(&address("192.0.2.1:389")).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        Self(socket.into())
    }

    /// The id and result code of the next response but entries, unless the head hangs up.
    fn exchange(&mut self, request: &[u8]) -> Option<(u8, u8)> {
        self.0.write_all(request).ok()?;
        let mut header = [0; 2];
        self.0.read_exact(&mut header).ok()?;
        let mut length = usize::from(header[1]);
        if length > 0x80 {
            let mut digits = [0; 8];
            self.0.read_exact(&mut digits[0x88 - length..]).ok()?;
            length = usize::from_be_bytes(digits);
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body).ok()?;
        match body[3] {
            ENTRY => self.exchange(&[]),
            _ => Some((body[2], body[7])),
        }
    }
}

#[test]
fn bad_messages_end_only_their_own_connection() {
    let head = Head::serving(&listed::site());
    let mut good = Client::connect(&head, "192.0.2.11");
    for bad in [
        &b"GET / HTTP/1.0\r\n\r\n"[..],
        b"\x30\x84\x7f\xff\xff\xff",
        b"\x30\x02\x02\x05",
    ] {
        let mut client = Client::connect(&head, "192.0.2.11");
        assert_eq!(client.exchange(bad), Some((0, 2)));
        assert_eq!(client.exchange(&[]), None);
    }
    assert_eq!(good.exchange(ANONYMOUS_BIND), Some((2, 0)));
    assert_eq!(
        good.exchange(&[START_TLS, ANONYMOUS_BIND].concat()),
        Some((1, 1))
    );
}

#[test]
fn only_the_clusters_machines_are_served_and_none_takes_all_connections() {
    let head = Head::serving(&listed::site());
    head.nodes.ip("address add 198.51.100.7/32 dev eth0");
    head.network.ip("route add 198.51.100.7/32 dev boot0");
    let served = |from| {
        let mut client = Client::connect(&head, from);
        client.exchange(ANONYMOUS_BIND).map(|_| client)
    };
    assert!(served("198.51.100.7").is_none());
    let held: Vec<_> = (0..140).filter_map(|_| served("192.0.2.11")).collect();
    assert_eq!(held.len(), 128);
    assert!(served("192.0.2.12").is_some());
}

#[test]
fn a_waiting_search_holds_up_no_other_and_can_be_abandoned() {
    let (head, slapd) = proxied(&[]);
    let search = |id: u8, name: u8| {
        let rest = b"\x0a\x01\x02\x0a\x01\x00\x02\x01\x00\x02\x01\x00\x01\x01\x00";
        let start = [0x30, 0x33, 2, 1, id, 0x63, 0x2e, 4, 17];
        let filter = [0xa3, 8, 4, 3, b'u', b'i', b'd', 4, 1, name, 0x30, 0];
        [&start[..], b"dc=example,dc=org", rest, &filter].concat()
    };
    let mut client = Client::connect(&head, "192.0.2.11");
    assert_eq!(client.exchange(&search(1, b'a')), Some((1, 0)));
    slapd.freeze();
    let abandon = vec![0x30, 6, 2, 1, 5, 0x50, 1, 2];
    let all = [search(2, b'b'), search(3, b'c'), search(4, b'a'), abandon];
    assert_eq!(client.exchange(&all.concat()), Some((4, 0)));
    assert_eq!(client.exchange(&[]), Some((3, 52)));
    assert_eq!(client.exchange(&search(6, b'd')), Some((6, 52)));
}

#[test]
fn another_clients_long_searches_do_not_have_to_finish_first() {
    let users = (0..2000).map(|n| format!("  user{n}: {{uid: {}}}\n", 5000 + n));
    let head = Head::serving(&(listed::site() + &String::from_iter(users)));
    // Ten times `(cn=x*)`, which no index knows and no entry matches.
    let scan = [
        &b"\x30\x81\x9b\x02\x01\x01\x63\x81\x95\x04\x12dc=cluster,dc=test"[..],
        b"\x0a\x01\x02\x0a\x01\x00\x02\x01\x00\x02\x01\x00\x01\x01\x00\xa1\x6e",
        &b"\xa4\x09\x04\x02cn\x30\x03\x80\x01x".repeat(10),
        b"\x30\x00",
    ];
    let scan = scan.concat();
    let mut greedy = Vec::from_iter((0..64).map(|_| Client::connect(&head, "192.0.2.11")));
    let mut modest = Client::connect(&head, "192.0.2.12");
    for client in &mut greedy {
        assert_eq!(client.exchange(ANONYMOUS_BIND), Some((2, 0)));
    }
    for client in &mut greedy {
        client.0.write_all(&scan.repeat(16)).unwrap();
    }
    for _ in 0..5 {
        assert_eq!(modest.exchange(&scan), Some((1, 0)));
    }
    // Each answer takes 14 bytes.
    let answered = greedy.iter().map(|client| {
        client.0.set_nonblocking(true).unwrap();
        client.0.peek(&mut [0; 1000]).unwrap_or(0) / 14
    });
    let answered: usize = answered.sum();
    assert!((1..64 * 8).contains(&answered), "{answered}");
}

#[test]
fn a_client_that_leaves_its_pages_unread_runs_out_of_memory_alone() {
    let (head, _slapd) = proxied(&["cache: 1h"]);
    let first_of_all_users = [
        &b"\x30\x53\x02\x01\x01\x63\x29\x04\x11dc=example,dc=org"[..],
        b"\x0a\x01\x02\x0a\x01\x00\x02\x01\x00\x02\x01\x00\x01\x01\x00\x87\x03uid\x30\x00",
        b"\xa0\x23\x30\x21\x04\x161.2.840.113556.1.4.319\x04\x07\x30\x05\x02\x01\x01\x04\x00",
    ];
    let request = first_of_all_users.concat();
    let hoard = |from| {
        let mut client = Client::connect(&head, from);
        let served = (0..8).all(|_| client.exchange(&request) == Some((1, 0)));
        served.then_some(client)
    };
    let held: Vec<_> = (0..100).map_while(|_| hoard("192.0.2.11")).collect();
    assert!((4..100).contains(&held.len()), "{}", held.len());
    assert!(hoard("192.0.2.12").is_some());
    drop(held);
    eventually("the memory is given back", || hoard("192.0.2.11"));
}
