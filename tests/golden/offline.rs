//! The whole output of commands that read only the inventory.

use std::fs;

use serde_json::{Value, json};

use crate::expected::{Files, assert_folder};
use crate::site::{EXAMPLES, Site, in_parallel, program, source, stdout_of};

/// The commands whose `--json` is pinned here.
pub const JSON: [&str; 3] = ["check", "nodes", "render"];

const MISTAKES: &str = "tests/golden/sites/mistakes";

/// Without the warnings about boot loaders, which depend on this machine's packages.
fn check_json(site: &Site) -> String {
    let mut report = site.json("check --json");
    let diagnostics = report["diagnostics"].as_array_mut().unwrap();
    let before = diagnostics.len();
    let lacks_loader = |one: &Value| {
        let message = one["message"].as_str().unwrap();
        message.contains(", so ") && message.ends_with(" cannot be installed")
    };
    diagnostics.retain(|one| !lacks_loader(one));
    let removed = (before - diagnostics.len()) as u64;
    report["warnings"] = json!(report["warnings"].as_u64().unwrap() - removed);
    format!("{report:#}\n")
}

#[test]
fn what_check_finds() {
    let mut sites = Site::variants();
    sites.extend(EXAMPLES.map(Site::example));
    let mut files = Files::new();
    for entry in fs::read_dir(format!("{}/{MISTAKES}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inventory = source(&format!("{MISTAKES}/{name}.yaml"));
        let site = Site::new(&format!("mistakes/{name}"), &inventory);
        // These have no node to boot, so their text names no loader.
        if ["managers", "words"].contains(&name) {
            files.insert(format!("{}.txt", site.name), site.transcript("check"));
        }
        sites.push(site);
    }
    files.extend(in_parallel(&sites, |site| {
        (format!("{}.json", site.name), check_json(site))
    }));
    assert_folder("check", &files);
}

#[test]
fn nodes_and_exports() {
    let (variants, four) = (&Site::variants()[0], &Site::example("four"));
    let mut files = Files::new();
    for (name, site, line) in [
        ("table.txt", variants, "nodes"),
        ("explain.txt", four, "nodes r2c3b07 --explain"),
        ("export-ansible.txt", variants, "export ansible"),
        ("export-clustershell.txt", variants, "export clustershell"),
        ("export-genders.txt", variants, "export genders"),
        ("export-hosts.txt", variants, "export hosts"),
        ("export-known-hosts.txt", variants, "export known-hosts"),
    ] {
        files.insert(name.into(), site.transcript(line));
    }
    for (name, site, line) in [
        ("variants.json", variants, "nodes --json"),
        ("four.json", four, "nodes r2c3b07 --json"),
        ("render-names.json", four, "render r1c1b01 --json"),
        ("render-file.json", four, "render r1c1b01 yaboot --json"),
        ("render-batch.json", four, "render --batch --json"),
    ] {
        files.insert(name.into(), format!("{:#}\n", site.json(line)));
    }
    assert_folder("nodes", &files);
}

#[test]
fn schema_and_starter() {
    let site = Site::new("starter", "");
    fs::remove_file(site.path("site.yaml")).unwrap();
    let said = site.transcript("init");
    let starter = fs::read_to_string(site.path("site.yaml")).unwrap();
    let files = [
        ("schema.json".into(), stdout_of(program("schema"))),
        ("init.txt".into(), said),
        ("starter.yaml".into(), starter),
    ];
    assert_folder("formats", &files.into());
}
