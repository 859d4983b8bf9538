//! No key is silently ignored, and what cannot work is refused.

use std::collections::BTreeSet;

use serde_json::Value;

use super::*;
use crate::inventory::resolve::effect::table::conditional_keys;

/// By section, the keys that always have an effect, or that their own reader refuses where they
/// have none. Any other needs a row in `resolve/effect/table.rs`.
const UNCONDITIONAL: &[(&str, &str)] = &[
    ("", "version files templates"),
    ("cluster.", "name domain head"),
    ("networks.*.", "subnet head pool"),
    (
        "services.",
        "dhcp.port dhcp.proxy tftp.port tftp.max_blksize dns.port dns.forward",
    ),
    ("services.", "http.port https.port ntp.port syslog.port"),
    ("services.web.", "address port certificate key host"),
    ("hooks.*.", "command url states timeout"),
    (
        "credentials.*.",
        "snmp community user password sheet previous",
    ),
    (
        "ldap.",
        "upstream base bind.dn bind.password schema cache outage expose expose_classes hide clear_binds",
    ),
    ("ldap.", "key_attribute sudo"),
    ("users.*.", "uid name group groups home shell ssh_keys"),
    ("groups.*.", "gid"),
    ("repos.*.", "type url dir iso"),
    ("images.*.", "extends release imported repos needs_modules"),
    ("systems.*.", "installer arch repos"),
    ("boot_entries.*.", "kernel initrd kernel_args"),
    ("batch.", "type manage server address port prefix login"),
    (
        "node.",
        "extends profile name rack chassis slot absent address mac aliases",
    ),
    ("node.", "switch.name switch.port role protected features"),
    (
        "node.interfaces.*.",
        "address hostname type mac mtu ports mode vlan parent",
    ),
    (
        "node.manager.",
        "type address port mac serial credentials timeout starts_per_minute",
    ),
    ("node.manager.console.", "port credentials log"),
];

/// The path of each scalar, list of scalars or secret.
fn leaves(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    let forms = schema["anyOf"].as_array().into_iter().flatten();
    let mut forms = forms.chain([schema]);
    let inner = forms.find_map(
        |form| match (&form["additionalProperties"], &form["items"]) {
            _ if form["properties"].is_object() && form["maxProperties"].is_null() => {
                Some((form, ""))
            }
            (named, _) if named.is_object() => Some((named, "*.")),
            (_, item) if item["properties"].is_object() => Some((item, "*.")),
            _ => None,
        },
    );
    match inner {
        None => drop(found.insert(path.trim_end_matches(['.', '*']).to_owned())),
        Some((record, "")) => {
            let keys = record["properties"].as_object().unwrap();
            for (key, schema) in keys.iter().filter(|(key, _)| !key.ends_with('+')) {
                leaves(schema, &format!("{path}{key}."), found);
            }
        }
        Some((each, step)) => leaves(each, &format!("{path}{step}"), found),
    }
}

#[test]
fn every_key_of_the_schema_says_where_it_applies() {
    let mut keys = BTreeSet::new();
    leaves(&json_schema(), "", &mut keys);
    let layers = "racks.*.chassis.*.blades racks.*.chassis racks nodes overrides profiles";
    let keys = BTreeSet::from_iter(keys.into_iter().map(|key| {
        let mut layers = layers.split(' ');
        let setting = layers.find_map(|layer| key.strip_prefix(&format!("{layer}.*.")));
        setting.map_or(key.clone(), |setting| format!("node.{setting}"))
    }));
    let mut listed = conditional_keys();
    for (section, keys) in UNCONDITIONAL {
        listed.extend(keys.split(' ').map(|key| format!("{section}{key}")));
    }
    let covers = |row: &String, key: &String| key == row || key.starts_with(&format!("{row}."));
    let rows = |key| listed.iter().filter(|row| covers(row, key)).count();
    let unplaced = Vec::from_iter(keys.iter().filter(|key| rows(key) != 1));
    assert!(unplaced.is_empty(), "these need one row each: {unplaced:?}");
    let is_stale = |row: &&String| !keys.iter().any(|key| covers(row, key));
    let stale = Vec::from_iter(listed.iter().filter(is_stale));
    assert!(stale.is_empty(), "there are no such keys: {stale:?}");
}

const SYSTEMS: &str = "images: {base: {release: bookworm}}
systems: {s: {installer: image, image: base, arch: x86_64}}
credentials: {c: {user: u, password: {env: PATH}}}
";

/// `n1` boots from us, with `keys`. `n2` has `others`, if there are any.
fn site(top: &str, keys: &str, others: &str) -> String {
    let node = |n| format!("n{n}: {{address: 10.0.0.1{n}, mac: '02:00:00:00:00:0{n}'");
    let (one, two) = (node(1), node(2));
    let second = match others {
        "" => String::new(),
        _ => format!(", {two}, {others}}}"),
    };
    format!("{SYSTEMS}{top}\nnodes: {{{one}, system: s, {keys}}}{second}}}")
}

