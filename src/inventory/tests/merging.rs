//! Which value wins.

use super::*;

const LAYERED: &str = "\
profiles:
  p: {features: [profile], vars: {a: profile, b: profile, c: profile, d: profile, e: profile, f: profile}}
racks:
  - rack: 1
    profile: p
    features+: [rack]
    vars: {b: rack, c: rack, d: rack, e: rack, f: rack}
    chassis:
      - chassis: 1
        name: c1
        vars: {c: chassis, d: chassis, e: chassis, f: chassis}
        blades:
          - {slot: '1-2,7', name: 'b{slot}', address: '10.0.1.{slot}', vars: {d: own, e: own, f: own}}
nodes:
  server: {address: 10.0.2.1, rack: 1}
overrides:
  b1: {vars: {f: single}, features+: single}
  b[1-2]: {vars: {e: range, f: range}, features+: [range, rack]}
  b7: {absent: true}
";

#[test]
fn overrides_beat_the_node_then_its_chassis_rack_and_profile() {
    let cluster = cluster(LAYERED);
    let settings = |name| &cluster.node(name).unwrap().settings;
    assert_eq!(
        Vec::from_iter(settings("b1").vars.values()),
        ["profile", "rack", "chassis", "own", "range", "single"]
    );
    assert_eq!(
        settings("b1").features,
        ["profile", "rack", "range", "single"]
    );
    assert_eq!(settings("b2").vars["f"], "range");
    assert_eq!(settings("server").features, ["profile", "rack"]);
    assert!(cluster.node("b7").is_none());
}

#[test]
fn each_value_is_traced_to_the_lines_that_set_it() {
    let explained = explain(
        &Sources::from_text(&format!("{HEADER}{LAYERED}")),
        &["b1"].into(),
    );
    let lines = |key| {
        Vec::from_iter(
            explained["b1"]
                .get(key)
                .into_iter()
                .flatten()
                .map(|place| place.line),
        )
    };
    assert_eq!(
        ["vars.a", "vars.b", "vars.c", "vars.d", "vars.e", "vars.f"].map(lines),
        [[5], [10], [14], [16], [21], [20]]
    );
    assert_eq!(lines("features"), [5, 9, 21, 20]);
    assert_eq!(["profile", "address", "rack"].map(lines), [[8], [16], [7]]);
    assert!(lines("boot").is_empty());
}

#[test]
fn maps_merge_lists_replace_plus_appends_and_null_unsets() {
    let cluster = cluster(
        "profiles:
  p: {cpus: 2, packages: [a], features: [a], checks: {x: a, y: a}, probes: {x: a}, post: one,
      root_password_hash: {env: HASH}, disk: /dev/vda, limits: {attempts: 9}}
nodes:
  n1: {address: 10.0.0.2, profile: p, cpus: null, packages: [b], features+: [c], features: [b], checks: {x: ~, z: b},
       probes: null, post+: two, root_password_hash: {file: /hash}, disk: {size: 1TB}, limits: {boot: 1m}}",
    );
    let settings = &cluster.nodes()[0].settings;
    assert_eq!(
        (
            settings.cpus,
            settings.probes.len(),
            settings.limits.attempts
        ),
        (None, 0, 9)
    );
    assert_eq!(settings.packages, ["b"]);
    assert_eq!(settings.features, ["b", "c"]);
    assert_eq!(Vec::from_iter(settings.checks.keys()), ["y", "z"]);
    assert_eq!(settings.post.as_deref(), Some("one\ntwo"));
    assert_eq!(
        settings.root_password_hash,
        Some(Secret::File("/hash".into()))
    );
    assert!(matches!(settings.disk, Some(Disk::Match { .. })));
}

#[test]
fn the_later_parent_wins_and_a_shared_ancestor_applies_once() {
    let cluster = cluster(
        "profiles:
  base: {cpus: 1, memory: 1GiB, kernel_args+: [base]}
  big: {extends: base, cpus: 2, memory: 9GiB, kernel_args+: [big]}
  gpu: {extends: base, cpus: 3, kernel_args+: [gpu]}
  both: {extends: [big, gpu]}
  back: {extends: [big, base]}
nodes:
  n1: {address: 10.0.0.2, profile: both}
  n2: {address: 10.0.0.3, profile: back}",
    );
    let both = &cluster.nodes()[0].settings;
    assert_eq!((both.cpus, both.memory), (Some(3), Some(9 << 30)));
    assert_eq!(both.kernel_args, ["base", "big", "gpu"]);
    assert_eq!(cluster.nodes()[1].settings.cpus, Some(1));
}

#[test]
fn overlapping_ranges_must_agree() {
    let with = |one, other| {
        format!(
            "nodes: {{'n[1-9]': {{address: '10.0.1.{{n}}'}}}}\noverrides:\n  n[1-5]: {one}\n  n[4-9]: {other}"
        )
    };
    refused(
        &with("{cpus: 1}", "{cpus: 2}"),
        "7 and 6: two overrides of n4 disagree about `cpus`",
    );
    refused(
        &with("{vars: {a: 1}}", "{vars: {a: null}}"),
        "7 and 6: two overrides of n4 disagree about `a`",
    );
    refused(
        &with("{features: a}", "{features+: b}"),
        "7 and 6: two overrides of n4 disagree about `features`",
    );
    let agreed = cluster(&with(
        "{memory: 1GiB, vars: {a: 1}, features+: a, packages: a, packages+: b}",
        "{memory: 1024MiB, vars: {b: 1}, features+: b}",
    ));
    let settings = &agreed.node("n4").unwrap().settings;
    assert_eq!(
        (
            settings.vars.len(),
            settings.features.len(),
            settings.packages.len()
        ),
        (2, 2, 2)
    );
    refused(
        "racks:\n- {rack: 1-9, cpus: 1}\n- {rack: 2-5, cpus: 2}",
        "6 and 5: two entries for rack 2 disagree about `cpus`",
    );
}

#[test]
fn f42b_own_keys_beat_merged_ones_wherever_they_stand() {
    let cluster = cluster(
        "profiles: {a: , b: }
x-base: &base {cpus: 4}
x-defaults: &defaults {<<: *base, profile: a, features+: [x]}
nodes:
  n1: {profile: b, <<: *defaults, address: 10.0.0.2}
  n2: {<<: [*defaults, {cpus: 8}], profile: b, address: 10.0.0.3, features: [y]}",
    );
    for (node, feature) in cluster.nodes().iter().zip(["x", "y"]) {
        assert_eq!(
            (node.profile.as_deref(), node.settings.cpus),
            (Some("b"), Some(4))
        );
        assert_eq!(node.settings.features, [feature]);
    }
}
