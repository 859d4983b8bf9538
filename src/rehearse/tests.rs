use std::path::Path;

use super::*;
use crate::inventory::{Cluster, ImageRef, Manage, Sources, compile};

const SITE: &str = r#"
version: 1
cluster: {name: site, domain: site.test}
networks:
  mgmt: {subnet: 10.4.0.0/16, head: 10.4.0.1, pool: 10.4.250.1-10.4.250.9}
  far: {subnet: 10.6.0.0/24, head: 10.4.0.1, gateway: 10.6.0.1}
  modules: {subnet: 10.5.0.0/24}
services: {dns: {forward: [192.0.2.53]}}
credentials: {modules: {snmp: v1, community: {env: REAL_COMMUNITY}}}
images: {base: {release: bookworm}}
systems:
  debian: {installer: image, image: base, arch: x86_64}
  power: {installer: image, image: base, arch: ppc64le}
profiles:
  compute:
    system: debian
    cpus: 64
    memory: 256GiB
    disk: {serial: REAL_DISK}
    root_password_hash: {file: /REAL_HASH}
    partitions: [{mount: swap, size: 1GiB}, {mount: /, size: 1TB}, {mount: /data, size: rest}]
    post: "echo \"${HOME}\" 'é' >/etc/motd\n\ttrue"
    vars: {answer: "null", number: "010"}
racks:
  - rack: 3
    chassis:
      - chassis: 2
        name: r3c2
        manager: {type: bladecenter, address: 10.5.0.32, credentials: modules}
        blades: [{slot: 5-8, name: "b{slot}", address: "10.4.3.{slot}", profile: compute}]
nodes:
  a-login: {address: 10.4.0.2, mac: "02:00:00:00:00:01", profile: compute, role: login}
  a-power: {address: 10.4.0.3, system: power}
  remote: {address: 10.6.0.2, profile: compute}
batch:
  type: slurm
  address: 10.4.0.99
  prefix: [ssh, REAL_CONTROLLER]
  reload: REAL_RELOAD
  munge_key: {file: /REAL_KEY}
"#;

fn cluster(yaml: &str) -> Cluster {
    let compiled = compile(&Sources::from_text(yaml), Path::new("/state"));
    compiled.into_result().unwrap()
}

fn plan<'a>(site: &'a Cluster, nodes: &str) -> anyhow::Result<Rehearsal<'a>> {
    Rehearsal::new(site, Some(site.select(nodes, &|_| None)?))
}

fn files(plan: &Rehearsal, sources: &Sources) -> Vec<(PathBuf, String)> {
    let base = ImageRef {
        name: "base".into(),
        pin: None,
    };
    private_inventory(plan, sources, &[(base, "0123456789abcdef".into())].into())
}

#[test]
fn the_private_inventory_has_the_real_profile_and_nothing_that_reaches_the_site() {
    let site = cluster(SITE);
    let plan = plan(&site, "b6,a-login").unwrap();
    let (_, text) = files(&plan, &Sources::from_text(SITE)).remove(0);
    for leak in ["REAL_", "10.5.0.", "10.4.0.99", "192.0.2.53"] {
        assert!(!text.contains(leak), "{leak} in {text}");
    }
    let lab = cluster(&text);
    assert_eq!(lab.site.services.dns_forward, Some(Vec::new()));
    assert_eq!(lab.site.batch.as_ref().unwrap().manage, Manage::All);

    let (real, blade) = (site.node("b6").unwrap(), lab.node("b6").unwrap());
    let place = |node: &crate::inventory::Node| {
        let names = (node.chassis.clone(), node.profile.clone());
        (node.address, node.rack, node.slot, names)
    };
    assert_eq!(place(blade), place(real));
    assert_eq!(blade.settings.post, real.settings.post);
    assert_eq!(blade.settings.vars, real.settings.vars);
    assert_eq!(blade.settings.partitions, plan.nodes[1].settings.partitions);
    let login = lab.node("a-login").unwrap();
    assert_eq!(login.macs, site.node("a-login").unwrap().macs);
    assert_eq!(plan.workers(), ["b6"]);
}

#[test]
fn substitutions_name_their_nodes() {
    let site = cluster(SITE);
    let said = plan(&site, "b[5-6],a-login").unwrap().substitutions;
    for line in [
        "b[5-6]: a made-up MAC, as no Ethernet MAC is declared",
        "a-login: not `protected`, so that it can be installed",
        "a-login,b[5-6]: 2.00 GiB for memory, in place of 256.00 GiB",
        "a-login,b[5-6]: 2 CPUs, in place of 64",
    ] {
        assert!(said.iter().any(|said| said == line), "{said:#?}");
    }
}

#[test]
fn what_cannot_be_emulated_is_refused_by_name_and_passed_over_by_default() {
    let site = cluster(SITE);
    let refusal = plan(&site, "*").err().unwrap().to_string();
    assert!(refusal.contains("a-power: the system `power` is not x86_64"));
    assert!(refusal.contains("remote: the head is not on the network `far`"));
    assert_eq!(Rehearsal::new(&site, None).unwrap().names(), "b[5-6]");
}

#[test]
fn a_sites_templates_come_along_except_its_slurm_conf() {
    let (site, mut sources) = (cluster(SITE), Sources::from_text(SITE));
    sources.templates = ["ipxe", "slurm"].map(|n| (n.into(), String::new())).into();
    let files = files(&plan(&site, "b5").unwrap(), &sources);
    let names: Vec<_> = files.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["templates/ipxe.tera", "lab.yaml"].map(Path::new));
}

#[test]
fn listed_users_come_along_and_a_directory_is_stood_in_for() {
    use crate::inventory::DirectorySource::Listed;
    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g lab";
    let source = |site: &Cluster| site.site.directory.clone().unwrap().source;
    let in_lab = |site: &Cluster| {
        let (_, text) = files(&plan(site, "b5").unwrap(), &Sources::from_text(SITE)).remove(0);
        let mut all: serde_json::Value = serde_json::from_str(&text).unwrap();
        let accounts = accounts::inventory(&site.site, KEY).unwrap();
        let accounts: serde_json::Map<_, _> = serde_json::from_str(&accounts).unwrap();
        all.as_object_mut().unwrap().extend(accounts);
        assert!(!all.to_string().contains("REAL_"));
        source(&cluster(&all.to_string()))
    };

    let site = cluster(&format!(
        "{SITE}groups: {{physics: {{gid: 3000}}}}
users:
  alice: {{uid: 2001, name: Alice Smith, groups: [physics], ssh_keys: ['{KEY}']}}
  bob: {{uid: 900, group: physics, shell: /bin/sh, home: /data/bob, ssh_keys: ['{KEY}']}}"
    ));
    assert_eq!(in_lab(&site), source(&site));

    let site = cluster(&format!(
        "{SITE}ldap:
  upstream: ['ldaps://ldap.site.test']
  base: dc=REAL_BASE
  bind: {{dn: cn=REAL_READER, password: {{file: /REAL_PASSWORD}}}}"
    ));
    assert!(matches!(in_lab(&site), Listed { users, .. } if users[0].name == "rehearsal"));
    let said = plan(&site, "b5").unwrap().substitutions.join("\n");
    assert!(said.contains("in place of the `ldap` directory"), "{said}");
}
