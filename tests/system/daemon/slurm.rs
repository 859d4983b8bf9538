//! The daemon with a real Slurm. The blade is simulated, and its slurmd is real.

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{Background, Slurm, eventually};

use super::has;

fn site(edit: impl Fn(String) -> String) -> (Head, Slurm) {
    let mut head = Head::stopped(SITE);
    // n01's slurmd would answer for the other two.
    head.nodes.ip("address del 192.0.2.12/24 dev eth0");
    head.nodes.ip("address del 192.0.2.13/24 dev eth0");
    let slurm = Slurm::new(&head.network);
    let nodes = SITE.replace(
        "    cpus: 1\n",
        "    cpus: 1\n    probes: {fast: \"true\"}\n",
    );
    head.write("site.yaml", edit(nodes + &slurm.yaml()));
    head.start();
    (head, slurm)
}

fn batch_reaches(head: &Head, state: &str) -> serde_json::Value {
    eventually(&format!("Slurm shows n01 as {state}"), || {
        let batch = head.node("n01")["batch"].take();
        batch["state"].as_str()?.contains(state).then_some(batch)
    })
}

/// Installs n01, and returns its key and its slurmd.
fn bring_up(head: &Head, slurm: &Slurm, boot: &str) -> (String, Background) {
    batch_reaches(head, "");
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let key = n01.install();
    n01.report_in(&key, boot, &format!("{GOOD_REPORT}probe fast 0\n"));
    (key, slurm.boot("n01", &head.nodes, "192.0.2.1"))
}

#[test]
fn a_good_node_is_resumed_with_its_features_and_a_bad_one_is_drained() {
    let (head, slurm) = site(|site| site);
    let (key, _slurmd) = bring_up(&head, &slurm, "boot-1");
    assert_eq!(head.reaches("n01", "ready", "")["batch"]["state"], "idle");
    has(
        &slurm.run(&["scontrol", "show", "node", "n01"]),
        "AvailableFeatures=fast",
    );
    has(&head.run("render --batch slurm.conf"), "fast");

    let bad = GOOD_REPORT.replace("scratch 0", "scratch 1 gone");
    Blade::new(&head.nodes, 1).report_in(&key, "boot-2", &bad);
    eventually("the reason is in Slurm", || {
        let reason = batch_reaches(&head, "drain")["reason"].take();
        (reason == "provision: the check `scratch` failed: gone").then_some(())
    });
}

#[test]
fn a_node_is_never_ready_beside_an_older_word_from_slurm() {
    // Each pass ends with a drain of n02 that takes its time, and fails.
    let slow = tempfile::NamedTempFile::new().unwrap();
    let script = r#"case $* in *NodeName=n02*) sleep 1; exit 1; esac; exec "$@""#;
    std::fs::write(&slow, script).unwrap();
    let prefix = format!(r#""prefix":["sh",{:?},"#, slow.path());
    let (head, slurm) = site(|site| site.replace(r#""prefix":["#, &prefix));
    batch_reaches(&head, "");
    head.messages("drain n02 --reason slow", 1);
    let _node = bring_up(&head, &slurm, "boot-1");
    let n01 = head.reaches("n01", "ready", "");
    assert!(
        n01["cause"].is_null() && n01["batch"]["state"] == "idle",
        "{n01}"
    );
}

#[test]
fn the_hand_over_waits_for_a_slurm_that_is_away() {
    let away =
        |site: String| site.replace("\"reload\":\"", "\"reload\":\"test -e $SLURM_CONF.up && ");
    let (mut head, slurm) = site(away);
    has(
        &head.messages("install n01 --yes", 1),
        "its jobs cannot be seen",
    );
    head.run("install n01 --yes --force");
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "boot-1", GOOD_REPORT);
    head.reaches("n01", "checking", "the batch system does not answer");
    head.is_diagnosed("n01", "batch_unreachable");
    has(&head.run("status"), "warning: batch system:");

    head.restart();
    std::fs::write(slurm.path("slurm.conf.up"), "").unwrap();
    head.reaches("n01", "checking", "slurmd has not registered");
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    head.reaches("n01", "ready", "");
}

#[test]
fn an_admins_drain_outlives_a_reinstall() {
    let (head, slurm) = site(|site| site);
    let first = bring_up(&head, &slurm, "boot-1");
    head.reaches("n01", "ready", "");
    slurm.run(&[
        "scontrol",
        "update",
        "NodeName=n01",
        "State=DRAIN",
        "Reason=bad DIMM",
    ]);
    drop(first);
    let _second = bring_up(&head, &slurm, "boot-2");
    head.reaches("n01", "ready", "");
    assert_eq!(batch_reaches(&head, "drain")["reason"], "bad DIMM");
    head.is_diagnosed("n01", "drained");
    has(&head.run("status"), "(bad DIMM)");
}

#[test]
fn a_node_that_slurm_refuses_is_not_ready() {
    let (head, slurm) = site(|site| site.replace("memory: 1GiB", "memory: 8TiB"));
    batch_reaches(&head, "");
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let boastful = GOOD_REPORT.replace("1000000", &(8u64 << 30).to_string());
    n01.report_in(&n01.install(), "boot-1", &boastful);
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    head.reaches("n01", "unhealthy", "Slurm refuses the node");
    head.is_diagnosed("n01", "batch_refused");
}

#[test]
fn a_node_with_a_job_is_drained_but_not_armed() {
    let (head, slurm) = site(|site| site);
    let _node = bring_up(&head, &slurm, "boot-1");
    head.reaches("n01", "ready", "");
    slurm.run(&["salloc", "--no-shell", "--nodelist=n01", "--time=5"]);
    let as_login = std::fs::read_to_string(head.path("site.yaml"))
        .unwrap()
        .replace("overrides:", "overrides:\n  n01: {role: login}");
    head.write("site.yaml", as_login);
    has(&head.messages("apply", 1), "out of the batch system n01");
    has(
        &head.messages("install n01 --yes", 1),
        "it has running jobs",
    );
    assert_eq!(head.state("n01"), "ready");
    has(
        &slurm.run(&["sinfo", "-h", "-n", "n01", "-o", "%T %E"]),
        "draining provision: install",
    );

    head.run("install n01 --cancel");
    eventually("n01 is back in service", || {
        let state = slurm.run(&["sinfo", "-h", "-n", "n01", "-o", "%T"]);
        (state.trim() == "allocated").then_some(())
    });
    head.run("install n01 --yes --force");
    assert_eq!(head.state("n01"), "armed");
}

#[test]
fn an_admins_drain_in_slurm_lasts_until_resume() {
    let (mut head, slurm) = site(|site| site);
    let first = bring_up(&head, &slurm, "boot-1");
    head.reaches("n01", "ready", "");
    slurm.run(&["salloc", "--no-shell", "--nodelist=n01", "--time=5"]);
    let said = head.messages("drain n01 --reason fan", 0);
    assert_eq!(said, "n01: draining, with the jobs 1\n");
    has(&head.messages("power off n01", 1), "it has running jobs");
    slurm.run(&["scancel", "1"]);
    batch_reaches(&head, "drained");

    drop(first);
    head.restart();
    let _second = bring_up(&head, &slurm, "boot-2");
    head.reaches("n01", "ready", "");
    assert_eq!(batch_reaches(&head, "drained")["reason"], "provision: fan");
    has(&head.messages("resume n01", 0), "n01: resumed");
    batch_reaches(&head, "idle");
}
