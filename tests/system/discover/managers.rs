//! MACs from simulated management modules.

use std::fs;

use serde_json::{Value, json};
use testkit::dhcp::{DISCOVER, Packet};
use testkit::head::Head;
use testkit::simulators::bladecenter::Blade;

use super::{ask, blade_site, blades, has, macs};

fn delivered(chassis: u8, slot: u8) -> Value {
    json!([0, 1].map(|port| format!("02:0d:60:{chassis:02x}:{slot:02x}:{port:02x}")))
}

fn offered(head: &Head, chassis: u8, slot: u8) -> String {
    let request = Packet::new(DISCOVER, [2, 0x0d, 0x60, chassis, slot, 1]);
    ask(head, &request).address().to_string()
}

#[test]
fn first_bindings_need_no_consent_outlive_a_crash_and_follow_the_slot_through_a_rename() {
    let (mut head, modules) = blades(&blade_site());
    has(
        &head.messages("install c1b1 --yes", 1),
        "run `provision discover`",
    );
    assert_eq!(
        head.run("discover"),
        "c[1-2]b[1-4]: bound\nn[01-03]: unchanged\n"
    );
    head.kill();
    assert_eq!(macs(&head, "c2b3"), delivered(2, 3));
    has(&head.run("render c2b3 ipxe"), "02:0d:60:02:03:00");
    head.start();
    assert_eq!(offered(&head, 2, 3), "192.0.2.33");
    assert_eq!(head.run("discover @c1"), "c1b[1-4]: unchanged\n");
    assert_eq!(head.state("c1b1"), "declared");

    head.apply(&blade_site().replace("c{chassis}b{slot}", "c{3-chassis}b{slot}"));
    assert_eq!(macs(&head, "c1b3"), delivered(2, 3));
    assert_eq!(offered(&head, 2, 3), "192.0.2.33");
    assert!(modules.iter().all(|one| one.chassis().writes.is_empty()));
}

#[test]
fn a_swapped_blade_is_bound_only_with_consent_and_then_is_not_armed() {
    let (head, [module, _other]) = blades(&blade_site());
    head.run("discover");
    head.run("install c1b2 --yes --no-power");
    module.chassis().bays[1] = Some(Blade::js20(0x0909));
    let said = head.messages("discover", 1);
    has(&said, "c1b2: was 02:0d:60:01:02:00");
    has(
        &said,
        "is now 02:0d:60:09:09:00, 02:0d:60:09:09:01 (serial SIM02313)",
    );
    has(&said, "add --yes");
    assert_eq!(macs(&head, "c1b2"), delivered(1, 2));
    assert_eq!(head.state("c1b2"), "armed");

    has(&head.messages("discover --yes", 0), "Disarmed c1b2");
    head.reaches("c1b2", "declared", "its MACs changed");
    assert_eq!(offered(&head, 9, 9), "192.0.2.22");
    assert_eq!(offered(&head, 1, 2), "192.0.2.200");
    has(&head.run("log c1b2"), "bound to 02:0d:60:09:09:00");
}

#[test]
fn moved_blades_are_followed_only_when_their_old_slots_were_seen() {
    let (head, [one, two]) = blades(&blade_site());
    head.run("discover");
    one.chassis().bays.swap(0, 1);
    two.chassis().bays[3] = one.chassis().bays[3].take();
    has(
        &head.messages("discover @c2 --yes", 1),
        "c2b4: 02:0d:60:01:04:00 is bound to c1b4",
    );
    let said = head.messages("discover", 1);
    has(&said, "c1b1: the machine of c1b2 has moved here");
    has(&said, "c2b4: the machine of c1b4 has moved here");
    assert_eq!(macs(&head, "c1b4"), delivered(1, 4));

    has(
        &head.messages("discover --yes", 1),
        "c1b4: its slot is empty",
    );
    let now = ["c1b1", "c1b2", "c1b4", "c2b4"].map(|node| macs(&head, node));
    assert_eq!(
        now,
        [delivered(1, 2), delivered(1, 1), json!([]), delivered(1, 4)]
    );
}

