//! The TFTP server against scripted firmware and against atftp, tftp-hpa and curl.

use std::fs;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::process::Command;
use std::sync::{Arc, Mutex};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use provision::lifecycle::TransferOutcome::{self, *};
use provision::services::tftp::{Content, Host, Refusal, Server};
use tempfile::TempDir;
use testkit::{Netns, TftpClient, eventually, succeed, tftp_fetch};
use tokio::runtime::Runtime;

use crate::senders::all_known;

const CLIENT: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// Not the client's address, and `TftpClient` checks where every packet comes from.
const SERVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 2), 69);

struct Site {
    folder: TempDir,
    max_blksize: Mutex<Option<u16>>,
    outcomes: Mutex<Vec<(String, TransferOutcome)>>,
}

impl Host for Site {
    fn find(&self, _: Ipv4Addr, path: &str) -> Result<Content, Refusal> {
        match path {
            "cfg/01-02-00-00-0a-00-01" => Ok(Content::Generated("config\n".into())),
            "broken" => Err(Refusal::Failed("no config")),
            _ => Ok(Content::File(self.folder.path().join("root").join(path))),
        }
    }

    fn max_blksize(&self) -> Option<u16> {
        *self.max_blksize.lock().unwrap()
    }

    fn finished(&self, _: Ipv4Addr, path: &str, outcome: TransferOutcome) {
        self.outcomes.lock().unwrap().push((path.into(), outcome));
    }
}

impl Site {
    fn add(&self, name: &str, size: usize) -> Vec<u8> {
        let bytes = (0..size).map(|i| ((i as u64).wrapping_pow(2) % 65521) as u8);
        let bytes: Vec<u8> = bytes.collect();
        fs::write(self.folder.path().join("root").join(name), &bytes).unwrap();
        bytes
    }

    /// Checks all outcomes since the last call.
    #[track_caller]
    fn expect(&self, expected: &[(&str, TransferOutcome)]) {
        let seen = eventually("the transfers end", || {
            let mut seen = self.outcomes.lock().unwrap();
            (seen.len() >= expected.len()).then(|| std::mem::take(&mut *seen))
        });
        let seen: Vec<_> = seen.iter().map(|(name, end)| (&**name, *end)).collect();
        assert_eq!(seen, expected);
    }
}

/// Runs `test` in a namespace with a server, and checks that no outcome was left unexpected.
fn with_server(test: impl FnOnce(&Site) + Send) {
    let namespace = Netns::new();
    namespace.ip("link set lo mtu 1500");
    namespace.run(|| {
        let site = Arc::new(Site {
            folder: TempDir::new().unwrap(),
            max_blksize: Mutex::default(),
            outcomes: Mutex::default(),
        });
        fs::create_dir(site.folder.path().join("root")).unwrap();
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(async { Server::bind(SERVER) }).unwrap();
        runtime.spawn(server.run(site.clone(), all_known()));
        test(&site);
        drop(runtime);
        site.expect(&[]);
    });
}

fn ask(name: &[u8], options: &str) -> TftpClient {
    let client = TftpClient::new(CLIENT, SERVER);
    client.request(name, options);
    client
}

#[test]
fn a_size_probe_is_neither_a_failure_nor_a_download() {
    with_server(|site| {
        let file = site.add("boot.efi", 5000);
        let generated = "cfg/01-02-00-00-0a-00-01";
        for (name, size, code) in [("boot.efi", 5000, 8), (generated, 7, 0)] {
            let mut probe = ask(name.as_bytes(), "tsize 0 blksize 1468");
            assert_eq!(probe.offer(), format!("tsize {size} blksize 1468"));
            probe.reply(&[0, 5, 0, code, 0]);
            site.expect(&[(name, SizeProbe)]);
            probe.socket.set_nonblocking(true).unwrap();
            assert!(probe.socket.recv(&mut [0; 4]).is_err());
        }
        let mut client = ask(b"boot.efi", "blksize 1468");
        assert_eq!(client.offer(), "blksize 1468");
        client.ack(0);
        assert_eq!(client.download(1468), Ok(file));
        site.expect(&[("boot.efi", Delivered)]);
    });
}

