//! What a repo that hangs, or a client that asks for too much, costs the others.

use std::io::Write;
use std::mem::MaybeUninit;
use std::net::{SocketAddrV4, TcpStream};
use std::time::Instant;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use socket2::{Domain, Socket, Type};
use testkit::simulators::blade::{Blade, HEAD_URL};
use testkit::{eventually, has, tftp_fetch};

use super::packages::{deb, sha256};
use super::site::{Site, inventory};
use super::upstream::Fault;

fn as_n02(site: &Site, path: &str) -> (u16, String) {
    Blade::new(&site.nodes, 2).as_user(&format!("{HEAD_URL}/{path}"), None)
}

/// `n01` asks for each, and hangs up.
fn ask_and_leave(site: &Site, paths: impl Iterator<Item = String> + Send) {
    site.nodes.run(|| {
        for path in paths {
            let mut stream = TcpStream::connect("192.0.2.1:80").unwrap();
            write!(stream, "GET /mirror/{path} HTTP/1.0\r\n\r\n").unwrap();
        }
    });
}

#[test]
fn a_client_that_floods_a_hanging_repo_holds_up_nobody_and_status_names_the_repo() {
    let repos = "slow: {type: files, url: 'UP/slow'}, well: {type: files, url: 'UP/well'}";
    let site = Site::serving(repos, "");
    site.write("upstream/well/file", "well");
    site.write("upstream/slow/file", "slow");
    site.run("mirror sync");
    site.upstream.set("slow/dead/", Fault::Hang);
    ask_and_leave(&site, (0..4200).map(|n| format!("slow/dead/{n}")));
    ask_and_leave(&site, ["slow/file".to_owned()].into_iter());
    assert_eq!(as_n02(&site, "mirror/well/file"), (200, "well".into()));
    assert_eq!(site.text("well/file"), "well");
    // Even in that repo, and for a file at the back of the other's queue.
    assert_eq!(as_n02(&site, "mirror/slow/file"), (200, "slow".into()));
    let warnings = eventually("status names the repo", || {
        Some(site.warnings()).filter(|text| text.contains("repo slow: upstream hangs"))
    });
    assert!(!warnings.contains("repo well"), "{warnings}");
    site.upstream.heal();
    eventually("the warning goes", || {
        (!site.warnings().contains("hangs")).then_some(())
    });
}

#[test]
fn a_few_clients_that_hang_leave_turns_for_the_others_of_that_repo() {
    let site = Site::serving("slow: {type: files, url: 'UP/slow'}", "");
    site.write("upstream/slow/file", "slow");
    site.run("mirror sync");
    site.upstream.set("slow/dead/", Fault::Hang);
    for client in [14, 15] {
        (site.nodes).ip(&format!("address add 192.0.2.{client}/24 dev eth0"));
    }
    site.nodes.run(|| {
        let head = SocketAddrV4::new([192, 0, 2, 1].into(), 80);
        for client in [11, 13, 14, 15] {
            let own = SocketAddrV4::new([192, 0, 2, client].into(), 0);
            for n in 0..8 {
                let mut socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
                socket.bind(&own.into()).unwrap();
                socket.connect(&head.into()).unwrap();
                let request = format!("GET /mirror/slow/dead/{client}-{n}.bin HTTP/1.0\r\n\r\n");
                socket.write_all(request.as_bytes()).unwrap();
            }
        }
    });
    // One for each client, and half of the repo's 32.
    let hanging = || site.upstream.fetches(".bin").len();
    eventually("they hang", || (hanging() >= 20).then_some(()));
    assert_eq!(as_n02(&site, "mirror/slow/file"), (200, "slow".into()));
    assert_eq!(hanging(), 20);
    site.upstream.heal();
    eventually("the rest get turns", || (hanging() == 32).then_some(()));
}

