//! What `status` and `log` print.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use testkit::Background;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};

use super::has;

#[test]
fn the_summary_of_252_nodes_fits_one_screen() {
    let site = SITE.replace("192.0.2.0/24", "192.0.0.0/16").replace(
        "overrides:",
        r#"racks:
  - rack: 1-3
    chassis:
      - chassis: 1-6
        name: "r{rack}c{chassis}"
        blades:
          - slot: 1-14
            name: "r{rack}c{chassis}b{slot:02}"
            address: "192.0.{rack+10}.{chassis*20+slot}"
            mac: "02:00:00:{rack:02x}:{chassis:02x}:{slot:02x}"
            profile: compute
overrides:"#,
    );
    let head = Head::serving(&site);
    let [n01, n02, n03] = [1, 2, 3].map(|number| Blade::new(&head.nodes, number));
    head.run("install n[01-02],@rack:1,@r2c3!r2c3b07 --yes");
    n01.report_in(&n01.install(), "boot-1", GOOD_REPORT);
    n02.netboot();
    n03.report_in(
        &n03.install(),
        "boot-1",
        &GOOD_REPORT.replace("scratch 0", "scratch 1"),
    );
    let summary = head.run("status");
    let (heading, rows) = summary.split_once('\n').unwrap();
    has(heading, "1 of 255 nodes ready");
    insta::assert_snapshot!(rows);
    assert_eq!(head.run("status @state:armed").lines().count(), 1 + 84 + 13);
    has(&head.run("nodes @state:unhealthy"), "n03");
}

#[test]
fn watch_prints_each_change_into_a_pipe() {
    let head = Head::serving(SITE);
    let mut watch = head.command("status n01 --watch --json");
    let mut watch = Background::start(watch.stdout(Stdio::piped()));
    let mut lines = BufReader::new(watch.0.stdout.take().unwrap()).lines();
    has(&lines.next().unwrap().unwrap(), r#""state":"declared""#);
    head.run("install n01 --yes");
    has(&lines.next().unwrap().unwrap(), r#""state":"armed""#);
}

#[test]
fn a_followed_log_prints_each_line_once_and_outlives_a_restart() {
    let mut head = Head::serving(SITE);
    head.run("install n01 --yes");
    let mut follow = head.command("log @state:armed --follow");
    let mut follow = Background::start(follow.stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut lines = BufReader::new(follow.0.stdout.take().unwrap()).lines();
    has(&lines.next().unwrap().unwrap(), "n01  armed");
    head.restart();
    head.run("install n01 --cancel");
    has(&lines.next().unwrap().unwrap(), "cancelled");
    head.run("install n01 --yes");
    has(&lines.next().unwrap().unwrap(), "n01  armed");
    has(&head.messages("log @state:failed -f", 1), "matches no node");
}

#[test]
fn the_log_tells_the_whole_boot() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    n01.report_in(&n01.install(), "boot-1", GOOD_REPORT);
    let log = head.run("log n01");
    let mut rest = &*log;
    for step in [
        "armed",
        "iPXE asked to boot",
        "kernel and initrd delivered",
        "erasing vda",
        "installed",
        "signed in",
        "ready",
    ] {
        has(rest, step);
        rest = rest.split_once(step).unwrap().1;
    }
    has(&log, "TFTP boot.ipxe: delivered");
}

#[test]
fn without_a_daemon_the_error_says_how_to_start_one() {
    has(
        &Head::stopped(SITE).messages("status", 1),
        "start `provision serve`",
    );
}