#[test]
fn stray_bytes_in_a_request_are_forgiven() {
    with_server(|site| {
        let file = site.add("boot.efi", 600);
        for (name, padding) in [(&b"boot.efi\xff"[..], ""), (b"boot.efi", "\0\0\0\0")] {
            assert_eq!(ask(name, padding).download(512).unwrap(), file);
            site.expect(&[("boot.efi", Delivered)]);
        }
        assert_eq!(ask(b"a\xfe\x1bb", "").download(512).unwrap_err().0, 1);
        site.expect(&[(r"a\xfe\x1bb", NotFound)]);
    });
}

#[test]
fn any_spelling_finds_a_file_but_none_leaves_the_tree() {
    with_server(|site| {
        for (name, shown) in [
            (r"\cfg\01-02-00-00-0a-00-01", "cfg/01-02-00-00-0a-00-01"),
            ("cfg//01-02-00-00-0A-00-01", "cfg/01-02-00-00-0A-00-01"),
            (
                "x/../cfg/./01-02-00-00-0a-00-01",
                "cfg/01-02-00-00-0a-00-01",
            ),
        ] {
            assert_eq!(tftp_fetch(CLIENT, SERVER, name).unwrap(), b"config\n");
            site.expect(&[(shown, Delivered)]);
        }
        fs::write(site.folder.path().join("outside.txt"), "private").unwrap();
        for name in [r"..\outside.txt", "/x/../../outside.txt"] {
            assert_eq!(tftp_fetch(CLIENT, SERVER, name).unwrap_err().0, 2);
            site.expect(&[(name, Refused)]);
        }
    });
}

#[test]
fn block_numbers_roll_over_and_a_full_last_block_is_followed_by_an_empty_one() {
    with_server(|site| {
        for size in [0, 1024, 40 << 20] {
            let file = site.add("file", size);
            assert!(tftp_fetch(CLIENT, SERVER, "file") == Ok(file), "{size}");
            site.expect(&[("file", Delivered)]);
        }
    });
}

#[test]
fn doubled_requests_and_acks_get_each_block_once() {
    with_server(|site| {
        site.add("file", 100 * 512 - 1);
        let mut client = ask(b"file", "timeout 255");
        client.request(b"file", "timeout 255");
        assert_eq!(client.offer(), "timeout 255");
        for block in 1..=100 {
            client.ack(block - 1);
            client.ack(block - 1);
            assert_eq!(client.receive()[..4], [0, 3, 0, block as u8]);
        }
        client.ack(100);
        site.expect(&[("file", Delivered)]);
    });
}

#[test]
fn the_block_size_fits_the_link_the_site_and_the_request() {
    with_server(|site| {
        site.add("file", 5000);
        for (cap, asked, agreed) in [
            (None, 65464, 1468),
            (Some(1388), 1468, 1388),
            (None, 512, 512),
        ] {
            *site.max_blksize.lock().unwrap() = cap;
            let mut client = ask(b"file", &format!("BlkSize {asked}"));
            assert_eq!(client.offer(), format!("blksize {agreed}"));
            client.ack(0);
            assert_eq!(client.download(agreed).unwrap().len(), 5000);
            site.expect(&[("file", Delivered)]);
        }
        assert_eq!(ask(b"file", "blksize 4").download(512).unwrap().len(), 5000);
        site.expect(&[("file", Delivered)]);
    });
}

#[test]
fn a_taken_port_and_the_wildcard_are_refused() {
    with_server(|_| {
        let error = |address| Server::bind(address).err().unwrap();
        assert_eq!(error(SERVER).kind(), std::io::ErrorKind::AddrInUse);
        assert!(
            error("0.0.0.0:70".parse().unwrap())
                .to_string()
                .contains("one address")
        );
    });
}

#[test]
fn one_port_fetches_file_after_file_as_slof_does() {
    with_server(|site| {
        let (small, large) = (site.add("small", 10), site.add("large", 2000));
        let mut client = TftpClient::new(CLIENT, SERVER);
        for _ in 0..200 {
            client.request(b"missing", "");
            assert_eq!(client.download(512).unwrap_err().0, 1);
            for _ in 0..2 {
                client.request(b"small", "");
                assert_eq!(client.download(512).unwrap(), small);
            }
        }
        site.expect(
            &[
                ("missing", NotFound),
                ("small", Delivered),
                ("small", Delivered),
            ]
            .repeat(200),
        );

        // Walking away without a word, then asking for another file or for the same one.
        for (name, file) in [("small", small), ("large", large)] {
            client.request(b"large", "");
            client.receive();
            client.ack(1);
            client.receive();
            client.request(name.as_bytes(), "");
            assert_eq!(client.download(512).unwrap(), file);
            site.expect(&[("large", Aborted), (name, Delivered)]);
        }
    });
}