#[test]
fn typed_macs_duplicates_empty_slots_and_undeclared_blades_are_each_named() {
    let typed = "overrides:\n  c1b1: {mac: '02:00:00:00:00:99'}\n  c2b1: {mac: 020d.6002.0101}\n";
    let (head, [one, two]) = blades(&blade_site().replace("overrides:\n", typed));
    one.chassis().blade(2).macs[0] = [2, 0, 0, 0x0a, 0, 1];
    one.chassis().bays[2] = None;
    one.chassis().bays[8] = Some(Blade::js20(0x0109));
    two.chassis().bays[2] = Some(Blade::js20(0x0202));
    let output = (head.network).run(|| {
        head.command("discover @rack:1 --yes --json")
            .output()
            .unwrap()
    });
    assert_eq!(output.status.code(), Some(1));
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    let results = found["nodes"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(results.map(|node| node["result"].as_str().unwrap())).join(" "),
        "mismatch duplicate empty bound unchanged duplicate duplicate bound"
    );
    assert_eq!(
        found["undeclared"],
        json!([{"chassis": "c1", "slot": 9, "macs": delivered(1, 9), "serial": "SIM00265", "model": "8842-41X"}])
    );
    let said = String::from_utf8_lossy(&output.stderr);
    has(&said, "c1b1: the inventory says 02:00:00:00:00:99");
    has(&said, "c1b2: 02:00:00:0a:00:01 is the `mac` of n01");
    assert_eq!(macs(&head, "c1b1"), json!(["02:00:00:00:00:99"]));
    assert_eq!(macs(&head, "c1b2"), json!([]));
    has(&head.messages("install c1b3 --yes", 1), "its slot is empty");

    one.chassis().bays[2] = Some(Blade::js20(0x0103));
    head.run("discover c1b3");
    assert_eq!(head.node("c1b3")["reason"], Value::Null);
}

#[test]
fn a_mac_that_is_typed_later_leaves_the_slot_that_had_learned_it() {
    let (head, _modules) = blades(&blade_site());
    head.run("discover");
    head.apply(&blade_site().replace("n03: {", "n03: {mac: '02:0d:60:01:01:01', "));
    assert_eq!(macs(&head, "c1b1"), json!([]));
    assert_eq!(offered(&head, 1, 1), "192.0.2.13");
}

#[test]
fn the_export_is_an_inventory_file_that_needs_no_store() {
    let (head, _modules) = blades(&blade_site());
    let exported = head.run("discover --export");
    has(
        &exported,
        r#""c1b1": {mac: ["02:0d:60:01:01:00","02:0d:60:01:01:01"]}"#,
    );
    head.write("copy/site.yaml", blade_site());
    head.write("copy/macs.yaml", exported);
    fs::create_dir(head.path("copy/files")).unwrap();
    let [copy, state] = ["copy", "none"].map(|name| head.path(name).display().to_string());
    let elsewhere = format!("--inventory {copy} --state {state}");
    head.run(&format!("check {elsewhere}"));
    assert_eq!(macs(&head, &format!("c2b4 {elsewhere}")), delivered(2, 4));
}

#[test]
fn a_binding_that_cannot_be_stored_is_not_served() {
    let (head, _modules) = blades(&blade_site());
    let database = rusqlite::Connection::open(head.path("state/state.db")).unwrap();
    let refuse = "CREATE TRIGGER full BEFORE INSERT ON bindings
                  BEGIN SELECT RAISE(ABORT, 'disk is full'); END";
    database.execute_batch(refuse).unwrap();
    has(
        &head.messages("discover", 1),
        "nothing was bound: disk is full",
    );
    assert_eq!(offered(&head, 1, 1), "192.0.2.200");
}

#[test]
fn a_protected_blade_that_was_moved_is_not_switched_off_installed_or_rebound() {
    let protected = "overrides:\n  c1b2: {protected: true}\n";
    let (head, [module, _other]) = blades(&blade_site().replace("overrides:\n", protected));
    head.run("discover");
    module.chassis().bays.swap(0, 1);
    for command in ["power off c1b1", "install c1b1 --yes"] {
        has(&head.messages(command, 1), "its slot holds another machine");
    }
    assert!(module.chassis().writes.is_empty());
    assert_eq!(head.state("c1b1"), "declared");
    has(&head.messages("discover c1b1 --yes", 1), "is bound to c1b2");
    assert_eq!(macs(&head, "c1b1"), delivered(1, 1));
}

#[test]
fn renumbered_managers_change_no_learned_mac_unless_forced() {
    let (head, _modules) = blades(&blade_site());
    head.run("discover");
    head.apply(&blade_site().replace("credentials: module,", "credentials: module, port: 161,"));
    assert_eq!(macs(&head, "c1b1"), delivered(1, 1));
    head.write(
        "site.yaml",
        blade_site().replace("127.0.0.{chassis}", "127.0.0.{chassis+1}"),
    );
    has(
        &head.messages("apply", 1),
        "change the learned MACs of c[1-2]b[1-4]",
    );
}
