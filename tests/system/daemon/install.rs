//! From `install` to `ready`, and each way of not getting there.

use std::io::Write;
use std::process::Stdio;

use testkit::Background;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};

use super::has;
use crate::builds::build_image;

fn with_limits(limits: &str) -> String {
    SITE.replace(
        "    cpus: 1\n",
        &format!("    cpus: 1\n    limits: {limits}\n"),
    )
}

#[test]
fn kill_9_after_any_step_loses_nothing_and_an_installed_node_boots_its_disk() {
    let mut head = Head::serving(SITE);
    assert_eq!(Blade::new(&head.nodes, 1).netboot(), None);
    head.run("install n01 --yes");
    head.restart();
    assert_eq!(head.state("n01"), "armed");
    let window = Blade::new(&head.nodes, 1).netboot().unwrap();
    for (action, body, state) in [
        ("script", None, "installing"),
        ("erase", Some("disk vda"), "installing"),
        ("secrets", None, "installing"),
        ("done", Some(""), "rebooting"),
        ("done", Some(""), "rebooting"),
    ] {
        head.restart();
        let answer = Blade::new(&head.nodes, 1).as_root(&format!("{window}/{action}"), body);
        assert_eq!(answer.0, 200, "{action}: {}", answer.1);
        head.restart();
        assert_eq!(head.state("n01"), state, "after {action}");
    }
    assert_eq!(Blade::new(&head.nodes, 1).netboot(), None);
    assert_eq!(head.state("n01"), "rebooting");
}

#[test]
fn an_install_loop_ends_at_the_cap() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    let windows = [(); 3].map(|()| n01.netboot().unwrap());
    assert!(windows.iter().all(|window| *window == windows[0]));
    has(&head.run("status n01"), "(attempt 3)");
    assert_eq!(n01.netboot(), None);
    let reason =
        "started the installer 3 times and never finished; its last step: kernel and initrd";
    head.reaches("n01", "failed", reason);
    assert_eq!(n01.netboot(), None);

    head.run("install n01 --yes");
    assert_ne!(n01.netboot().unwrap(), windows[0]);
}

#[test]
fn install_names_what_it_erases_and_asks() {
    let disk = "/dev/disk/by-path/pci-0000:00:17.0-ata-1";
    let head = Head::serving(&format!("{SITE}  n01: {{disk: \"{disk}\"}}\n"));
    let asked = head.messages("install n[01-03]", 1);
    has(&asked, &format!("n01: ERASE {disk} and install base@"));
    has(&asked, "n02: ERASE the only local disk");
    has(&asked, "in memory from the next boot; no disk is written");
    has(&asked, "nothing was armed");
    assert_eq!(head.state("n01"), "declared");

    let mut install = Background::start(head.command("install n01").stdin(Stdio::piped()));
    install.0.stdin.take().unwrap().write_all(b"Y\n").unwrap();
    assert!(install.0.wait().unwrap().success());
    assert_eq!(head.state("n01"), "armed");
}

#[test]
fn install_refuses_what_it_must_not_or_cannot_do_and_arms_the_rest() {
    let head = Head::serving(&format!(
        "{SITE}  n01: {{protected: true}}\n  n02: {{root_password_hash: {{file: absent}}}}\n"
    ));
    let messages = head.messages("install n[01-03] --yes --force", 1);
    has(&messages, "n01: it is protected");
    has(&messages, "n02: cannot read the secret file");
    let states = ["n01", "n02", "n03"].map(|name| head.state(name));
    assert_eq!(states, ["declared", "declared", "armed"]);
    has(
        &head.messages("install @state:failed --yes", 1),
        "matches no node",
    );
    has(&head.messages("install n04 --yes", 1), "n04");
    head.messages("install", 2);

    std::fs::remove_dir_all(head.path("state/images")).unwrap();
    has(
        &head.messages("install n03 --yes", 1),
        "provision image build base",
    );
}

#[test]
fn a_cancelled_installer_may_not_erase() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    let window = n01.netboot().unwrap();
    head.run("install n01 --cancel");
    assert_eq!(
        n01.as_root(&format!("{window}/erase"), Some("disk vda")).0,
        403
    );
    head.reaches("n01", "declared", "cancelled");
    assert_eq!(n01.netboot(), None);
}

#[test]
fn an_installer_that_fails_says_why_and_is_not_started_again() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    let window = n01.netboot().unwrap();
    n01.as_root(&format!("{window}/failed"), Some("reason 2 disks \x1b[2J"));
    head.reaches("n01", "failed", r"2 disks \u{1b}[2J");
    assert_eq!(n01.netboot(), None);
}