#[test]
fn a_file_that_two_repos_list_does_not_wait_for_the_one_that_hangs() {
    let repos =
        ["slow", "well"].map(|name| format!("{name}: {{type: deb, url: 'UP/{name}', suites: ./}}"));
    let site = Site::serving(&repos.join(", "), "");
    let index = format!(
        "Package: a\nFilename: a.deb\nSize: 4\nSHA256: {}\n",
        sha256("same")
    );
    let release = format!("SHA256:\n {} {} Packages\n", sha256(&index), index.len());
    for repo in ["slow", "well"] {
        for (name, text) in [
            ("Release", &*release),
            ("Packages", &index),
            ("a.deb", "same"),
        ] {
            site.write(&format!("upstream/{repo}/{name}"), text);
        }
    }
    site.upstream.set("slow/a.deb", Fault::Stall(1));
    let stalled = site.ask("GET", "slow/a.deb", "");
    assert_eq!(site.text("well/a.deb"), "same");
    site.upstream.heal();
    assert_eq!(stalled.whole().unwrap(), b"same");
}

#[test]
fn an_unchanged_folder_is_not_scanned_for_each_request_and_a_new_package_shows_at_once() {
    let mut site = Site::stopped("own: {type: deb, dir: debs}", "");
    deb(&site.path("debs/pool"), "first", "1", "all");
    site.head.start();
    site.text("own/Release");
    let watch = inotify::init(CreateFlags::NONBLOCK).unwrap();
    // Equal events in a row are merged, so the closes keep the opens apart.
    inotify::add_watch(
        &watch,
        site.path("debs/pool"),
        WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE,
    )
    .unwrap();
    let began = Instant::now();
    for _ in 0..60 {
        site.text("own/Release");
    }
    let seconds = began.elapsed().as_secs();
    let (mut buffer, mut opens) = ([MaybeUninit::uninit(); 4096], 0);
    let mut events = inotify::Reader::new(&watch, &mut buffer);
    while let Ok(event) = events.next() {
        opens += u64::from(event.events().contains(inotify::ReadFlags::OPEN));
    }
    // A scan opens it twice, and there is at most one a second.
    assert!(opens <= 2 * (seconds + 2), "{opens} in {seconds} s");

    deb(&site.path("debs/pool"), "second", "1", "all");
    site.text("own/Release");
    has(&site.text("own/Packages"), "Package: second");
    let rebuilt = std::fs::read(deb(&site.path("work"), "second", "2", "all")).unwrap();
    site.write("debs/pool/second_1_all.deb", rebuilt);
    eventually("a file that was written over shows", || {
        site.text("own/Release");
        site.text("own/Packages")
            .contains("Version: 2")
            .then_some(())
    });
}

#[test]
fn a_loader_never_waits_for_an_upstream_and_comes_from_the_tree_once_that_is_here() {
    let repo = "tree: {type: files, url: 'UP/tree'}";
    let mut site = Site::stopped(repo, "tree");
    let with_grub = inventory(repo, "tree").replace("arch: x86_64", "arch: x86_64, loader: grub");
    site.write("site.yaml", with_grub);
    site.write(
        "upstream/tree/.treeinfo",
        "[images-x86_64]\nkernel = k\ninitrd = i\n",
    );
    site.write("upstream/tree/EFI/BOOT/grubx64.efi", "the tree's");
    site.upstream.set("tree/", Fault::Hang);
    site.head.start();
    let tftp = SocketAddrV4::new([192, 0, 2, 1].into(), 69);
    let grub = || {
        site.nodes
            .run(|| tftp_fetch([192, 0, 2, 11].into(), tftp, "grubx64.efi"))
            .unwrap()
    };
    assert!(grub().starts_with(b"MZ"));
    site.run("install n02 --yes --no-power");
    assert!(!site.warnings().contains("unreachable"));
    site.upstream.heal();
    eventually("the tree's loader is served", || {
        (grub() == b"the tree's").then_some(())
    });
}
