//! The inventory's commands, and node ranges and the schema against their real counterparts.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use provision::nodeset;
use serde_json::{Value, json};

use crate::support::succeed;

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
