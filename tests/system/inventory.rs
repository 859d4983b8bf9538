//! The inventory's commands, and node ranges and the schema against their real counterparts.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use provision::nodeset;
use serde_json::{Value, json};
use testkit::succeed;

fn provision(inventory: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provision"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env(
        "PROVISION_STATE",
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-state"),
    );
    command
        .arg("--inventory")
        .arg(inventory.as_ref())
        .args(arguments.split(' '));
    command
}

#[track_caller]
fn fail(mut command: Command) -> (String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert_eq!(status.code(), Some(1), "{command:?}");
    (
        String::from_utf8(stdout).unwrap(),
        String::from_utf8(stderr).unwrap(),
    )
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn the_examples_pass_check() {
    for (name, nodes) in [
        ("tiny", 2),
        ("small", 2),
        ("four", 252),
        ("mixed", 246),
        ("campus", 2216),
        ("modern", 585),
    ] {
        let summary = succeed(&mut provision(format!("inventory/{name}.yaml"), "check"));
        assert!(
            summary.starts_with(&format!("{name}: {nodes} nodes, no errors")),
            "{summary}"
        );
    }
}

#[test]
fn init_writes_an_inventory_that_passes_and_never_overwrites_one() {
    let folder = tempfile::tempdir().unwrap();
    for (given, written) in [
        ("new/site", "new/site/cluster.yaml"),
        ("lab/one.yml", "lab/one.yml"),
    ] {
        let (given, written) = (folder.path().join(given), folder.path().join(written));
        assert!(
            fail(provision(&given, "check"))
                .1
                .contains("provision init")
        );
        succeed(&mut provision(&given, "init"));
        assert_eq!(
            parsed(&succeed(&mut provision(&given, "check --json")))["errors"],
            0
        );
        fs::write(&written, "mine").unwrap();
        assert!(fail(provision(&given, "init")).1.contains("left as it is"));
        assert_eq!(fs::read_to_string(written).unwrap(), "mine");
    }
    fail(provision(folder.path().join("lab"), "init"));
    assert!(!folder.path().join("lab/cluster.yaml").exists());
}

#[test]
fn errors_go_to_stderr_or_into_json() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.yaml");
    let small = include_str!("../../inventory/small.yaml");
    fs::write(&file, small.replace("cpus:", "cpu:")).unwrap();
    for command in ["check", "nodes"] {
        let (stdout, stderr) = fail(provision(&file, command));
        assert!(
            stdout.is_empty() && stderr.contains("site.yaml:24:5"),
            "{stderr}"
        );
    }
    let report = parsed(&fail(provision(&file, "check --json")).0);
    let expected = json!({
        "severity": "error",
        "message": "a profile has no key `cpu`",
        "fix": "did you mean `cpus`?",
        "places": [{"file": file, "line": 24, "column": 5}],
    });
    assert_eq!(
        (&report["errors"], &report["diagnostics"][0]),
        (&json!(1), &expected)
    );
}

#[test]
fn nodes_lists_and_explains() {
    assert_eq!(
        succeed(&mut provision("inventory/tiny.yaml", "nodes")),
        "\
NODE  ADDRESS     MAC                PROFILE  SYSTEM  ROLE     FEATURES
n01   192.0.2.11  02:00:00:0a:00:01  compute  el9     compute  -
n02   192.0.2.12  02:00:00:0a:00:02  compute  el9     compute  bigmem
"
    );
    let listed = parsed(&succeed(&mut provision(
        "inventory/tiny.yaml",
        "nodes @bigmem --json --explain",
    )));
    let [node] = &listed["nodes"].as_array().unwrap()[..] else {
        panic!("{listed}")
    };
    assert_eq!(
        (&node["name"], &node["macs"]),
        (&json!("n02"), &json!(["02:00:00:0a:00:02"]))
    );
    assert_eq!(
        (&node["memory"], &node["origins"]["memory"][0]["line"]),
        (&json!(64u64 << 30), &json!(37))
    );

    let explained = succeed(&mut provision(
        "inventory/small.yaml",
        "nodes n01 --explain",
    ));
    let rows = Vec::from_iter(
        explained
            .lines()
            .map(|row| Vec::from_iter(row.split_whitespace()).join(" ")),
    );
    for row in [
        "memory small.yaml:25 1GiB",
        "partitions small.yaml:27, small.yaml:28 / (4GiB),/scratch (rest kept)",
        "limits.boot default 15m",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "{explained}");
    }
}

