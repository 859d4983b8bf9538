//! The daemon's clock jumps. libfaketime moves it for that process alone.

use std::fs;

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{eventually, has};

/// The library leaves its shared memory behind when it is killed.
const PRELOAD: &str = r#"mount -t tmpfs none /dev/shm
exec env 'LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1' "$@""#;

fn set_clock(head: &Head, offset: &str) {
    head.write("new-clock", offset);
    fs::rename(head.path("new-clock"), head.path("clock")).unwrap();
}

fn start(head: &mut Head, offset: &str) {
    set_clock(head, offset);
    let prefix = ["unshare", "--mount", "sh", "-ec", PRELOAD, "sh"];
    let mut serve = head.command_behind(&prefix, "serve");
    serve.env("FAKETIME_TIMESTAMP_FILE", head.path("clock"));
    serve.env("FAKETIME_NO_CACHE", "1");
    serve.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    head.start_by(serve);
}

fn jump(head: &Head, offset: &str) {
    let noticed = || head.log().matches("the clock was set").count();
    let before = noticed();
    set_clock(head, offset);
    eventually("the jump is noticed", || (noticed() > before).then_some(()));
}

fn states(head: &Head) -> [String; 3] {
    ["n01", "n02", "n03"].map(|name| head.state(name))
}

#[test]
fn a_jump_either_way_ends_no_install_or_arming_and_takes_no_node_offline() {
    let mut head = Head::stopped(SITE);
    start(&mut head, "+0");
    head.run("install n[01-03] --yes");
    let (n01, n02) = (Blade::new(&head.nodes, 1), Blade::new(&head.nodes, 2));
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    let window = n02.netboot().unwrap();
    let step = |action, body| n02.as_root(&format!("{window}/{action}"), body).0;
    assert_eq!(step("erase", Some("disk vda")), 200);
    for offset in ["+400d", "-400d", "+0"] {
        jump(&head, offset);
        assert_eq!(states(&head), ["ready", "installing", "armed"], "{offset}");
    }
    assert_eq!([step("secrets", None), step("done", Some(""))], [200; 2]);
}

#[test]
fn limits_still_run_out_after_the_clock_is_set_back() {
    let mut head = Head::stopped(SITE);
    start(&mut head, "+400d");
    head.run("install n[01-02] --yes");
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    jump(&head, "+0");
    head.apply(&SITE.replace(
        "cpus: 1\n",
        "cpus: 1\n    limits: {silence: 1s, boot: 1s}\n",
    ));
    head.reaches("n01", "offline", "");
    head.reaches("n02", "stalled", "");
    // Time that passes while the daemon is away does count.
    head.stop();
    start(&mut head, "+2d");
    head.reaches("n02", "declared", "the arming expired");
}

#[test]
fn a_head_that_starts_with_a_flat_battery_does_not_lengthen_an_arming() {
    let mut head = Head::stopped(SITE);
    start(&mut head, "+0");
    head.run("install n01 --yes");
    head.stop();
    start(&mut head, "-7000d");
    jump(&head, "+2d");
    head.reaches("n01", "declared", "the arming expired");
    has(&head.log(), "time limits follow it");
}
