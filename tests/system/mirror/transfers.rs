//! Single files through the mirror: spellings, ranges, crowds and faults.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use testkit::{Background, eventually, succeed};

use super::packages::{sha256, shell};
use super::site::{BROKEN, Site, inventory, noise};
use super::upstream::{Fault, UPSTREAM};

const FILES: &str = "base: {type: files, url: 'UP/base'}";

/// A flat deb repo that lists `big.deb` with its checksum.
fn listed(bytes: &[u8]) -> Site {
    let site = Site::serving("base: {type: deb, url: 'UP/base', suites: ./}", "");
    let index = format!(
        "Package: big\nFilename: big.deb\nSize: {}\nSHA256: {}\n",
        bytes.len(),
        sha256(bytes)
    );
    site.write(
        "upstream/base/Release",
        format!("SHA256:\n {} {} Packages\n", sha256(&index), index.len()),
    );
    site.write("upstream/base/Packages", index);
    site.write("upstream/base/big.deb", bytes);
    site
}

#[test]
fn a_replaced_file_changes_only_at_a_sync_and_then_whole() {
    let site = Site::serving(FILES, "");
    site.write("upstream/base/index", [b'a'; 1000]);
    assert_eq!(site.get("base/index").unwrap(), [b'a'; 1000]);
    let old = site.sync("");
    assert_eq!(site.sync(""), old);
    site.write("upstream/base/index", [b'b'; 1200]);
    assert_eq!(site.get("base/index").unwrap(), [b'a'; 1000]);
    assert_ne!(site.sync(""), old);
    assert_eq!(site.get("base/index").unwrap(), [b'b'; 1200]);
    assert_eq!(
        site.get(&format!("base@{old}/index")).unwrap(),
        [b'a'; 1000]
    );
    assert!(
        site.upstream
            .fetches("index")
            .iter()
            .all(|first| *first == 0)
    );
    assert!(site.run("mirror diff base").starts_with("~ index "));
}

#[test]
fn a_transfer_that_breaks_or_is_killed_leaves_nothing_to_serve() {
    let bytes = noise(100_000);
    let unlisted = Site::serving(FILES, "");
    unlisted.write("upstream/base/big.deb", &bytes);
    for mut site in [unlisted, listed(&bytes)] {
        site.upstream.set("base/big.deb", Fault::Cut(40_000));
        assert!(matches!(site.get("base/big.deb"), Err(BROKEN | 503)));
        assert!(site.warnings().contains("big.deb broke off"));

        site.upstream.set("base/big.deb", Fault::Stall(40_000));
        let mut answer = site.ask("GET", "base/big.deb", "");
        answer.body.read_exact(&mut [0; 40_000]).unwrap();
        site.head.restart();
        assert_eq!(answer.whole(), Err(BROKEN));
        site.upstream.heal();
        assert_eq!(site.get("base/big.deb").unwrap(), bytes);
        assert_eq!(site.warnings(), "[]");
    }
}

#[test]
fn a_disk_that_fills_leaves_nothing_to_serve() {
    // The mount lives in a namespace of this thread and its children, and goes with them.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
    let mut site = Site::stopped(FILES, "");
    let (bytes, disk) = (noise(1_000_000), site.path("state/mirror"));
    shell(
        &disk,
        "mount --make-rprivate /; mount -t tmpfs -o size=2M small \"$PWD\"",
    );
    site.head.start();
    site.write("upstream/base/big", &bytes);
    site.upstream.set("base/big", Fault::Stall(40_000));
    let mut answer = site.ask("GET", "base/big", "");
    answer.body.read_exact(&mut [0; 40_000]).unwrap();
    fs::write(disk.join("filler"), noise(1_500_000)).unwrap();
    site.upstream.heal();
    assert!(io::copy(&mut answer.body, &mut io::sink()).unwrap_or(0) < 960_000);
    assert_eq!(site.get("base/big"), Err(503));
    assert!(site.warnings().contains("too full"));
    fs::remove_file(disk.join("filler")).unwrap();
    assert_eq!(site.get("base/big").unwrap(), bytes);
    site.head.kill();
    shell(&site.path(""), "umount -l state/mirror");
}

#[test]
fn a_file_that_does_not_match_its_checksum_never_looks_complete() {
    let site = listed(&noise(50_000));
    site.write("upstream/base/big.deb", [0; 50_000]);
    for range in ["", "Range: bytes=10-19\r\n"] {
        assert!(matches!(
            site.ask("GET", "base/big.deb", range).whole(),
            Err(BROKEN | 503)
        ));
    }
    assert!(site.warnings().contains("does not match the checksum"));
    assert!(
        site.messages("mirror sync", 1)
            .contains("still lacks 1 file")
    );
    site.write("upstream/base/big.deb", noise(50_000));
    assert_eq!(site.get("base/big.deb").unwrap(), noise(50_000));
}

