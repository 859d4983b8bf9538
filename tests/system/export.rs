//! `provision export`, read by the programs that it is for.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::succeed;

/// `gpu` is both a profile and a feature, and other names look like numbers or YAML's words.
const SITE: &str = r#"version: 1
cluster: {name: test, domain: cluster.test}
networks:
  mgmt: {subnet: 192.0.2.0/24, head: 192.0.2.1}
profiles:
  js-20: {probes: {myrinet: "true"}}
  gpu: {features: [gpu, rack, "no", "2.50"]}
racks:
  - rack: 1-2
    chassis:
      - chassis: 1
        name: "r{rack}c1"
        manager: {type: bladecenter, address: "198.51.100.{rack}"}
        blades:
          - {slot: 1-3, name: "r{rack}b{slot:02}", address: "192.0.2.{rack*10+slot}", profile: js-20}
nodes:
  g1: {address: 192.0.2.31, rack: 2, profile: gpu, aliases: [viz]}
  plain: {address: 192.0.2.32}
"#;

struct Folder(TempDir);

impl Folder {
    fn new(inventory: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("site.yaml"), inventory).unwrap();
        Self(folder)
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace());
        command.current_dir(&self.0).env("LC_ALL", "C.UTF-8");
        command.env("HOME", self.0.path());
        command.env("XDG_CONFIG_HOME", self.0.path());
        command
    }

    fn provision(&self, arguments: &str) -> Command {
        let arguments = format!("--inventory site.yaml --state state {arguments}");
        self.command(env!("CARGO_BIN_EXE_provision"), &arguments)
    }

    fn export(&self, arguments: &str, file: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let text = succeed(&mut self.provision(&format!("export {arguments}")));
        fs::write(path, text).unwrap();
    }

    fn run(&self, program: &str, arguments: &str) -> String {
        succeed(&mut self.command(program, arguments)).trim().into()
    }
}

#[test]
fn clustershell_reads_groups_as_we_do() {
    let folder = Folder::new(SITE);
    folder.export("clustershell", "clustershell/groups.d/provision.yaml");
    let config = "[Main]\ndefault: provision\nautodir: $CFGDIR/groups.d\n";
    fs::write(folder.0.path().join("clustershell/groups.conf"), config).unwrap();
    for nodes in [
        "@rack:2",
        "@r1c1!r1b02",
        "@chassis:r2c1",
        "@myrinet&@rack:1",
        "@profile:gpu",
        "@feature:no",
        "@2.50",
    ] {
        let ours = succeed(&mut folder.provision(&format!("nodes {nodes}")));
        let ours = ours.lines().skip(1).filter_map(|row| row.split(' ').next());
        let theirs = folder.run("nodeset", &format!("-e {nodes}"));
        assert_eq!(theirs, Vec::from_iter(ours).join(" "), "{nodes}");
    }
    assert_eq!(folder.run("nodeset", "-c -a"), "8");
    assert!(!folder.run("nodeset", "-l").contains("@gpu"));
}

#[test]
fn ansible_reads_hosts_and_groups_without_a_warning() {
    let folder = Folder::new(SITE);
    folder.export("ansible", "hosts");
    let output = folder
        .command("ansible-inventory", "-i hosts --list")
        .output();
    let output = output.expect("ansible-core is missing");
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let listed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        listed["chassis_r1c1"]["hosts"],
        json!(["r1b01", "r1b02", "r1b03"])
    );
    assert_eq!(listed["profile_js_20"], listed["feature_myrinet"]);
    assert_eq!(listed["feature_2_50"]["hosts"], json!(["g1"]));
    assert_eq!(listed["ungrouped"]["hosts"], json!(["plain"]));
    assert_eq!(
        listed["_meta"]["hostvars"]["r2b03"]["ansible_host"],
        "192.0.2.23"
    );
}

#[test]
fn names_that_ansible_could_not_tell_apart_are_refused() {
    let folder = Folder::new(&SITE.replace("[gpu, rack", "[a-b, a.b"));
    let output = folder.provision("export ansible").output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert!(String::from_utf8_lossy(&output.stderr).contains("`feature_a_b`"));
}

#[test]
fn nodeattr_reads_the_genders_file() {
    let folder = Folder::new(SITE);
    folder.export("genders", "genders");
    let nodeattr = |arguments| folder.run("nodeattr", &format!("-f genders {arguments}"));
    nodeattr("-k");
    assert_eq!(nodeattr("-c myrinet&&rack=2"), "r2b01,r2b02,r2b03");
    assert_eq!(nodeattr("-c gpu&&feature_rack"), "g1");
    assert_eq!(nodeattr("-v r1b02 chassis"), "r1c1");
}

#[test]
fn the_c_library_reads_the_hosts_file() {
    let folder = Folder::new(SITE);
    folder.export("hosts @rack:2", "hosts");
    let script = "mount --bind hosts /etc/hosts; \
        for name in head viz r2c1-mm r1c1-mm r1b01 192.0.2.22; do getent -s files hosts $name || :; done";
    let found = succeed(folder.command("unshare", "--mount sh -ec").arg(script));
    assert_eq!(
        Vec::from_iter(found.split_whitespace()).join(" "),
        "192.0.2.1 head.cluster.test head 192.0.2.31 g1.cluster.test g1 viz.cluster.test viz \
         198.51.100.2 r2c1-mm.cluster.test r2c1-mm 192.0.2.22 r2b02.cluster.test r2b02"
    );
}
