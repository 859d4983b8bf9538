//! Rollouts under a real Slurm with three real slurmd.

use super::has;
use super::lab::Lab;
use crate::builds::build_image;

#[test]
fn a_rollout_waits_for_a_job_across_a_restart_and_f48_keeps_an_admins_drain() {
    let mut lab = Lab::new(true, |_, site| site);
    lab.admin(&["salloc", "--no-shell", "--nodelist=n01", "--time=30"]);
    let drain = ["NodeName=n02", "State=DRAIN", "Reason=bad DIMM"];
    lab.admin(&[&["scontrol", "update"], &drain[..]].concat());
    let new = build_image(&lab.head).hash;
    let said = (lab.head).messages("rollout start n[01-03] --method reinstall --max 2 --yes", 0);
    has(&said, "n[01-02]: ERASE");
    has(&said, &format!("n03: run base@{new} in memory"));

    // The canary is the node that is idle and in service.
    lab.until("a node is changed", |lab| lab.boots() != [1, 1, 1]);
    assert_eq!(lab.boots(), [1, 1, 2]);
    lab.head.restart();
    lab.reach("running: draining done done");
    assert_eq!(lab.sinfo("n01", "%T %E"), "draining provision: rollout");
    has(
        &lab.head.run("rollout status"),
        "waiting for its jobs to end",
    );
    assert_eq!(lab.sinfo("n03", "%T"), "idle");

    lab.head.run("rollout pause");
    lab.reach("paused: waiting done done");
    assert_eq!(lab.sinfo("n01", "%T"), "allocated");
    lab.head.restart();
    lab.head.run("rollout resume");
    lab.reach("running: draining done done");
    assert_eq!(lab.admin(&["squeue", "-h", "-o", "%T %N"]), "RUNNING n01");
    assert_ne!(lab.head.node("n01")["image"], new);

    lab.admin(&["scancel", "--nodelist=n01"]);
    lab.reach("done: done done done");
    assert_eq!(lab.boots(), [2, 2, 2]);
    for name in ["n01", "n02", "n03"] {
        assert_eq!(lab.head.node(name)["image"], new);
    }
    assert_eq!(lab.sinfo("n01", "%T"), "idle");
    assert_eq!(lab.sinfo("n02", "%E"), "bad DIMM");
}

#[test]
fn a_bad_image_stops_at_the_canary_and_is_rolled_back() {
    let mut lab = Lab::new(true, |_, site| site);
    let old = lab.head.node("n01")["image"].take();
    lab.bad_image = build_image(&lab.head).hash;
    (lab.head).run("rollout start n[01-03] --method reinstall --max 3 --yes");
    lab.reach("halted: failed waiting waiting");
    let why = "rollout 1 is halted: n01: the check `scratch` failed: no driver";
    has(&lab.head.run("status"), why);
    assert_eq!(lab.sinfo("n[02-03]", "%T"), "idle");
    has(&lab.sinfo("n01", "%T"), "drain");

    has(
        &lab.head.messages("rollout rollback", 1),
        "nothing was started",
    );
    lab.head.run("rollout rollback --yes");
    lab.reach("done: done");
    assert_eq!(lab.boots(), [3, 1, 1]);
    assert_eq!(lab.head.node("n01")["image"], old);
    assert_eq!(lab.sinfo("n[01-03]", "%T"), "idle");
    has(
        &lab.head.run("rollout status 1"),
        "rolled back by rollout 2",
    );
    assert!(!lab.head.run("status").contains("halted"));
}

#[test]
fn an_image_whose_slurmd_is_newer_than_the_controller_starts_no_rollout() {
    let lab = Lab::new(true, |_, site| site);
    let new = build_image(&lab.head).hash;
    let contents = format!("state/images/{new}/contents.json");
    (lab.head).write(&contents, r#"{"packages": {"slurmd": "30.11.1-1"}}"#);
    let said = (lab.head).messages("rollout start n[01-03] --method reinstall --yes", 1);
    has(&said, "slurmd 30.11.1");
    assert_eq!(lab.boots(), [1, 1, 1]);
    assert_eq!(lab.sinfo("n01", "%T"), "idle");
}
