//! The neighbour table, the disk, the clock, loaders and permissions.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use provision::services::ntp;
use testkit::head::{Head, SITE};
use testkit::{eventually, has};

use super::{after, assert_well, doctor, follow_advice, shell};

#[test]
fn a_neighbour_table_that_is_too_small_is_named_with_a_size() {
    let head = Head::stopped(SITE);
    // The kernel has one such setting, for the whole machine, and shows it to no namespace.
    let limit = |size| {
        format!(
            "cd /proc/sys/net/ipv4/neigh; mount -t tmpfs none .; cd \"$PWD\"; mkdir default; echo {size} >default/gc_thresh3"
        )
    };
    let found = after(&head, &limit(2), "neighbours");
    has(&found, "problem: 3 machines share a network with the head");
    has(&found, "gc_thresh3=8 ");
    has(&after(&head, &limit(1024), "neighbours"), "ok: 3 machines");
    has(&doctor(&head, "neighbours"), "skipped: net.ipv4.neigh");
}

#[test]
fn a_small_or_read_only_disk_is_named() {
    let head = Head::stopped(SITE);
    for (options, found) in [
        ("size=1m", "problem: only 1.00 MiB free"),
        ("size=2g", "warning: only 2.00 GiB free"),
        ("size=20g,nr_inodes=100", "has room for only 99 more files"),
        ("size=20g,ro", "is on a read-only file system"),
        ("size=20g,nr_inodes=1m", "ok: 20.00 GiB free"),
    ] {
        let mount = format!("mount -t tmpfs -o {options} none \"$PROVISION_STATE\"");
        has(&after(&head, &mount, "disk"), found);
    }
}

#[test]
fn the_clock_is_compared_with_the_time_server_and_with_the_files() {
    let head = Head::stopped(&SITE.replace("pool:", "ntp: [192.0.2.11], pool:"));
    has(
        &doctor(&head, "clock"),
        "warning: the time server 192.0.2.11 does not tell",
    );
    let server = head
        .nodes
        .run(|| UdpSocket::bind("192.0.2.11:123").unwrap());
    server.set_nonblocking(true).unwrap();
    for (lead, expected) in [
        (0, "ok: it agrees"),
        (60, "warning: it is "),
        (3600, " s behind the time server"),
    ] {
        eventually(expected, || {
            std::thread::scope(|scope| {
                let asking = scope.spawn(|| doctor(&head, "clock"));
                let mut request = [0; 48];
                eventually("doctor ends", || {
                    if let Ok((_, client)) = server.recv_from(&mut request) {
                        let reply =
                            ntp::answer(&request, Timestamp::now() + Duration::from_secs(lead));
                        server.send_to(&reply.unwrap(), client).unwrap();
                    }
                    asking.is_finished().then_some(())
                });
                let found = asking.join().unwrap();
                (found.contains(expected) && found.starts_with("problem") == (lead > 300))
                    .then_some(())
            })
        });
    }
    head.write("site.yaml", SITE);
    let next_year = SystemTime::now() + Duration::from_secs(365 * 86_400 + 3600);
    File::open(head.path("site.yaml"))
        .unwrap()
        .set_modified(next_year)
        .unwrap();
    has(
        &doctor(&head, "clock"),
        "site.yaml will be written in 365 days | set the clock",
    );
}

#[test]
fn a_missing_loader_or_image_is_named() {
    let head = Head::stopped(&SITE.replace("arch: x86_64", "arch: x86_64, loader: pxelinux"));
    let found = after(&head, "mount -t tmpfs none /usr/lib/PXELINUX", "loaders");
    has(
        &found,
        "so n[01-03] cannot be installed | install the package pxelinux",
    );
    fs::remove_dir_all(head.path("state/images")).unwrap();
    has(
        &doctor(&head, "loaders"),
        "run `provision image build base`",
    );
}

#[test]
fn secrets_must_be_there_and_closed_and_those_of_the_environment_are_the_daemons() {
    let mut head = Head::stopped(&format!(
        "{SITE}  n01: {{root_password_hash: {{file: hash}}}}\n"
    ));
    let found = after(&head, "unset ROOT_HASH", "secrets");
    has(
        &found,
        "problem: the environment variable ROOT_HASH is not set",
    );
    has(&found, "problem: cannot read the secret file");

    head.write("hash", "FILEMARKER");
    head.start();
    shell(
        &head,
        &format!(
            "cd {}; chmod 644 hash state/state.db; chmod 666 site.yaml",
            head.path("").display()
        ),
    );
    let found = after(&head, "unset ROOT_HASH", "secrets");
    for part in [
        "/hash | `chmod o= ",
        "/state.db | `chmod o= ",
        "/site.yaml | `chmod o-w ",
    ] {
        has(&found, part);
    }
    assert!(
        !found.contains("MARKER") && !found.contains("ROOT_HASH"),
        "{found}"
    );
    follow_advice(&head, &found);
    assert_well(&head, "secrets");
}

#[test]
fn a_secret_from_systemd_is_expected_only_while_the_daemon_runs() {
    let mut head = Head::stopped(&format!(
        "{SITE}  n01: {{root_password_hash: {{file: /run/credentials/test.service/hash}}}}\n"
    ));
    has(
        &after(&head, ":", "secrets"),
        "skipped: /run/credentials/test.service/hash is there only while test.service runs",
    );
    head.start();
    has(
        &after(&head, ":", "secrets"),
        "| give test.service the line `LoadCredential=hash:PATH`",
    );
}
