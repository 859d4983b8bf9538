use std::path::Path;

use super::*;
use crate::inventory::{Arch, Cluster, ImageRef, Manage, Sources, compile};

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
    Rehearsal::new(site, Some(site.select(nodes, &|_| None)?), None)
}

fn files(plan: &Rehearsal, sources: &Sources) -> Vec<(PathBuf, String)> {
    let base = ImageRef {
        name: "base".into(),
        pin: None,
    };
    private_inventory(
        plan,
        sources,
        &[((base, Arch::X86_64), "0123456789abcdef".into())].into(),
    )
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
        "a-login,b[5-6]: 4.00 GiB for memory, in place of 256.00 GiB",
        "a-login,b[5-6]: 2 CPUs, in place of 64",
    ] {
        assert!(said.iter().any(|said| said == line), "{said:#?}");
    }
}

/// The lab's cluster, the machine and the substitutions for `b5`, with `keys` in place of its `cpus`.
fn rehearsed(keys: &str, chosen: Option<&str>) -> (Cluster, String, String) {
    let site = cluster(&SITE.replace("cpus: 64", &keys.replace("; ", "\n    ")));
    let node = site.node("b5").unwrap();
    let chosen = chosen.map(|text| text.parse().unwrap());
    let plan = Rehearsal::new(&site, Some(vec![node]), chosen).unwrap();
    let (_, text) = files(&plan, &Sources::from_text(SITE)).remove(0);
    let machine = plan.processors_of(&plan.nodes[0]).to_string();
    (cluster(&text), machine, plan.substitutions.join("\n"))
}

#[test]
fn a_machine_has_what_its_node_declares_and_the_rest_is_measured() {
    #[rustfmt::skip]
    let cases = [
        ("", None, "1x1x1", [None, None, None]),
        ("cpus: 64", None, "1x2x1", [Some(2), None, None]),
        ("cpus: 128; sockets: 2; threads: 1", None, "2x1x1", [Some(2), Some(2), Some(1)]),
        ("cpus: 128; sockets: 4; threads: 8", None, "2x1x2", [Some(4), Some(2), Some(2)]),
        ("cpus: 72; sockets: 1", None, "1x2x1", [Some(2), Some(1), None]),
        ("threads: 2", None, "1x1x2", [None, None, Some(2)]),
        ("", Some("2x1x2"), "2x1x2", [None, None, None]),
        ("cpus: 64; sockets: 2", Some("4x3x1"), "4x3x1", [Some(12), Some(4), None]),
    ];
    for (keys, chosen, machine, declared) in cases {
        let (lab, emulated, _) = rehearsed(keys, chosen);
        let has = &lab.node("b5").unwrap().settings;
        assert_eq!(emulated, machine, "{keys}");
        assert_eq!([has.cpus, has.sockets, has.threads], declared, "{keys}");
    }
    let (.., said) = rehearsed("cpus: 128; sockets: 4; threads: 2", Some("2x2x1"));
    for line in [
        "b5: 2x2x1 sockets, cores and threads, as `--cpus` asks",
        "b5: 4 CPUs, in place of 128",
        "b5: 2 sockets, in place of 4",
        "b5: 1 thread a core, in place of 2",
    ] {
        assert!(said.contains(line), "{said}");
    }
}

#[test]
fn only_three_counts_of_a_small_machine_are_a_choice_of_cpus() {
    let refusal = |text: &str| text.parse::<Processors>().unwrap_err();
    for text in ["", "4", "2x2", "2x1x2x1", "2x0x2", "2x-1x2", "2xx2"] {
        assert!(refusal(text).contains("as in 2x1x2"), "{text}");
    }
    for text in ["5x13x1", "65536x65536x65536"] {
        assert!(refusal(text).contains("at most 64 CPUs"), "{text}");
    }
}