#[test]
fn a_nodes_key_that_cannot_work_is_refused() {
    let manager = |keys: &str| format!("manager: {{address: 10.1.0.1, credentials: c, {keys}}}");
    for (keys, cause) in [
        (
            "boot: memory, disk: {size: 1TB}",
            "`disk` has no effect on a node with `boot: memory`, such as n1",
        ),
        (
            "boot: memory, partitions: [{mount: /, size: rest}]",
            "`partitions` has no effect",
        ),
        ("boot: memory, pre: 'true'", "`pre` has no effect"),
        (
            "interfaces: {bond0: {ports: [ib0, ib1]}}",
            "only Ethernet can be bonded",
        ),
        (
            "interfaces: {ib0.8001: null, v: {vlan: 2, parent: ib0}}",
            "which has no VLANs",
        ),
        ("interfaces: {ib0.8001: {mtu: 2044}}", "no partition key"),
        (
            "interfaces: {eno2: {hostname: a}}",
            "a `hostname` and no address",
        ),
        (
            "interfaces: {b: {ports: [boot, eno2]}, eno2: {mtu: 9000}}",
            "give the `mtu` to the bond",
        ),
        (
            "interfaces: {eno1.30: {mtu: 1500}}",
            "add `vlan` and `parent`",
        ),
        (
            "kernel_args: [console=tty0, console=ttyS1,57600n8]",
            "starts another argument",
        ),
        (
            &manager("type: ipmi, verify: false"),
            "`verify` has no effect on a manager with `type: ipmi`",
        ),
        (
            &manager("type: redfish, console: {protocol: telnet}"),
            "`protocol` has no effect",
        ),
        (
            "manager: {type: bladecenter, address: 10.1.0.1}",
            "n1 is in none",
        ),
    ] {
        refused_yet_served(&site("", keys, ""), cause);
    }
}

#[test]
fn kexec_is_refused_without_systemd() {
    let old = "systems: {s: {installer: kickstart, release: f12, arch: x86_64, kernel: k, initrd: i, repos: r}}";
    let yaml = site(
        "repos: {r: {type: rpm, dir: r}}\nfiles: f",
        "kexec: true",
        "",
    );
    assert_eq!(errors(&yaml), [""; 0]);
    let yaml = yaml.replace(SYSTEMS.lines().nth(1).unwrap(), old);
    refused_yet_served(&yaml, "`kexec` has no effect on a node without systemd");
}

#[test]
fn a_sites_key_that_cannot_work_is_refused() {
    for (top, cause) in [
        ("services: {dns: false}", "n1 would have no name server"),
        ("services: {dns: {port: 5353}}", "n1 would have no name server"),
        ("repos: {r: {type: rpm, dir: r, signed: packages}}", "nothing is verified"),
        ("repos: {r: {type: rpm, dir: r, redirects: 'http://a.test'}}", "with `dir`"),
        ("batch: {type: torque, munge_key: {env: K}}", "with `type: torque`"),
        ("batch: {type: slurm, scheduler: maui}", "with `type: slurm`"),
        ("batch: {type: torque, scheduler: pbs_sched, reload: 'true'}", "with `scheduler: pbs_sched`"),
        ("batch: {type: slurm, manage: all, settings: [SlurmctldPort=7000-7003]}", "add `port: 7000`"),
        (
            "racks: [{rack: 1, chassis: [{chassis: 1, name: c1, manager: {type: ipmi, address: 10.1.0.1},
                blades: [{slot: 1, name: b1, address: 10.0.0.9}]}]}]",
            "give each blade its own `manager`",
        ),
    ] {
        refused_yet_served(&site(top, "", ""), cause);
    }
    for (yaml, cause) in [
        (
            "images: {i: {release: any, imported: true, packages: less}}",
            "with `imported: true`",
        ),
        (
            "credentials: {c: {user: u, password: {env: P}, privacy: aes}}",
            "without `snmp: v3`",
        ),
    ] {
        refused_yet_served(yaml, cause);
    }
    refused(
        "repos: {r: {type: rpm, from: host}}",
        "4: `from` has no effect with `type: rpm`",
    );
}

#[test]
fn a_network_has_a_route_only_for_those_that_boot_from_it() {
    let with = |network: &str, keys: &str, others: &str| {
        let header = HEADER.replace(
            "}}\n",
            &format!("}}, out: {{subnet: 192.0.2.0/24, {network}}}}}\n"),
        );
        header + &site("", keys, others)
    };
    let (gateway, port) = ("gateway: 192.0.2.1", "interfaces: {eno2: 192.0.2.9}");
    let cause = "has no effect on a network that no node boots from";
    refused_yet_served(&with(gateway, port, ""), cause);
    assert!(findings(&with(gateway, "", ""))[0].contains(cause));
    refused_yet_served(&with("head: 192.0.2.2, search: a.test", port, ""), cause);
    let bmc = "manager: {type: ipmi, address: 192.0.2.9, credentials: c}";
    assert_eq!(findings(&with(gateway, bmc, "")), [""; 0]);
    assert_eq!(findings(&with("mtu: 9000", port, "")), [""; 0]);
    let headless = with("", "", "").replace("10.0.0.11", "192.0.2.11");
    refused_yet_served(&headless, "has no `head`");
}

