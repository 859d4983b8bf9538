//! The daemon with the simulated Torque.

mod drains;
mod members;
mod simulator;

use serde_json::Value;

use super::has;
use crate::support::blade::{Blade, GOOD_REPORT};
use crate::support::eventually;
use crate::support::head::{Head, SITE};
use crate::torque::{Server, Torque};

/// A server with one queue, and a MOM on n01.
fn torque() -> Torque {
    let torque = Torque::start();
    torque.qmgr("create queue main queue_type=execution, enabled=true, started=true");
    torque.qmgr("set server default_queue = main");
    torque.server().moms.insert("n01".into());
    torque
}

fn inventory(torque: &Torque) -> String {
    let settings = "    cpus: 1\n    features: [rack1]\n    probes: {myrinet: \"true\"}\n";
    SITE.replace("    cpus: 1\n", settings) + &torque.yaml("")
}

/// Returns the key of n01.
fn install(head: &Head, boot: &str) -> String {
    head.run("install n01 --yes");
    let key = Blade::new(&head.nodes, 1).install();
    report(head, &key, boot, "probe myrinet 0\n");
    key
}

fn report(head: &Head, key: &str, boot: &str, more: &str) {
    Blade::new(&head.nodes, 1).report_in(key, boot, &format!("{GOOD_REPORT}{more}"));
}

/// Applies the inventory again, which starts a pass at once.
fn prod(head: &Head) {
    head.run("apply");
}

fn until(torque: &Torque, what: &str, holds: impl Fn(&Server) -> bool) {
    eventually(what, || holds(&torque.server()).then_some(()));
}

fn shows(head: &Head, name: &str, state: &str) -> Value {
    eventually(&format!("Torque shows {name} as {state}"), || {
        let mut batch = head.node(name)["batch"].take();
        (batch["state"] == state).then(|| batch["reason"].take())
    })
}

fn warns(head: &Head, text: &str) {
    eventually(text, || head.run("status").contains(text).then_some(()));
}

/// Returns its id.
fn start_job(torque: &Torque, host: &str) -> String {
    until(torque, "the node is up", |server| {
        server.nodes.get(host).is_some_and(|node| !node.down)
    });
    let id = torque.run(&["qsub", "-l", &format!("nodes={host}")]);
    has(&torque.run(&["qstat", "-f", id.trim()]), "job_state = R");
    id.trim().to_owned()
}