#[test]
fn gpus_and_attributes_of_real_hardware_are_left_out_by_name() {
    let keys = "gpus: {type: h100, count: 4}; batch_attributes: {Weight: 7, MemSpecLimit: 8192}";
    let (lab, _, said) = rehearsed(keys, None);
    let settings = &lab.node("b5").unwrap().settings;
    assert!(settings.gpus.is_none() && settings.checks.is_empty());
    let weight = [("Weight".to_owned(), "7".to_owned())];
    assert_eq!(settings.batch_attributes, weight.into());
    assert!(said.contains("b5: no GPUs, in place of 4"), "{said}");
    assert!(said.contains("b5: no `MemSpecLimit` among"), "{said}");
}

#[test]
fn a_login_node_leaves_behind_what_its_profile_has_for_jobs() {
    let site = cluster(&SITE.replace("cpus: 64", "batch_attributes: {Weight: 7}"));
    let (_, text) = files(
        &plan(&site, "a-login,b5").unwrap(),
        &Sources::from_text(SITE),
    )
    .remove(0);
    let lab = cluster(&text);
    let count = |name| lab.node(name).unwrap().settings.batch_attributes.len();
    assert_eq!(["a-login", "b5"].map(count), [0, 1]);
}

#[test]
fn the_labs_slurm_has_the_sites_packages_and_confinement() {
    for keys in [
        "",
        "  confine: false\n",
        "  confine: true\n  packages: {compute: [slurm-smd-slurmd], login: [slurm-smd-client]}\n",
    ] {
        let site = cluster(&format!("{SITE}  manage: all\n  server: ctl\n{keys}"));
        let plan = plan(&site, "b5").unwrap();
        let lab = cluster(&files(&plan, &Sources::from_text(SITE)).remove(0).1);
        let [real, lab] = [&site, &lab].map(|cluster| {
            let batch = cluster.site.batch.clone().unwrap();
            (batch.packages, batch.confine)
        });
        assert_eq!(lab, real);
        let said = plan.substitutions.join("\n");
        assert_eq!(said.contains("confined jobs"), keys.is_empty(), "{said}");
    }
}

#[test]
fn what_cannot_be_emulated_is_refused_by_name_and_passed_over_by_default() {
    let site = cluster(SITE);
    let refusal = plan(&site, "*").err().unwrap().to_string();
    assert!(refusal.contains("a-power: the system `power` is not x86_64"));
    assert!(refusal.contains("remote: the head is not on the network `far`"));
    assert_eq!(Rehearsal::new(&site, None, None).unwrap().names(), "b[5-6]");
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

#[test]
fn bonds_vlans_and_arrays_come_along_on_the_machines_own_ports_and_disks() {
    let keys = "interfaces: {ib0: '10.7.0.{slot}', bond0: {ports: [boot, eno2]}, data: {vlan: 8, parent: bond0, address: '10.8.0.{slot}'}}";
    let blades = SITE[..SITE.find("nodes:\n  a-login").unwrap()].to_owned();
    let text = blades.replace("cpus: 64", keys).replace(
        "{serial: REAL_DISK}",
        "{raid: 1, members: [{serial: left}, {serial: right}]}",
    );
    let more = "  ib: {subnet: 10.7.0.0/24}\n  data: {subnet: 10.8.0.0/24}\n  far:";
    let site = cluster(&text.replace("  far:", more));
    let plan = plan(&site, "b[5-6]").unwrap();
    let (_, text) = files(&plan, &Sources::from_text(SITE)).remove(0);
    assert!(text.contains(r#""serial": "disk1""#), "{text}");
    let lab = cluster(&text);
    let (node, planned) = (lab.node("b5").unwrap(), &plan.nodes[0]);
    assert_eq!(node.interfaces, planned.interfaces);
    let names = Vec::from_iter(node.interfaces.iter().map(|it| &*it.name));
    assert_eq!(names, ["bond0", "data", "eno2"]);
    assert_eq!(ports::macs(node).count(), 2);
    assert_eq!(node.settings.disk, planned.settings.disk);
    let said = plan.substitutions.join("\n");
    assert!(said.contains("b[5-6]: no `ib0`"), "{said}");
    assert!(said.contains("b[5-6]: 2 blank SCSI disks"), "{said}");
}