#[test]
fn a_shared_key_is_refused_only_if_no_node_uses_it_and_null_mends_that() {
    let profile = "profiles: {p: {system: s, disk: {size: 1TB}, pre: 'true'}}";
    let diskless = "profile: p, boot: memory";
    assert_eq!(errors(&site(profile, diskless, "")).len(), 2);
    for yaml in [
        site(profile, diskless, "profile: p"),
        site(profile, diskless, "profile: p, pre+: 'false'"),
        site(profile, &format!("{diskless}, disk: null, pre: null"), ""),
    ] {
        assert_eq!(findings(&yaml), [""; 0], "{yaml}");
    }
    let layout = "profiles: {p: {system: s, partitions: [{mount: /, size: rest}]}}";
    let yaml = site(layout, diskless, "profile: p");
    assert_eq!(errors(&yaml), [""; 0]);
    assert!(findings(&yaml)[0].contains("set it to `null`"));
}

#[test]
fn a_key_that_waits_for_a_switch_is_named_in_a_warning() {
    for (top, others, cause) in [
        (
            "",
            "role: unmanaged, timezone: UTC",
            "`timezone` has no effect on a node with `role: unmanaged`",
        ),
        (
            "",
            "boot: external, post: 'true'",
            "on a node with `boot: external`",
        ),
        ("", "packages: less", "on a node without a `system`"),
        (
            "racks: [{rack: 7, cpus: 2}]",
            "",
            "in a rack that has no node",
        ),
        ("", "absent: true", "on an empty slot, such as n2"),
        ("", "system: s, gpus: 2", "not declared to a batch system"),
        (
            "",
            "system: s, directory: true",
            "without `ldap` or `users`",
        ),
        (
            "batch: {type: torque, queues: {q: }}",
            "",
            "without `manage: all`",
        ),
        (
            "services: {http: false}",
            "",
            "n1 cannot boot from the network",
        ),
    ] {
        let yaml = site(top, "", others);
        let found = findings(&yaml);
        assert!(
            found.len() == 1 && found[0].contains(cause),
            "{cause}: {found:#?}"
        );
        assert_eq!(errors(&yaml), [""; 0]);
    }
}

#[test]
fn what_an_admin_means_passes_without_a_word() {
    let installed = "system: s, packages: less, timezone: UTC";
    for yaml in [
        site("overrides: {n2: {role: retired}}", "", installed),
        site("overrides: {n2: {absent: true}}", "", installed),
        site("overrides: {n2: {boot: external}}", "", installed),
        site("racks: [{rack: 1-9, cpus: 2}]", "rack: 7", ""),
        site("", "", "role: storage, timezone: UTC"),
        site(
            "services: {dns: false}",
            "files: {/etc/resolv.conf: nameserver 10.0.0.53}",
            "",
        ),
        site("", "kernel_args: [quiet,splash, 'a=1,2',b, c=1, d]", ""),
        site(
            "",
            "interfaces: {bond0: {ports: [ibm0, eno2]}, ibm0: {type: ethernet}}",
            "",
        ),
    ] {
        assert_eq!(findings(&yaml), [""; 0], "{yaml}");
    }
}

#[test]
fn a_folder_is_not_a_file_nor_a_file_a_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("file"), "").unwrap();
    let folder = folder.path().display();
    for keys in [
        format!("files: {{/etc/key: {{secret: {{file: {folder}}}}}}}"),
        format!("admin_keys: {folder}"),
    ] {
        refused_yet_served(&site("", &keys, ""), "is a folder, and a file is needed");
    }
    refused_yet_served(
        &format!("files: {folder}/file"),
        "is a file, and a folder is needed",
    );
}

#[test]
fn several_values_where_one_is_wanted_get_that_keys_advice() {
    for (keys, advice) in [
        (
            "cpus: {type: epyc, count: 4}",
            "this is a mapping; write a whole number from 1 to 65535",
        ),
        (
            "boot: [disk]",
            "this is a list; write `disk` or `memory` or `external`",
        ),
        (
            "system: [a, b]",
            "this is a list; write one name from `systems`",
        ),
        (
            "memory: [1GiB, 2GiB]",
            "this is a list; write a size in its place",
        ),
        (
            "features: {a: b}",
            "write [a, b], or start each item below it with `- `",
        ),
        (
            "checks: {tmp: [ -d /tmp ]}",
            "write a shell command; if this is it, put quotes around it",
        ),
    ] {
        let errors = errors(&format!("profiles: {{p: {{{keys}}}}}"));
        assert!(
            errors.len() == 1 && errors[0].ends_with(advice),
            "{errors:#?}"
        );
    }
}