#[test]
fn a_node_that_falls_short_is_held_until_it_reports_well() {
    let head = Head::serving(&SITE.replace("cpus: 1", "cpus: 2"));
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    let key = n01.install();
    let short = "cpus 1\nmemory_kib 500000\nkernel 6.1\ncheck scratch 32 not mounted\n";
    n01.report_in(&key, "boot-1", short);
    let reason = "has 1 of the 2 CPUs declared; has 488 of the 1024 MiB of memory declared; \
                  the check `scratch` failed: not mounted";
    head.reaches("n01", "unhealthy", reason);

    let good = GOOD_REPORT.replace("cpus 1", "cpus 2");
    assert!(n01.report_in(&key, "boot-1", &good));
    let node = head.reaches("n01", "ready", "");
    assert_eq!(node["report"]["disks"]["vda"], 8u64 << 30);
    assert!(!n01.report_in(&key, "boot-1", &good));
    assert!(n01.report_in(&key, "boot-2", &good));
}

#[test]
fn a_diskless_node_stays_on_its_image_until_install_moves_it() {
    let head = Head::serving(SITE);
    let n03 = Blade::new(&head.nodes, 3);
    n03.report_in(&n03.install(), "boot-1", GOOD_REPORT);
    let first = head.reaches("n03", "ready", "")["image"].take();
    let second = build_image(&head).hash;
    head.run("status");
    n03.install();
    assert_eq!(head.node("n03")["image"], first);
    head.run("install n03 --yes");
    n03.install();
    assert_eq!(head.node("n03")["image"], second);
}

#[test]
fn stalls_expiry_and_silence_are_noticed() {
    let head = Head::serving(&with_limits("{boot: 3s, silence: 1s}"));
    head.run("install n01 --yes");
    has(&head.messages("install n02 --yes --wait", 1), "Armed n02");
    head.reaches("n01", "stalled", "no boot request came");
    let n03 = Blade::new(&head.nodes, 3);
    n03.report_in(&n03.install(), "boot-1", GOOD_REPORT);
    head.reaches("n03", "offline", "reports have stopped");
    head.apply(&with_limits("{armed: 1s}"));
    head.run("install n01 --cancel");
    head.run("install n01 --yes");
    head.reaches("n01", "declared", "the arming expired");
    assert_eq!(Blade::new(&head.nodes, 1).netboot(), None);
}

#[test]
fn an_install_that_has_begun_to_write_is_stopped_only_by_force() {
    let head = Head::serving(SITE);
    let n01 = Blade::new(&head.nodes, 1);
    head.run("install n01 --yes");
    let window = n01.netboot().unwrap();
    n01.as_root(&format!("{window}/erase"), Some("disk vda"));
    head.write("site.yaml", format!("{SITE}  n01: {{disk: /dev/vdb}}\n"));
    has(&head.messages("apply", 1), "stop the install of n01");
    has(&head.messages("install n01 --cancel", 1), "being written");
    assert_eq!(head.state("n01"), "installing");
    head.run("install n01 --cancel --force");
    head.reaches("n01", "failed", "already erased");
    head.run("install n01 --cancel");
    head.reaches("n01", "declared", "its disk is erased");
}

#[test]
fn wait_fails_if_the_node_returns_on_its_old_system() {
    let head = Head::serving(SITE);
    let n03 = Blade::new(&head.nodes, 3);
    let key = n03.install();
    let mut wait = Background::start(
        head.command("install n03 --yes --wait")
            .stdout(Stdio::null()),
    );
    head.reaches("n03", "armed", "");
    head.run("install n03 --cancel");
    n03.report_in(&key, "boot-1", GOOD_REPORT);
    assert_eq!(wait.0.wait().unwrap().code(), Some(1));
    assert_eq!(head.state("n03"), "ready");
}

#[test]
fn a_diskless_node_that_failed_does_not_slip_back_to_its_old_image() {
    let head = Head::serving(&with_limits("{attempts: 1}"));
    let n03 = Blade::new(&head.nodes, 3);
    n03.install();
    head.run("install n03 --yes");
    assert!(n03.netboot().is_some());
    assert_eq!(n03.netboot(), None);
    assert_eq!(head.state("n03"), "failed");
    head.run("install n03 --cancel");
    assert!(n03.netboot().is_some());
}

#[test]
fn a_raised_declaration_is_judged_without_a_reboot_and_new_output_is_no_news() {
    let head = Head::serving(SITE);
    let n03 = Blade::new(&head.nodes, 3);
    let key = n03.install();
    n03.report_in(&key, "boot-1", GOOD_REPORT);
    head.apply(&SITE.replace("checks: {", "checks: {clock: date, "));
    for time in ["12:00; late", "12:01"] {
        let report = format!("{GOOD_REPORT}check clock 1 {time}\n");
        assert!(n03.report_in(&key, "boot-1", &report));
    }
    head.reaches("n03", "unhealthy", "`clock` failed");
    assert_eq!(head.run("log n03").matches("unhealthy").count(), 1);
}

#[test]
fn a_damaged_image_is_named_and_stops_no_other() {
    let mut head = Head::stopped(SITE);
    head.write("state/images/0123456789abcdef/kernel", "");
    head.start();
    has(&head.run("status"), "0123456789abcdef/manifest.json");
    assert!(Blade::new(&head.nodes, 3).netboot().is_some());
}
