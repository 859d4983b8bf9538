//! `power` and `install` through the real daemon, with `ipmi_sim` and a simulated chassis.

use std::net::UdpSocket;

use serde_json::{Value, json};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::simulators::bladecenter::{COMMUNITY, Chassis, Module, NETWORK};
use testkit::simulators::ipmi::{Bmc, PASSWORD, USER};

use crate::torque::Torque;

/// Blades `b01` to `b14`, of which the last is protected. `n01` and `n03` have BMCs.
pub fn site() -> String {
    let bmc = |port| {
        format!(
            "manager: {{type: ipmi, address: 127.0.0.1, port: {port}, credentials: bmc, cipher_suite: 3}}"
        )
    };
    let overrides = format!(
        "  n01: {{{}}}\n  b14: {{protected: true}}\n  n03: {{{}, boot: memory}}\n",
        bmc(6231),
        bmc(6233)
    );
    SITE.replace("  n03: {boot: memory}\n", &overrides)
        + &format!(
            r#"credentials:
  bmc: {{user: {USER}, password: {{file: password}}}}
  module: {{snmp: v1, community: {{file: community}}}}
racks:
  - rack: 1
    chassis:
      - chassis: 1
        name: c1
        manager: {{type: bladecenter, address: 127.0.0.1, port: 161, credentials: module, starts_per_minute: 6000}}
        blades:
          - {{slot: 1-14, name: "b{{slot:02}}", address: "192.0.2.20+{{slot}}", mac: "02:00:00:0b:00:{{slot:02x}}", profile: compute}}
"#
        )
}

pub fn serving(site: &str) -> Head {
    let mut head = Head::stopped(site);
    head.write("password", format!("{PASSWORD}\r\n"));
    head.write("community", COMMUNITY);
    head.start();
    head
}

pub fn module(head: &Head) -> Module {
    head.network
        .run(|| Module::start(([127, 0, 0, 1], 161).into(), Chassis::full(1)))
}