#[test]
fn a_json_schema_validator_accepts_the_examples_and_finds_a_misspelt_key() {
    let folder = tempfile::tempdir().unwrap();
    let (schema, instance) = (
        folder.path().join("schema.json"),
        folder.path().join("instance.json"),
    );
    fs::write(&schema, succeed(&mut provision("none", "schema"))).unwrap();
    let validator = |yaml: &str| {
        fs::write(
            &instance,
            serde_saphyr::from_str::<Value>(yaml).unwrap().to_string(),
        )
        .unwrap();
        let mut command = Command::new("jsonschema");
        command.arg("-i").arg(&instance).arg(&schema);
        command
    };
    let four = include_str!("../../inventory/four.yaml");
    for yaml in [
        four,
        include_str!("../../inventory/tiny.yaml"),
        include_str!("../../inventory/small.yaml"),
    ] {
        succeed(&mut validator(yaml));
    }
    assert!(
        fail(validator(&four.replace("profile: js20", "proflie: js20")))
            .1
            .contains("proflie")
    );
}

fn clustershell(action: &str, expression: &str) -> String {
    succeed(Command::new("nodeset").args([action, expression]))
        .trim()
        .to_owned()
}

/// Each case has a prefix of its own, so that one run of `nodeset` folds many.
#[test]
fn folding_agrees_with_clustershell() {
    let mut runner = TestRunner::deterministic();
    for universe in [
        "n[1-120]",
        "n[001-120]-ib",
        "n[1-12,01-09]",
        "r[8-12]n[01-12]",
        "r[1-3]c[1-6]b[01-14]",
        "a[1-3]b[9-11]c[1-3]d[1-3]",
    ] {
        let universe = nodeset::expand(universe).unwrap();
        let mut names = vec!["login".to_owned()];
        for (prefix, percent) in ('a'..).zip([3, 10, 30, 50, 50, 70, 90, 90, 97, 99, 100]) {
            let subset =
                prop::sample::subsequence(universe.clone(), universe.len() * percent / 100);
            let subset = subset.new_tree(&mut runner).unwrap().current();
            names.extend(subset.iter().map(|name| format!("{prefix}{name}")));
        }
        let ours = nodeset::fold(names.iter().map(String::as_str));
        assert_eq!(ours, clustershell("--fold", &names.join(",")));
        names.sort_by_key(|name| nodeset::natural_key(name));
        assert_eq!(nodeset::expand(&ours).unwrap(), names);
    }
}

#[test]
fn expanding_agrees_with_clustershell() {
    let term = "(n\\[[1-4]-(9|12)(/[23])?(,2[0-3])?\\]|n\\[0[1-4]-1[0-2]\\]|r\\[1-[1-3]\\]n\\[[1-2]-4\\]|n[1-9])";
    let expressions = prop::string::string_regex(&format!("{term}([,,!&^]{term}){{1,4}}")).unwrap();
    let mut runner = TestRunner::deterministic();
    for _ in 0..20 {
        let expression = expressions.new_tree(&mut runner).unwrap().current();
        let theirs = clustershell("--expand", &expression);
        let mut theirs = Vec::from_iter(theirs.split_whitespace());
        theirs.sort_by_key(|name| nodeset::natural_key(name));
        assert_eq!(
            nodeset::expand(&expression).unwrap(),
            theirs,
            "{expression}"
        );
    }
}

#[test]
fn an_image_that_could_never_be_built_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.yaml");
    let small = include_str!("../../inventory/small.yaml");
    for (yaml, cause) in [
        (small.replace("x86_64", "ppc64le"), "boot: memory"),
        (
            small.replace("[less]", "[less, -slurmd]"),
            "which its nodes need",
        ),
    ] {
        fs::write(&file, yaml).unwrap();
        let (_, stderr) = fail(provision(&file, "check"));
        assert!(stderr.contains(cause), "{stderr}");
    }
}

/// Whether some value among `shown` has each key that the schema has at `path`, at any depth.
fn missing_keys(schema: &Value, shown: &[&Value], path: &str, missing: &mut Vec<String>) {
    let forms = schema["anyOf"].as_array().into_iter().flatten();
    for form in forms.chain([schema]) {
        let is_secret = form["maxProperties"] == 1;
        let keys = form["properties"].as_object().filter(|_| !is_secret);
        for (key, schema) in keys.into_iter().flatten() {
            let name = match (path, &**key) {
                // An empty slot is no node.
                ("", "absent") => continue,
                ("", "mac") => "macs",
                // Its keys are shown beside each other, as `gpus` and `gpu_type`.
                ("", "gpus") => continue,
                _ if key.ends_with('+') => continue,
                _ => key,
            };
            match &Vec::from_iter(shown.iter().filter_map(|value| value.get(name)))[..] {
                [] => missing.push(format!("{path}{key}")),
                inner => missing_keys(schema, inner, &format!("{path}{key}."), missing),
            }
        }
        let named = shown.iter().filter_map(|value| value.as_object());
        let items = shown.iter().filter_map(|value| value.as_array()).flatten();
        let each = Vec::from_iter(named.flat_map(|map| map.values()).chain(items));
        for inner in [&form["additionalProperties"], &form["items"]] {
            if inner.is_object() {
                missing_keys(inner, &each, &format!("{path}*."), missing);
            }
        }
    }
}

