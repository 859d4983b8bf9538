//! The product with Torque and Maui: the simulator, or the real ones that are installed in the
//! folder that `PROVISION_TORQUE` names. Tests know which only if they are marked `ignore`.

mod commands;
mod drains;
mod lab;
mod maui;
mod members;
mod policies;
mod queues;
mod real;

pub use lab::Torque;
use serde_json::Value;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{eventually, has};

/// A server with one queue, and a MOM on n01.
fn torque() -> Torque {
    let torque = Torque::start();
    torque.add_queue();
    torque.start_moms(&["n01"]);
    torque
}

fn inventory(torque: &Torque) -> String {
    let settings = "    cpus: 1\n    features: [rack1]\n    probes: {myrinet: \"true\"}\n";
    SITE.replace("    cpus: 1\n", settings) + &torque.yaml("")
}

/// [`SITE`] with these keys of `batch`, all in service. n01 has 4 cores and the feature N1, and so on.
fn with_queues(torque: &Torque, keys: &str) -> Head {
    let head = Head::serving(&queues_site(torque, keys));
    torque.configure_moms(&head, "n01");
    torque.start_moms(&["n01", "n02", "n03"]);
    head.run("batch apply");
    head
}

fn queues_site(torque: &Torque, keys: &str) -> String {
    let feature = |n| format!("  n0{n}: {{features: [N{n}]}}\n");
    let features = String::from_iter([1, 2, 3].map(feature));
    let site = SITE.replace("  n03: {boot: memory}\n", &features);
    let settings = "cpus: 4\n    mounts: {/home: {from: 'files:/home', type: nfs}}";
    site.replace("cpus: 1", settings) + &torque.yaml(&format!("manage: all, {keys}"))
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

fn until(what: &str, holds: impl Fn() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Returns the reason.
fn shows(head: &Head, name: &str, state: &str) -> Value {
    eventually(&format!("Torque shows {name} as {state}"), || {
        let mut batch = head.node(name)["batch"].take();
        (batch["state"] == state).then(|| batch["reason"].take())
    })
}

fn warns(head: &Head, text: &str) {
    until(text, || head.run("status").contains(text));
}
