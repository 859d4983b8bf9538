//! Checks and probes of running nodes, under a real Slurm.

use testkit::eventually;
use testkit::simulators::blade::GOOD_REPORT;

use super::has;
use super::lab::Lab;

fn reports(lab: &mut Lab, lines: [&str; 3]) {
    for (machine, lines) in lab.machines.iter_mut().zip(lines) {
        machine.report = format!("{GOOD_REPORT}probe myrinet 0\n{lines}");
    }
}

fn all_are(lab: &Lab, state: &str) -> bool {
    let mut names = ["n01", "n02", "n03"].into_iter();
    names.all(|name| lab.head.state(name) == state)
}

#[test]
fn slurms_features_follow_probes_and_a_common_failure_drains_only_a_few() {
    let probing = "    probes: {myrinet: sees_peers}\n    limits: {recheck: 1s}\n    checks:";
    let mut lab = Lab::new(true, |_, site| site.replace("    checks:", probing));
    reports(&mut lab, [""; 3]);
    lab.until("all have it", |lab| {
        lab.sinfo("n[01-03]", "%f") == "myrinet"
    });
    lab.machines[1].report = format!("{GOOD_REPORT}probe myrinet 1 it sees only itself\n");
    lab.until("n02 loses it", |lab| {
        lab.sinfo("n02", "%f %T") == "(null) idle"
    });
    let timeline = lab.head.run("log n02");
    has(&timeline, "lost the feature `myrinet`: it sees only itself");
    reports(&mut lab, [""; 3]);
    lab.until("n02 regains it", |lab| lab.sinfo("n02", "%f") == "myrinet");

    // The admin adds a check with a mistake in it.
    reports(&mut lab, ["check home 127 not found\n"; 3]);
    lab.edit("checks: {", "checks: {home: has_muont /home, ");
    let drained = "drained provision: the check `home` failed: not found";
    lab.until("all fail it", |lab| {
        all_are(lab, "unhealthy") && lab.sinfo("n01", "%T %E") == drained
    });
    lab.head.restart();
    lab.until("Slurm is asked", |lab| {
        !lab.head.node("n02")["batch"].is_null()
    });
    assert_eq!(lab.sinfo("n[02-03]", "%T"), "idle");
    let status = lab.head.run("status");
    has(&status, "warning: the check `home` fails on 3 of 3 nodes");
    has(&status, "left in service: n[02-03]");

    // When the others recover, the fault is n03's own.
    let [good, bad] = ["check home 0\n", "check home 1 stale\n"];
    reports(&mut lab, [good, good, bad]);
    lab.until("only n03 is drained", |lab| {
        lab.sinfo("n[01-02]", "%T") == "idle" && lab.sinfo("n03", "%T") == "drained"
    });
    assert!(!lab.head.run("status").contains("warning: the check"));
    reports(&mut lab, [good; 3]);
    lab.until("all are back", |lab| all_are(lab, "ready"));
    assert_eq!(lab.boots(), [1, 1, 1]);
}

#[test]
fn a_rollout_that_costs_a_feature_stops_at_the_canary() {
    let probing = "    probes: {myrinet: sees_peers}\n    limits: {recheck: 1s}\n    checks:";
    let mut lab = Lab::new(false, |_, site| site.replace("    checks:", probing));
    reports(&mut lab, [""; 3]);
    lab.until("n01 has it", |lab| {
        lab.head.node("n01")["report"]["probes"][0] == "myrinet"
    });
    lab.head.run("rollout start n[01-02] --method reboot --yes");
    eventually("n01 is to reboot", || {
        (lab.standing() == "running: changing waiting").then_some(())
    });
    lab.machines[0].report = format!("{GOOD_REPORT}probe myrinet 1 no driver\n");
    lab.reach("halted: failed waiting");
    has(&lab.head.run("rollout status"), "it has lost `myrinet`");
}