#[test]
fn nodes_shows_every_key_that_a_node_can_have() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.yaml");
    let yaml = "version: 1
cluster: {name: a, domain: a.test}
networks: {a: {subnet: 10.0.0.0/24}, b: {subnet: 10.1.0.0/24}}
nodes:
  n1:
    address: 10.0.0.2
    firmware: uefi
    switch: {name: s, port: 1}
    manager: {type: redfish, address: 10.2.0.1, verify: false, timeout: 2m, starts_per_minute: 7}
    disk: {size: 1TB}
    partitions: [{mount: /data, size: 1GiB, keep: true, erase_foreign: true}, {mount: /, size: rest, filesystem: xfs}]
    limits: {recheck: 1h}
    mounts: {/home: 'nfs:/home'}
    scratch: true
    ulimits: {as: 1, core: 1, data: 1, fsize: 1, memlock: 1, nofile: 64, nproc: 1, stack: 1}
    files: {/a: text, /b: {template: b}, /c: {secret: {env: C}}, /d: {copy: d}, /e: {link: /a}}
    interfaces:
      eno2: {address: 10.1.0.2, mac: '02:00:00:00:00:01', mtu: 1500}
      bond0: {ports: [eno3, eno4]}
      store: {vlan: 2}
  n2:
    address: 10.0.0.3
    manager: {type: ipmi, address: 10.2.0.2, switch: {name: s, port: 2}}
    disk: {raid: 1, members: [{serial: a, wwn: '0x5000c500a1b2c3d4', size: 1TB}, {serial: b}]}
    partitions: [{mount: /, size: rest, lvm: system}]
  n3:
    address: 10.0.0.4
    boot: memory
    local_partitions: [{mount: /data, size: 1GiB, keep: true, erase_foreign: true}, {mount: /tmp, size: rest, lvm: local}]
";
    fs::write(&file, yaml).unwrap();
    let schema = parsed(&succeed(&mut provision("none", "schema")));
    let listed = parsed(&succeed(&mut provision(&file, "nodes --json")));
    let mut missing = Vec::new();
    let node = &schema["properties"]["nodes"]["additionalProperties"];
    let nodes = Vec::from_iter(listed["nodes"].as_array().unwrap());
    missing_keys(node, &nodes, "", &mut missing);
    assert_eq!(missing, [""; 0]);

    let explained = succeed(&mut provision(&file, "nodes --explain"));
    let squeezed = |row: &str| Vec::from_iter(row.split_whitespace()).join(" ");
    let rows = Vec::from_iter(explained.lines().map(squeezed));
    for row in [
        "firmware site.yaml:7 uefi",
        "manager.verify site.yaml:9 false",
        "manager.timeout site.yaml:9 2m",
        "manager.starts_per_minute site.yaml:9 7",
        "partitions site.yaml:11 /data (1GiB kept erase_foreign),/ (rest xfs)",
        "limits.recheck site.yaml:12 1h",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "{explained}");
    }
    assert!(!rows.iter().any(|row| row.ends_with(" -")), "{explained}");
}

#[test]
fn nodes_shows_the_gpus_count_and_type_and_the_line_of_each() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.yaml");
    let yaml = "version: 1
cluster: {name: a, domain: a.test}
networks: {a: {subnet: 10.0.0.0/24}}
profiles:
  p: {gpus: {type: h100, count: 4}, sockets: 2, batch_attributes: {Weight: 10}}
nodes:
  n1: {address: 10.0.0.2, profile: p, gpus: 3, threads: 1}
";
    fs::write(&file, yaml).unwrap();
    let node = &parsed(&succeed(&mut provision(&file, "nodes --json")))["nodes"][0];
    let keys = ["gpus", "gpu_type", "sockets", "threads", "batch_attributes"];
    assert_eq!(
        json!(keys.map(|key| &node[key])),
        json!([3, "h100", 2, 1, {"Weight": "10"}])
    );
    let explained = succeed(&mut provision(&file, "nodes --explain"));
    let explained = Vec::from_iter(explained.split_whitespace()).join(" ");
    for row in [
        "batch_attributes.Weight site.yaml:5 10",
        "gpu_type site.yaml:5 h100 gpus site.yaml:7 3 kexec",
        "sockets site.yaml:5 2 threads site.yaml:7 1",
    ] {
        assert!(explained.contains(row), "{explained}");
    }
}
