use std::fs;

use serde_json::{Value, from_value, json};
use tempfile::TempDir;

use super::*;

const TIME: &str = "2026-01-01T00:00:00Z";

/// The nodes n1 to n5. A system pins a build and a snapshot, and a recipe another snapshot.
const INVENTORY: &str = "
version: 1
cluster: {name: tiny, domain: cluster.test}
networks: {mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}}
repos: {base: {type: deb, url: 'http://192.0.2.2/', suites: [bookworm]}}
images: {os: {release: bookworm, repos: [base@20260101-000002]}}
systems:
  pinned: {installer: image, image: os@ABCDEF01, arch: x86_64, repos: [base@20260101-000001]}
nodes:
  n1: {address: 192.0.2.11}
  n2: {address: 192.0.2.12}
  n3: {address: 192.0.2.13}
  n4: {address: 192.0.2.14}
  n5: {address: 192.0.2.15}
";

/// `fields`, with a build and a snapshot that are both called `name`.
fn using(name: &str, mut fields: Value) -> Value {
    fields["image"] = json!(name);
    fields["snapshots"] = json!({"base": name});
    fields
}

fn order() -> Value {
    json!({
        "system": "pinned", "image": "os", "boot": "disk", "partitions": [], "macs": [],
        "address": "192.0.2.11",
    })
}

fn records() -> Records {
    let armed = |name| {
        using(
            name,
            json!({"order": order(), "expires": TIME, "attempts": 0}),
        )
    };
    let window = json!({
        "token": "", "diskless": true, "kernel": false, "initrd": false, "active": TIME,
    });
    let records = json!({
        "n1": {"arming": armed("armed")},
        "n2": {"once": {
            "entry": {"name": "rescue", "image": "one-off"},
            "macs": [], "expires": TIME, "attempts": 0,
        }},
        "n3": {"window": using("window", window)},
        "n4": {
            "installed": using("installed", json!({"key_hash": "", "at": TIME})),
            "turn": {
                "rollout": 1, "stage": "done", "since": TIME, "attempt": 0, "then": "done",
                "before": using("before", json!({"kernel": ""})),
                "unproven": false, "excused": false,
            },
        },
        "gone": {"arming": armed("departed")},
    });
    from_value(records).unwrap()
}

fn rollout(name: &str, ended: Option<&str>) -> Rollout {
    let change = json!({"netboot": using(name, json!({"order": order()}))});
    let steps = json!([{"node": "n5", "change": change}]);
    let rollout = json!({
        "id": 1, "state": "paused", "started": TIME, "ended": ended, "outcome": [],
        "plan": {"method": "reboot", "max": 1, "targets": [], "steps": steps},
    });
    from_value(rollout).unwrap()
}

/// The roots of a head on which each kind of reference has a build and a snapshot to itself.
fn roots(inventory: &str) -> (Roots, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("inventory.yaml");
    fs::write(&file, inventory).unwrap();
    let mut roots = Roots::read(&file, &folder.path().join("state")).unwrap();
    roots.records = records();
    roots.rollouts = vec![rollout("ended", Some(TIME)), rollout("rolling", None)];
    (roots, folder)
}

fn build(name: &str, hash: &str, parent: Option<&str>) -> Image {
    let build = json!({
        "name": name, "hash": hash, "parent": parent, "arch": "x86_64", "built": TIME, "recipe": "",
        "kernel_sha256": "", "initrd_sha256": "", "root_sha256": "", "root_size": 0,
        "unpacked_size": 0,
    });
    from_value(build).unwrap()
}

fn hashes<'a>(roots: &Roots, builds: &'a [Image], wanted: BuildUse) -> Vec<&'a str> {
    let judged = roots.builds(builds).into_iter();
    let chosen = judged.filter(|(_, usage)| *usage == wanted);
    chosen.map(|(build, _)| build.hash.as_str()).collect()
}

fn snapshots(roots: &Roots) -> Result<SnapshotUses> {
    roots.snapshots(&Mirror::new(&roots.state_dir))
}

#[test]
fn a_build_stays_while_a_node_a_pin_or_a_running_rollout_refers_to_it() {
    let all = "old armed one-off window installed before departed ended rolling abcdef0123 newest";
    let builds = Vec::from_iter(all.split(' ').map(|hash| build("os", hash, None)));
    let (roots, _folder) = roots(INVENTORY);
    assert_eq!(hashes(&roots, &builds, BuildUse::Unused), ["ended", "old"]);
    assert_eq!(hashes(&roots, &builds, BuildUse::Needed).len(), 9);
}

#[test]
fn each_image_keeps_its_newest_build_and_the_last_of_a_chain_of_changes_by_hand() {
    let builds = [
        build("other", "alone", None),
        build("os", "first", None),
        build("os", "edited", Some("first")),
        build("os", "edited-again", Some("edited")),
        build("os", "newest", None),
    ];
    let (roots, _folder) = roots(INVENTORY);
    let judged = |wanted| hashes(&roots, &builds, wanted);
    assert_eq!(judged(BuildUse::Needed), ["newest", "alone"]);
    assert_eq!(judged(BuildUse::ChangedByHand), ["edited-again"]);
    assert_eq!(judged(BuildUse::Unused), ["edited", "first"]);
}

#[test]
fn a_snapshot_stays_for_declared_nodes_pins_and_running_rollouts() {
    let (roots, _folder) = roots(INVENTORY);
    let uses = snapshots(&roots).unwrap();
    let users = uses.iter().map(|((_, id), by)| {
        let users = by.systems.iter().chain(&by.images).chain(&by.nodes);
        format!("{id}: {}", String::from_iter(users.cloned()))
    });
    let wanted = [
        "20260101-000001: pinned",
        "20260101-000002: os",
        "armed: n1",
        "before: n4",
        "installed: n4",
        "rolling: n5",
    ];
    assert_eq!(Vec::from_iter(users), wanted);
}

#[test]
fn an_edit_releases_nothing_until_it_is_applied() {
    let edited = INVENTORY
        .replace("@ABCDEF01", "")
        .replace("@20260101-000001", "");
    let (mut edited, _folder) = roots(&edited.replace("n1:", "n6:"));
    let builds = [build("os", "abcdef0123", None), build("os", "newest", None)];
    let kept = |roots: &Roots| {
        let needed = hashes(roots, &builds, BuildUse::Needed);
        (needed.len(), snapshots(roots).unwrap().len())
    };
    assert_eq!(kept(&edited), (1, 4));
    edited.applied = Some(roots(INVENTORY).0.written);
    assert_eq!(kept(&edited), (2, 6));
}

#[test]
fn no_snapshot_is_judged_while_a_build_cannot_be_read() {
    let (roots, _folder) = roots(INVENTORY);
    fs::create_dir_all(Images::new(&roots.state_dir).home("0123456789abcdef")).unwrap();
    let error = snapshots(&roots).err().unwrap().to_string();
    assert!(error.starts_with("cannot tell which snapshots"), "{error}");
}

#[test]
fn an_installer_stays_for_armed_nodes_and_for_rollouts_that_have_ended_too() {
    let (roots, _folder) = roots(INVENTORY);
    let kept = BTreeSet::from_iter(installers(armed_with(&roots.records), &roots.rollouts));
    let wanted = ["armed", "departed", "ended", "one-off", "rolling"];
    assert_eq!(Vec::from_iter(kept), wanted);
}