pub fn bmc(head: &Head, port: u16) -> Bmc {
    head.network.run(|| Bmc::start(port, port, ""))
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[test]
fn equal_results_fold_and_changes_reach_the_timeline() {
    let head = serving(&site());
    let module = module(&head);
    assert_eq!(head.run("power on b[01-03]"), "b[01-03]: on (powered on)\n");
    assert_eq!(
        head.run("power status @c1"),
        "b[04-14]: off\nb[01-03]: on\n"
    );
    assert_eq!(
        head.run("power cycle b[03-04]"),
        "b03: on (power-cycled)\nb04: on (powered on)\n"
    );
    assert_eq!(
        head.run("power off b[04-05]"),
        "b04: off (powered off)\nb05: off (unchanged)\n"
    );
    has(&head.run("log b03"), "power-cycled");
    head.reaches("b04", "declared", "powered off by");
    head.run("power on b04");
    assert_eq!(head.node("b04")["reason"], Value::Null);
    assert_eq!(head.run("power health @c1"), "b[01-14]: ok\n");
    assert_eq!(head.run("power identify b07"), "b07: lit\n");
    assert_eq!(module.chassis().blade(7).light, 1);

    let printed = head.network.run(|| {
        head.command("power status b01,n02 --json")
            .output()
            .unwrap()
    });
    assert_eq!(printed.status.code(), Some(1));
    assert_eq!(
        serde_json::from_slice::<Value>(&printed.stdout).unwrap(),
        json!({"nodes": [
            {"name": "b01", "result": "on", "detail": null, "error": null},
            {"name": "n02", "result": null, "detail": null, "error": "it has no `manager`"},
        ]})
    );
}

#[test]
fn no_nodes_never_means_all_and_protection_beats_force() {
    let head = serving(&site());
    let module = module(&head);
    module.chassis().blade(14).on = true;
    head.messages("power off", 2);
    has(&head.messages("power off b01!b01", 1), "matches no node");
    head.messages("power on @state:ready", 1);
    for command in ["power off", "power cycle", "install --yes"] {
        has(
            &head.messages(&format!("{command} b14 --force"), 1),
            "it is protected",
        );
    }
    assert!(module.chassis().writes.is_empty());
}

#[test]
fn power_is_not_cut_under_jobs_that_run_or_cannot_be_seen() {
    // It stands in for Slurm's commands, and prints the file `answer`.
    let head = serving(&site());
    let script = head.path("slurm.sh");
    head.write("slurm.sh", r#"test "$1" = squeue || cat "${0%/*}/answer""#);
    let batch = format!("batch: {{type: slurm, manage: observe, prefix: [sh, {script:?}]}}\n");
    head.apply(&(site() + &batch));
    let module = module(&head);
    head.run("power on b[01-02]");
    has(
        &head.messages("power off b01", 1),
        "its jobs cannot be seen",
    );
    head.write(
        "answer",
        "NodeName=b01\n CPUAlloc=1\nNodeName=b02\n CPUAlloc=0\n",
    );
    has(
        &head.messages("power off b[01-02]", 1),
        "b01: it has running jobs",
    );
    has(&head.messages("power off b03", 1), "does not list it");
    has(&head.messages("install b03 --yes", 1), "does not list it");
    assert!(module.chassis().blade(1).on);
    assert!(!module.chassis().blade(2).on);
    head.run("power off b01 --force");
    assert!(!module.chassis().blade(1).on);
}

#[test]
fn power_is_not_cut_under_torques_jobs() {
    let torque = Torque::start();
    torque.add_queue();
    for name in ["b01", "b02.cluster.test", "b03"] {
        torque.qmgr(&format!("create node {name}"));
    }
    torque.start_moms(&["b01", "b02.cluster.test"]);
    torque.start_job("b01");
    torque.suspend(&torque.start_job("b02.cluster.test"));
    let head = serving(&(site() + &torque.yaml("manage: observe")));
    let module = module(&head);
    let are_on = || [1, 2, 3].map(|slot| module.chassis().blade(slot).on);
    head.run("power on b[01-03]");
    for action in ["cycle", "off"] {
        let said = head.messages(&format!("power {action} b[01-03]"), 1);
        has(&said, "b[01-02]: it has running jobs");
    }
    torque.run(&["host.sh", "stop-server"]);
    has(
        &head.messages("power off b01", 1),
        "its jobs cannot be seen",
    );
    assert_eq!(are_on(), [true, true, false]);
    head.run("power off b01 --force");
    assert_eq!(are_on(), [false, true, false]);
}

#[test]
fn install_netboots_a_node_that_is_off_and_cycles_one_that_is_on() {
    let head = serving(&site());
    let bmc = bmc(&head, 6231);
    let said = head.messages("install n[01-02] --yes", 0);
    has(&said, "Started n01");
    has(&said, "Armed n02. Power on or reset");
    assert_eq!(bmc.history(), ["boot pxe", "power 1"]);
    assert_eq!(head.node("n01")["step"], "powered on");
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "boot-1", GOOD_REPORT);
    head.reaches("n01", "ready", "");

    head.run("install n01 --yes --no-power");
    assert_eq!(bmc.history().len(), 2);
    head.run("install n01 --yes");
    assert_eq!(bmc.history()[2..], ["boot pxe", "power 0", "power 1"]);
    assert_eq!(head.run("power health n01"), "n01: ok\n");
    assert_eq!(head.run("power identify n01"), "n01: lit\n");
}

#[test]
fn a_silent_manager_is_named_and_the_others_proceed() {
    let head = serving(&site().replace("port: 6231,", "port: 6231, timeout: 2s,"));
    let _silent = head
        .network
        .run(|| UdpSocket::bind("127.0.0.1:6231").unwrap());
    let (module, bmc) = (module(&head), bmc(&head, 6233));
    let said = head.messages("install b[01-13],n01,n03 --yes", 1);
    has(&said, "error: n01: its manager did not answer in 2s");
    has(&said, "Started b[01-13],n03");
    assert_eq!(bmc.history(), ["boot pxe", "power 1"]);
    for bay in 1..=13 {
        let blade = module.chassis().blade(bay).clone();
        assert!(blade.on && blade.boot_order[0] == NETWORK, "{blade:?}");
    }
    // This would not return if it waited for the node.
    head.messages("install n01 --yes --wait", 1);
    head.reaches("n01", "armed", "not started: its manager did not answer");
    head.is_diagnosed("n01", "manager_unreachable");
    assert!(Blade::new(&head.nodes, 1).netboot().is_some());
}

#[test]
fn a_bmcs_password_is_in_no_argument_message_or_log() {
    let head = serving(&site());
    let _bmc = bmc(&head, 6231);
    head.write("password", "WRONG-MARKER");
    let mut shown = head.messages("install n01 --yes", 1);
    has(&shown, "refused the login");
    head.write("password", "MARKER-that-is-too-long-for-IPMI");
    shown += &head.messages("power on n01", 1);
    has(&shown, "20 bytes");

    head.write("password", PASSWORD);
    let _silent = head
        .network
        .run(|| UdpSocket::bind("127.0.0.1:6233").unwrap());
    std::thread::scope(|scope| {
        let asking = scope.spawn(|| head.messages("power on n03", 1));
        shown += &testkit::eventually("ipmitool runs", || {
            let threads = std::fs::read_dir(format!("/proc/{}/task", head.pid())).ok()?;
            let children =
                threads.flat_map(|thread| std::fs::read_to_string(thread?.path().join("children")));
            String::from_iter(children)
                .split_whitespace()
                .find_map(|child| {
                    let arguments =
                        std::fs::read_to_string(format!("/proc/{child}/cmdline")).ok()?;
                    arguments.contains("lanplus").then_some(arguments)
                })
        });
        shown += &asking.join().unwrap();
    });
    has(&shown, "n03: its manager did not answer");
    shown += &(head.run("status --json") + &head.run("log n[01-03]") + &head.log());
    assert!(!shown.contains("MARKER"), "{shown}");
}

#[test]
fn doctor_asks_each_manager_and_changes_nothing() {
    let head = serving(&site().replace("port: 6233,", "port: 6233, timeout: 1s,"));
    let mut chassis = Chassis::full(1);
    chassis.external_ports = vec![Some(true), Some(false)];
    let module = head
        .network
        .run(|| Module::start(([127, 0, 0, 1], 161).into(), chassis));
    let bmc = bmc(&head, 6231);
    let found = crate::doctor::doctor(&head, "managers");
    has(&found, "ok: 2 managers answered");
    has(&found, "problem: n03-bmc: ");
    has(
        &found,
        "warning: c1-mm: the external ports of I/O module 2 are off",
    );
    assert!(bmc.history().is_empty() && module.chassis().writes.is_empty());
}