#[test]
fn what_cannot_be_served_is_refused_with_a_reason() {
    with_server(|site| {
        let root = site.folder.path().join("root");
        fs::create_dir(root.join("folder")).unwrap();
        succeed(Command::new("mkfifo").arg(root.join("fifo")));
        for name in ["folder", "fifo", "fifo/x", ""] {
            assert_eq!(tftp_fetch(CLIENT, SERVER, name).unwrap_err().0, 1);
            site.expect(&[(name, NotFound)]);
        }
        for (packet, code, message, name) in [
            ("\0\x01broken\0octet\0", 0, "no config", "broken"),
            ("\0\x02new\0octet\0", 2, "this server is read-only", "new"),
            (
                "\0\x01a\0mail\0",
                4,
                "the mode must be octet or netascii",
                "a",
            ),
        ] {
            let mut client = TftpClient::new(CLIENT, SERVER);
            client.reply(packet.as_bytes());
            assert_eq!(client.download(512), Err((code, message.into())));
            site.expect(&[(name, Refused)]);
        }
    });
}

#[test]
fn a_file_that_shrinks_is_not_delivered_short() {
    with_server(|site| {
        site.add("file", 1 << 20);
        let mut client = ask(b"file", "tsize 0");
        client.offer();
        site.add("file", 300 << 10);
        client.ack(0);
        assert_eq!(client.download(512).unwrap_err().0, 0);
        site.expect(&[("file", Refused)]);
    });
}

#[test]
fn a_client_that_closes_its_port_ends_the_transfer() {
    with_server(|site| {
        site.add("file", 5000);
        for options in ["", "windowsize 4"] {
            ask(b"file", options).receive();
            site.expect(&[("file", Aborted)]);
        }
    });
}

#[test]
fn one_client_cannot_starve_another() {
    with_server(|site| {
        let file = site.add("file", 10);
        let mut held: Vec<_> = (0..64).map(|_| ask(b"file", "timeout 255")).collect();
        for client in &mut held {
            client.offer();
        }
        let refusal = tftp_fetch(CLIENT, SERVER, "file").unwrap_err();
        assert_eq!(refusal.1, "too many transfers at once");
        assert_eq!(tftp_fetch([127, 0, 0, 3].into(), SERVER, "file"), Ok(file));
        site.expect(&[("file", Refused), ("file", Delivered)]);
        held.iter()
            .for_each(|client| client.reply(&[0, 5, 0, 0, 0]));
        site.expect(&[("file", Aborted); 64]);
    });
}

#[test]
fn a_request_past_the_limit_of_transfers_waits_for_its_turn() {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
    with_server(|site| {
        let file = site.add("file", 10);
        let hold = |host: u32| {
            let mut client = TftpClient::new(Ipv4Addr::from(0x7f00_0100 + host), SERVER);
            client.request(b"file", "timeout 255");
            client.offer();
            client
        };
        // Greedy clients use up the surplus turns, and leave the others all of theirs.
        let greedy = (0..16).flat_map(|host| [host; 32 + 4]);
        let modest = (16..512).flat_map(|host| [host; 4]);
        let holding = Vec::from_iter(greedy.chain(modest).map(hold));
        let mut late = ask(b"file", "");
        late.request(b"file", "");
        (holding.iter()).for_each(|client| client.reply(&[0, 5, 0, 0, 0]));
        assert_eq!(late.download(512), Ok(file));
        eventually("all have ended", || {
            (site.outcomes.lock().unwrap().len() == holding.len() + 1).then_some(())
        });
        (site.outcomes.lock().unwrap()).retain(|(_, outcome)| *outcome != Aborted);
        site.expect(&[("file", Delivered)]);
    });
}