#[test]
fn a_sync_resumes_inside_a_file_and_switches_only_when_it_has_all() {
    let bytes = noise(8 << 20);
    let site = listed(&bytes);
    site.upstream.set("base/big.deb", Fault::Cut(2 << 20));
    assert!(site.messages("mirror sync", 1).contains("broke off"));
    assert!(site.json("mirror list")["repos"][0]["current"].is_null());
    site.upstream.heal();
    site.sync("");
    assert_eq!(
        site.upstream.fetches("big.deb"),
        [0, 2 << 20, 4 << 20, 6 << 20]
    );
    site.upstream.stop();
    assert!(site.get("base/big.deb").unwrap() == bytes);
}

#[test]
fn every_spelling_of_a_name_is_one_file() {
    let site = Site::serving(FILES, "");
    let names = [
        (
            "libdemo++_1.0~rc1_all.deb",
            [
                "libdemo++_1.0~rc1_all.deb",
                "libdemo%2b%2b_1.0%7erc1_all.deb",
            ],
        ),
        (
            "demo-0^git1.rpm",
            ["demo-0%5Egit1.rpm", "./demo-0%5egit1.rpm"],
        ),
        ("a_1%3a2.deb", ["a_1%253a2.deb", "a%5f1%253a2.deb"]),
    ];
    for (name, spellings) in names {
        site.write(&format!("upstream/base/{name}"), name);
        for spelling in spellings {
            assert_eq!(site.text(&format!("base/{spelling}")), name);
        }
        assert_eq!(site.upstream.fetches(name).len(), 1);
    }
}

#[test]
fn ranges_and_conditions_work_before_and_after_a_file_is_cached() {
    let bytes = noise(50_000);
    let site = listed(&bytes);
    let head = site.ask("HEAD", "base/big.deb", "");
    assert_eq!(head.header("content-length"), Some("50000"));
    assert_eq!(site.upstream.fetches("big.deb").len(), 0);
    let part = site.ask("GET", "base/big.deb", "Range: bytes=1384-9999\r\n");
    assert_eq!(
        (part.status, part.header("content-range")),
        (206, Some("bytes 1384-9999/50000"))
    );
    assert_eq!(part.whole().unwrap(), bytes[1384..10_000]);
    assert_eq!(site.get("base/big.deb").unwrap(), bytes);
    assert_eq!(site.upstream.fetches("big.deb"), [0]);

    let (tag, date) = (
        head.header("etag").unwrap(),
        head.header("last-modified").unwrap(),
    );
    for (headers, status) in [
        (format!("If-None-Match: {tag}"), 304),
        (format!("If-Modified-Since: {date}"), 304),
        (
            format!("If-None-Match: \"other\"\r\nIf-Modified-Since: {date}"),
            200,
        ),
        (format!("Range: bytes=5-\r\nIf-Range: {tag}"), 206),
        ("Range: bytes=5-\r\nIf-Range: \"other\"".into(), 200),
        ("Range: bytes=50000-".into(), 416),
    ] {
        assert_eq!(
            site.ask("GET", "base/big.deb", &format!("{headers}\r\n"))
                .status,
            status,
            "{headers}"
        );
    }
}

#[test]
fn a_crowd_shares_one_download_and_its_failure() {
    let (site, bytes) = (Site::serving(FILES, ""), noise(100_000));
    site.write("upstream/base/big", &bytes);
    site.write("upstream/base/other", "other");
    let gather = || {
        site.upstream.set("base/big", Fault::Stall(40_000));
        let mut crowd: Vec<_> = (0..200).map(|_| site.ask("GET", "base/big", "")).collect();
        crowd[0].body.read_exact(&mut [0; 40_000]).unwrap();
        crowd.remove(0);
        assert_eq!(site.text("base/other"), "other");
        crowd
    };
    let crowd = gather();
    site.upstream.set("base/big", Fault::Cut(40_000));
    assert!(
        crowd
            .into_iter()
            .all(|answer| answer.whole() == Err(BROKEN))
    );
    let crowd = gather();
    site.upstream.heal();
    assert!(
        crowd
            .into_iter()
            .all(|answer| answer.whole().unwrap() == bytes)
    );
    assert_eq!(site.upstream.fetches("big").len(), 2);
}

