//! What a rollout refuses, and what an admin can do about one that halts. There is no batch system.

use testkit::eventually;
use testkit::simulators::blade::Blade;
use testkit::simulators::ipmi::{Bmc, PASSWORD, USER};

use super::has;
use super::lab::Lab;
use crate::builds::build_image;

#[test]
fn refusals_name_their_cause_and_a_failed_node_can_be_tried_again_or_left_out() {
    let mut lab = Lab::new(false, |_, site| site);
    has(
        &lab.head.messages("rollout pause", 1),
        "there has been no rollout",
    );
    lab.head.messages("rollout start n01", 2);
    lab.head
        .messages("rollout start n01 --method reboot --max 0", 2);
    let refusal = |command: &str| lab.head.messages(&format!("rollout start {command}"), 1);
    has(&refusal("n03 --method update --yes"), "it is diskless");
    has(&refusal("n01 --method reinstall"), "nothing was started");
    lab.edit("overrides:", "overrides:\n  n02: {protected: true}");
    has(
        &refusal("n02 --method reboot --yes"),
        "n02: it is protected",
    );
    lab.head.run("apply --rollback --force");
    lab.edit("protected: true", "protected: false");

    lab.machines[0].netboots = false;
    let new = build_image(&lab.head).hash;
    let said = (lab.head).messages("rollout start n[01-02] --method reinstall --yes", 0);
    has(&said, "not in a batch system");
    has(
        &lab.head
            .messages("rollout start n02 --method reboot --yes", 1),
        "it is in rollout 1",
    );
    lab.reach("halted: failed waiting");
    has(&lab.head.run("rollout status"), "put the network first");
    // It is no longer armed, so a later reset erases nothing.
    lab.until("n01 is well", |lab| lab.head.state("n01") == "ready");

    lab.machines[0].netboots = true;
    lab.edit("protected: false", "disk: /dev/disk/by-id/other");
    lab.head.run("rollout resume");
    lab.reach("halted: done failed");
    has(
        &lab.head.run("rollout status"),
        "changed since the rollout was agreed to",
    );
    let waited = lab.head.messages("rollout resume --skip --wait", 1);
    has(&waited, "Rollout 1 is running");
    assert_eq!(lab.standing(), "done: done skipped");
    assert_eq!(lab.boots(), [3, 1, 1]);
    assert_eq!(lab.head.node("n01")["image"], new);

    let history = lab.head.run("history");
    has(
        &history,
        "rollout start n[01-02] --method reinstall --max 1",
    );
    has(&history, "rollout resume --skip");

    // The build that a rollback needs is kept, and so is the one that a rollout is yet to give.
    build_image(&lab.head);
    lab.head.run("rollout start n[02-03] --method reboot --yes");
    build_image(&lab.head);
    assert_eq!(lab.head.run("image gc --dry-run"), "");
    lab.head.run("rollout cancel");
    lab.until("it has ended", |lab| !lab.rollout()["ended"].is_null());
    assert_eq!(lab.boots()[2], 1);
    has(
        &lab.head.messages("rollout resume", 1),
        "rollout 2 is cancelled",
    );
}

#[test]
fn a_node_with_a_manager_is_power_cycled_and_one_that_cannot_be_halts_the_rollout() {
    let managed = "overrides:\n  \"n[01-02]\": {manager: {type: ipmi, address: 127.0.0.1, \
        port: \"{6230+n}\", credentials: bmc, cipher_suite: 3}}\n  n02: {manager: {timeout: 2s}}";
    let mut lab = Lab::new(false, |head, site| {
        head.write("password", PASSWORD);
        site.replace("overrides:", managed)
            + &format!("credentials: {{bmc: {{user: {USER}, password: {{file: password}}}}}}\n")
    });
    let _bmc = lab.head.network.run(|| Bmc::start(6231, 6231, ""));
    lab.head
        .run("rollout start n[01-02] --method reinstall --yes");
    lab.until("n01 is on", |lab| {
        lab.head.run("log n01").contains("powered on")
    });
    assert_eq!(lab.boots(), [1, 1, 1], "its agent was told too");
    lab.boot(0);
    eventually("n02 fails", || {
        (lab.standing() == "halted: done failed").then_some(())
    });
    has(&lab.head.run("rollout status"), "n02: not started");
}

#[test]
fn neither_a_restore_nor_a_cancelled_failure_leaves_a_disk_to_be_erased() {
    let impatient = "    limits: {boot: 3s, silence: 1s}\n    checks:";
    let mut lab = Lab::new(false, |_, site| site);
    lab.head
        .run("rollout start n[01-02] --method reinstall --yes");
    lab.head.reaches("n01", "armed", "");
    let backup = lab.head.path("backup").display().to_string();
    lab.head.run(&format!("backup {backup} --full"));

    // Its firmware asks, and its loader hangs.
    Blade::new(&lab.machines[0].network, 1).boot_script();
    lab.edit("    checks:", impatient);
    eventually("it halts", || {
        lab.standing().starts_with("halted: failed").then_some(())
    });
    assert_eq!(Blade::new(&lab.machines[0].network, 1).netboot(), None);

    lab.head.kill();
    std::fs::remove_dir_all(lab.head.path("state")).unwrap();
    has(
        &lab.head.messages(&format!("restore {backup}"), 0),
        "Paused rollout 1.",
    );
    lab.head.start();
    lab.reach("halted: failed waiting");
    has(&lab.head.run("rollout status"), "restored from a backup");
    assert_eq!(Blade::new(&lab.machines[0].network, 1).netboot(), None);
}