#[test]
fn a_whole_cluster_fetches_at_once() {
    with_server(|site| {
        let file = site.add("file", 20_000);
        std::thread::scope(|scope| {
            for n in 1..=252 {
                let file = &file;
                scope.spawn(move || {
                    assert!(tftp_fetch([127, 0, 1, n].into(), SERVER, "file").unwrap() == *file);
                });
            }
        });
        site.expect(&[("file", Delivered); 252]);
    });
}

fn set_loopback(setting: &str) {
    succeed(Command::new("ip").args(format!("link set lo {setting}").split(' ')));
}

#[test]
fn a_window_arrives_block_by_block_whether_or_not_the_kernel_can_cut_it() {
    with_server(|site| {
        // The second is longer than one call can send, and the third outgrows the link.
        for (blksize, window, mtu) in [(1468, 4, 1500), (1024, 64, 1500), (1468, 4, 1000)] {
            let file = site.add("file", blksize * (2 * window - 1) + 7);
            let options = format!("blksize {blksize} windowsize {window}");
            let mut client = ask(b"file", &options);
            assert_eq!(client.offer(), options);
            set_loopback(&format!("mtu {mtu}"));
            let room = socket2::SockRef::from(&client.socket).set_recv_buffer_size(1 << 20);
            room.unwrap();
            client.ack(0);
            for (number, block) in (1..).zip(file.chunks(blksize)) {
                let expected = [&[0, 3, 0, number], block].concat();
                // A busy machine may be sent a window again.
                let mut packets = std::iter::repeat_with(|| client.receive());
                assert!(packets.find(|packet| packet[3] >= number) == Some(expected));
                if usize::from(number) % window == 0 {
                    client.ack(number.into());
                }
            }
            site.expect(&[("file", Delivered)]);
        }
    });
}

fn run_client(site: &Site, command: &str) -> Vec<u8> {
    let mut shell = Command::new("sh");
    succeed(shell.args(["-c", command]).current_dir(&site.folder));
    let copy = site.folder.path().join("copy");
    let bytes = fs::read(&copy).unwrap();
    fs::remove_file(copy).unwrap();
    bytes
}

const REAL_CLIENTS: [&str; 4] = [
    "atftp -g -r file -l copy --option 'blksize 1468' --option 'tsize 0' 127.0.0.2",
    "atftp -g -r file -l copy --option 'blksize 1468' --option 'windowsize 8' 127.0.0.2",
    "tftp -m binary 127.0.0.2 -c get file copy",
    "curl -sS --noproxy '*' --tftp-blksize 9000 -o copy tftp://127.0.0.2/file",
];

#[test]
fn real_clients_get_the_file() {
    with_server(|site| {
        for size in [1, 1468 * 8, 1 << 20] {
            let file = site.add("file", size);
            for command in REAL_CLIENTS {
                assert!(run_client(site, command) == file, "{command}");
                site.expect(&[("file", Delivered)]);
            }
        }
    });
}

#[test]
fn a_real_client_undoes_netascii() {
    with_server(|site| {
        let text = "line\nbare\rboth\r\n".repeat(20_000);
        fs::write(site.folder.path().join("root/file"), &text).unwrap();
        let copy = run_client(site, "tftp -m ascii 127.0.0.2 -c get file copy");
        assert!(copy == text.as_bytes());
        site.expect(&[("file", Delivered)]);
    });
}

#[test]
fn real_clients_get_the_file_when_packets_are_lost() {
    // The first copies of blocks 9 and 12, which begin and interrupt a window, and of ACK 24.
    const LOSS: &str = "flush ruleset; table ip loss { chain input {
        type filter hook input priority 0
        meta l4proto udp @th,64,32 0x00030009 numgen inc mod 1000 0 counter drop
        meta l4proto udp @th,64,32 0x0003000c numgen inc mod 1000 0 counter drop
        meta l4proto udp @th,64,32 0x00040018 numgen inc mod 1000 0 counter drop
    }; }";
    with_server(|site| {
        // So that the rules meet a window's packets one by one, as on a wire.
        set_loopback("gso_max_segs 1");
        let file = site.add("file", 100_000);
        for command in REAL_CLIENTS {
            succeed(Command::new("nft").arg(LOSS));
            assert!(run_client(site, command) == file, "{command}");
            site.expect(&[("file", Delivered)]);
            let rules = succeed(Command::new("nft").args(["list", "ruleset"]));
            assert!(rules.matches("packets 1 ").count() >= 2, "{rules}");
        }
    });
}