#[test]
fn a_file_over_4_gib_is_served_in_little_memory() {
    let site = listed(b"small");
    site.sync("");
    // A sparse stand-in for the stored file spares the test 4 GiB of disk.
    let (hex, size) = (sha256("small"), (4 << 30) + 10_u64);
    let stored = site.path(&format!(
        "state/mirror/v1/artifacts/sha256/{}/{hex}",
        &hex[..2]
    ));
    File::options()
        .write(true)
        .open(stored)
        .unwrap()
        .write_all_at(b"0123456789", size - 10)
        .unwrap();
    let tail = site.ask("GET", "base/big.deb", "Range: bytes=4294967299-\r\n");
    assert_eq!(
        tail.header("content-range"),
        Some("bytes 4294967299-4294967305/4294967306")
    );
    assert_eq!(tail.whole().unwrap(), b"3456789");
    let whole = site.ask("GET", "base/big.deb", "");
    assert_eq!(whole.header("content-length"), Some("4294967306"));
    assert_eq!(
        io::copy(&mut whole.body.take(400 << 20), &mut io::sink()).unwrap(),
        400 << 20
    );
    let status = fs::read_to_string(format!("/proc/{}/status", site.pid())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    assert!(
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 100_000,
        "{peak}"
    );
}

#[test]
fn nothing_is_fetched_from_outside_the_configured_places() {
    let site = Site::serving(
        "base: {type: files, url: 'UP/base', redirects: ['UP/cdn']}",
        "",
    );
    site.write("upstream/private/file", "private");
    site.write("upstream/cdn/file", "public");
    for path in [
        "base/../private/file",
        "base/%2e%2e/private/file",
        "base/..%2fprivate%2ffile",
        "private/file",
        "base@..%2f../file",
        "base/",
    ] {
        assert_eq!(site.get(path), Err(404), "{path}");
    }
    site.upstream.set(
        "base/out",
        Fault::Redirect(format!("{UPSTREAM}/private/file")),
    );
    assert_eq!(site.get("base/out"), Err(503));
    assert!(site.warnings().contains("`redirects`"));
    assert_eq!(site.upstream.fetches("private").len(), 0);
    site.upstream
        .set("base/in", Fault::Redirect("/cdn/file".into()));
    assert_eq!(site.text("base/in"), "public");
}

#[test]
fn the_daemon_starts_without_its_upstream_and_says_so() {
    let mut site = Site::stopped(FILES, "");
    site.upstream.stop();
    site.head.start();
    eventually("status warns", || {
        site.warnings().contains("is unreachable").then_some(())
    });
    assert_eq!(site.get("base/file"), Err(503));
}

/// This server announces no lengths, and answers 200 for a file that it does not have.
#[test]
fn https_needs_a_certificate_that_the_head_trusts() {
    let mut site = listed(b"package");
    site.head.kill();
    let repo = "base: {type: deb, url: 'https://127.0.0.1:8443/base', suites: ./}";
    site.write("site.yaml", inventory(repo, ""));
    let folder = site.path("upstream");
    shell(
        &folder,
        "cp base/Release base/InRelease
        openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false",
    );
    let mut server = Command::new("openssl");
    server
        .args("s_server -quiet -WWW -accept 127.0.0.1:8443 -key key -cert certificate".split(' '));
    let _server = site
        .network
        .run(|| Background::start(server.current_dir(&folder).stderr(Stdio::null())));
    eventually("the certificate is refused", || {
        site.messages("mirror sync", 1)
            .contains("certificate")
            .then_some(())
    });
    let mut sync = site.command("mirror sync");
    site.network
        .run(|| succeed(sync.env("SSL_CERT_FILE", folder.join("certificate"))));
    let snapshot = &site.json("mirror list")["repos"][0]["snapshots"][0];
    assert!(snapshot["packages"] == 1 && snapshot["missing"]["files"] == 0);
}

#[test]
fn the_proxy_variables_are_obeyed() {
    let site = Site::stopped("base: {type: rpm, url: 'http://127.0.0.1:1/base'}", "");
    let mut sync = site.command("mirror sync");
    site.network.run(|| {
        sync.env("http_proxy", UPSTREAM)
            .env_remove("no_proxy")
            .env_remove("NO_PROXY")
            .output()
            .unwrap()
    });
    assert_eq!(
        site.upstream
            .fetches("127.0.0.1:1/base/repodata/repomd.xml")
            .len(),
        1
    );
}

#[test]
fn a_folder_of_files_is_served_as_it_is_now_but_no_link_leads_out() {
    let site = Site::stopped("own: {type: files, dir: own}", "");
    site.write("own/a/file", "one");
    site.write("own/.git/config", "private");
    let mut site = site;
    site.head.start();
    assert_eq!(site.text("own/a/file"), "one");
    site.write("own/a/file", "three");
    assert_eq!(site.text("own/a/file"), "three");
    std::os::unix::fs::symlink(site.path("site.yaml"), site.path("own/leak")).unwrap();
    assert_eq!(
        (site.get("own/leak"), site.get("own/.git/config")),
        (Err(404), Err(404))
    );
    assert!(site.warnings().contains("leads out of the repo"));
}

#[test]
fn gc_keeps_the_snapshot_of_an_interrupted_sync() {
    let site = listed(&noise(1000));
    site.upstream.set("base/big.deb", Fault::Cut(10));
    site.messages("mirror sync", 1);
    site.messages("mirror gc", 0);
    assert!(site.json("mirror list")["repos"][0]["snapshots"][0].is_object());
}
