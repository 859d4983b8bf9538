//! One mistake is one error, with its lines and a fix.

use super::*;

#[test]
fn all_mistakes_come_in_one_run_and_read_like_a_compilers() {
    let yaml = "\
profiles:
  compute: {memory: 4G}
nodes:
  n1: {adress: 10.0.0.2, profile: compote}
  n2: {address: 10.0.0.3, mac: 02:00:00:0A:00:01}
  n3: {address: 10.0.0.4, mac: 02-00-00-0a-00-01}";
    let expected = "\
error: this value of `memory` is not a size
 --> /inventory/cluster.yaml:5:21
  |
5 |   compute: {memory: 4G}
  |                     ^^
  |
  = help: write a number and a unit: MiB, GiB or TiB (powers of 1024), or MB, GB or TB (powers of 1000)

error: a node has no key `adress`
 --> /inventory/cluster.yaml:7:8
  |
7 |   n1: {adress: 10.0.0.2, profile: compote}
  |        ^^^^^^
  |
  = help: did you mean `address`?

error: there is no `compote` in `profiles`
 --> /inventory/cluster.yaml:7:35
  |
7 |   n1: {adress: 10.0.0.2, profile: compote}
  |                                   ^^^^^^^
  |
  = help: did you mean `compute`?

error: node n2 and node n3 have the same MAC, 02:00:00:0a:00:01
 --> /inventory/cluster.yaml:9:32
  |
9 |   n3: {address: 10.0.0.4, mac: 02-00-00-0a-00-01}
  |                                ^^^^^^^^^^^^^^^^^
  |
 ::: /inventory/cluster.yaml:8:32
  |
8 |   n2: {address: 10.0.0.3, mac: 02:00:00:0A:00:01}
  |                                ----------------- the other place
  |
  = help: change one of them

";
    assert_eq!(compiled(yaml).diagnostics.render(false), expected);
}

#[test]
fn whatever_is_used_twice_names_both_places() {
    let blades = |one: &str, other: &str| {
        format!(
            "racks:\n- rack: 1\n  chassis:\n  - {{chassis: 1, name: c1, blades: [{{slot: 1, name: a, address: 10.0.0.2, {one}}}]}}\n  - {other}"
        )
    };
    let second = |blade: &str| format!("{{chassis: 2, name: c2, blades: [{{slot: 1, {blade}}}]}}");
    for (one, other, error) in [
        (
            "mac: '02:00:00:0A:00:01'",
            "name: b, address: 10.0.0.3, mac: 02-00-00-0a-00-01",
            "node a and node b have the same MAC",
        ),
        (
            "",
            "name: b, address: 10.0.0.2",
            "node a and node b have the same address",
        ),
        (
            "",
            "name: A, address: 10.0.0.3",
            "the name `a` is used twice",
        ),
        (
            "aliases: b",
            "name: b, address: 10.0.0.3",
            "the name `b` is used twice",
        ),
        (
            "",
            "name: c1, address: 10.0.0.3",
            "the name `c1` is used twice",
        ),
        (
            "manager: {type: ipmi, address: 10.0.0.3}",
            "name: b, address: 10.0.0.3",
            "the manager of node a and node b have the same address",
        ),
        (
            "",
            "name: b, address: 10.0.0.3, manager: {type: ipmi, address: 10.0.0.2}",
            "node a and the manager of node b have",
        ),
        (
            "manager: {type: ipmi, address: 10.1.0.2}",
            "name: a-bmc, address: 10.0.0.3",
            "the name `a-bmc` is used twice",
        ),
    ] {
        let errors = errors(&blades(one, &second(other)));
        let (lines, message) = errors[0].split_once(": ").unwrap();
        assert!(
            errors.len() == 1 && message.starts_with(error),
            "{errors:#?}"
        );
        assert!(["8 and 7", "7 and 8"].contains(&lines), "{errors:#?}");
    }
    refused(
        &blades("", "{chassis: 1, name: c2}"),
        "8 and 7: chassis 1 of rack 1 is declared twice",
    );
    let slots = "{chassis: 2, name: c2, blades: [{slot: 1-2, name: 'x{slot}', absent: true},\n      {slot: 2, name: y, absent: true}]}";
    refused(
        &blades("", slots),
        "9 and 8: slot 2 of c2 is declared twice",
    );
}

#[test]
fn repeated_and_misspelt_keys_are_refused() {
    refused(
        "nodes:\n  n01: {address: 10.0.0.2}\n  n01: {address: 10.0.0.3}",
        "6 and 5: the key `n01` appears twice",
    );
    refused(
        "nodes:\n  n01: {address: 10.0.0.2, proflie: a}",
        "5: a node has no key `proflie`; did you mean `profile`?",
    );
    refused(
        "Profiles: {a: }\nnodes: {n1: {address: 10.0.0.2, profile: a}}",
        "4: an inventory has no key `Profiles`; did you mean `profiles`?",
    );
}

#[test]
fn an_address_must_be_a_free_host_on_a_network() {
    for (address, error) in [
        (
            "10.255.0.120",
            "5 and 3: node n1 has the address 10.255.0.120, inside the pool of `mgmt`",
        ),
        (
            "10.0.0.1",
            "5 and 3: the head and node n1 have the same address",
        ),
        (
            "10.255.255.255",
            "5 and 3: node n1 has 10.255.255.255, the broadcast address",
        ),
        (
            "10.0.0.0",
            "5 and 3: node n1 has 10.0.0.0, the network address",
        ),
        (
            "192.0.2.7",
            "5: node n1 has the address 192.0.2.7, which is in none of the networks",
        ),
        (
            "10.0.0.010",
            "5: node n1 gets `10.0.0.010`, which is not an IPv4 address",
        ),
        ("null", "5: node n1 has no `address`"),
    ] {
        refused(&format!("nodes:\n  n1: {{address: {address}}}"), error);
    }
}

#[test]
fn networks_must_be_sound() {
    let with = |networks: &str| {
        format!(
            "version: 1\ncluster: {{name: a, domain: a.test}}\nnetworks:\n  a: {{subnet: 10.0.0.0/24, head: 10.0.0.1, gateway: 10.0.0.9}}\n  {networks}"
        )
    };
    for (network, error) in [
        (
            "subnet: 10.0.0.0/8",
            "5 and 4: the networks `a` and `b` overlap",
        ),
        (
            "subnet: 10.0.0.128/25",
            "5 and 4: the networks `a` and `b` overlap",
        ),
        (
            "subnet: 10.1.0.1/24",
            "5: 10.1.0.1/24 is an address inside a subnet, not the subnet; write 10.1.0.0/24",
        ),
        (
            "subnet: 10.1.0.0/24, head: 10.2.0.1",
            "5: the head 10.2.0.1 is outside",
        ),
        (
            "subnet: 10.1.0.0/24, head: 10.0.0.1",
            "5: machines on `b` have no route",
        ),
        (
            "subnet: 10.1.0.0/24, gateway: 10.0.0.1",
            "5: the gateway 10.0.0.1 is not a host",
        ),
        (
            "subnet: 10.1.0.0/24, head: 10.1.0.1, pool: 10.1.0.1-10.1.0.9",
            "5 and 5: 10.1.0.1 is inside the pool",
        ),
        (
            "subnet: 10.1.0.0/24, head: 10.1.0.1, pool: 10.1.0.9-10.1.0.255",
            "5: the pool reaches outside",
        ),
        (
            "subnet: 10.1.0.0/24, pool: 10.1.0.9-10.1.0.10",
            "5: a network without `head`",
        ),
    ] {
        refused(&with(&format!("b: {{{network}}}")), error);
    }
    refused(
        &with("b: {subnet: 10.1.0.0}\nnodes: {n1: {address: 10.1.0.2}}"),
        "5: this value of `subnet`",
    );
    refused(
        &with("\nnodes: {n1: {address: 10.0.0.9}}"),
        "6 and 4: the gateway and node n1",
    );
    assert_eq!(
        cluster(&with("\nnodes: {n1: {address: 10.0.0.9, role: login}}"))
            .nodes()
            .len(),
        1
    );
}

#[test]
fn a_mistake_shared_by_5000_nodes_is_one_error() {
    let with = |profile: &str, node: &str| {
        format!("profiles: {{p: {{{profile}}}}}\nnodes:\n  n[1-5000]: {{profile: p, {node}}}")
    };
    let fine = "address: '10.1.0.0+{n}'";
    refused(&with("cpus: many", fine), "4: this value of `cpus`");
    refused(
        &with("partitions: [{mount: /a, size: rest}]", fine),
        "4: these partitions have no root;",
    );
    refused(
        &with("", "address: '10.1.0.{n}'"),
        "6: node n256 gets `10.1.0.256`, which is not an IPv4 address (and 4744 more like it)",
    );
    refused(
        &with("", "address: '10.1.0.0+{slot}'"),
        "6: this formula fails for node n1: `slot` has no value there (and 4999 more",
    );
    refused(
        &with("", "address: 10.1.0.1"),
        "6: node n1 and node n2 have the same address, 10.1.0.1 (and 4998 more like it); this line sets both",
    );
}

#[test]
fn rules_between_keys() {
    for (yaml, error) in [
        (
            "profiles: {a: {extends: b}, b: {extends: [c, a]}, c: }",
            "4: profiles extend each other in a cycle: a -> b -> a",
        ),
        (
            "nodes: {n01: {address: 10.0.0.2}}\noverrides: {n0l: {cpus: 1}}",
            "5: there is no node `n0l` to override; did you mean `n01`?",
        ),
        (
            "nodes: {head: {address: 10.0.0.2}}",
            "4 and 2: the name `head` is used twice",
        ),
        (
            "nodes: {n1.lab.test: {address: 10.0.0.2}}",
            "4: `n1.lab.test` ends in the cluster's domain",
        ),
        (
            "nodes: {n1: {address: 10.0.0.2, mac: '01:00:5e:00:00:01'}}",
            "4: node n1 gets `01:00:5e:00:00:01`, which is not",
        ),
        (
            "nodes: {n1: {address: 10.0.0.2, manager: {type: ipmi}}}",
            "4: `manager` needs `type` and `address`",
        ),
        (
            "nodes: {n1: {address: 10.0.0.2, manager: {type: redfish, address: 10.0.0.3, ca: a, verify: false}}}",
            "4: `fingerprint`, `ca` and `verify: false` exclude each other",
        ),
        (
            "credentials: {c: {snmp: v1, community: {env: C}}}
nodes: {n1: {address: 10.0.0.2, manager: {type: ipmi, address: 10.0.0.3, credentials: c}}}",
            "5: the credentials `c` are for another `type` of manager",
        ),
        (
            "nodes: {n1: {address: 10.0.0.2, disk: {}}}",
            "4: this `disk` would match any disk",
        ),
        (
            "profiles: {a: {vars: {list: a,b}}}",
            "4: this is neither a key",
        ),
        (
            "profiles: {a: {cpus+: 1}}",
            "4: there is nothing that `cpus+` could append",
        ),
        (
            "profiles: {a: {post: !include x}}",
            "4: an inventory has no YAML tags",
        ),
        ("nodes:\n\tn1: {}", "5: this is not valid YAML"),
        ("nodes:\n- n1", "4: expected a mapping for `nodes`"),
        (
            "systems: {s: {installer: image, arch: x86_64}}",
            "4: a system with `installer: image` needs `image`",
        ),
        (
            "systems: {s: {installer: image, image: base, arch: x86_64}}",
            "4: there is no `base` in `images`",
        ),
        (
            "systems: {s: {installer: preseed, release: bookworm, arch: x86_64}}\nnodes: {n1: {address: 10.0.0.2, system: s, boot: memory}}",
            "5 and 5: only an image can run from memory",
        ),
        (
            "repos: {r: {type: deb}}",
            "4: the repo `r` needs exactly one source",
        ),
        (
            "credentials: {c: {snmp: v1, user: a}}",
            "4: the keys of the credentials `c` do not go together",
        ),
        (
            "ldap: {upstream: 'ldap://a.test', base: 'dc=x'}",
            "4: this LDAP server would be asked without TLS",
        ),
        (
            "services: {tftp: {port: 53}}",
            "4 and 4: `tftp` and `dns` both use port 53",
        ),
        (
            "batch: {type: slurm, queues: {a: {default: true}, b: {default: true}}}",
            "4 and 4: two queues are the default",
        ),
        (
            "batch: {type: slurm, queues: {DEFAULT: }}",
            "4: Slurm reserves the name",
        ),
    ] {
        refused(yaml, error);
    }
    assert_eq!(
        errors("ldap: {upstream: 'ldap://a.test', base: 'dc=x', tls: none}"),
        [""; 0]
    );
}

#[test]
fn text_pasted_from_elsewhere_is_refused_with_its_cause() {
    for (yaml, cause) in [
        ("files:\u{a0}pub\nnodes: {}", "no-break space"),
        ("```yaml\nnodes: {}", "Markdown fence"),
        ("nodes:\n\tn1: {}", "not tabs"),
        ("nodes: {n1: {address: {n}}}", "starts with `{`"),
    ] {
        let errors = errors(yaml);
        assert!(
            errors.len() == 1 && errors[0].contains(cause),
            "{errors:#?}"
        );
    }
}

#[test]
fn partitions_must_make_a_system() {
    for (second, error) in [
        (
            "{mount: /, size: 1GiB}",
            "4 and 4: two partitions are mounted at /",
        ),
        (
            "{mount: /a, size: rest}, {mount: /b, size: 1GiB}",
            "4 and 4: only the last partition",
        ),
        (
            "{mount: swap, size: 1GiB, keep: true}",
            "4: an install replaces swap",
        ),
        (
            "{mount: /boot/efi, size: 1GiB}",
            "4: the EFI system partition is added",
        ),
        ("{mount: /a}", "4: a partition needs `size`"),
    ] {
        refused(
            &format!(
                "nodes: {{n1: {{address: 10.0.0.2, partitions: [{{mount: /, size: 4GiB}}, {second}]}}}}"
            ),
            error,
        );
    }
}

#[test]
fn names_that_reach_scripts_and_configs_hold_nothing_special() {
    for bad in [
        "a b", "a;b", "$(a)", "a\\nb", "a'b", "-a", "a#b", "é", "a\\e[2J", "a/../b c",
    ] {
        for place in [
            "nodes: {X: {address: 10.0.0.2}}",
            "profiles: {X: }",
            "profiles: {p: {features: [X]}}",
            "profiles: {p: {packages: [X]}}",
            "profiles: {p: {checks: {X: 'true'}}}",
            "images: {i: {release: X}}",
            "batch: {type: slurm, queues: {X: }}",
        ] {
            let yaml = place.replace('X', &format!("\"{bad}\""));
            let diagnostics = compiled(&yaml).diagnostics;
            assert_eq!(diagnostics.errors(), 1, "{yaml}");
            assert!(!diagnostics.render(false).contains('\x1b'));
        }
    }
    for setting in [
        "partitions: [{mount: /a/../b, size: rest}]",
        "partitions: [{mount: /a b, size: rest}]",
        "disk: /dev/../etc",
        "kernel_args: a b",
    ] {
        refused(
            &format!("profiles: {{p: {{{setting}}}}}"),
            "4: this value of",
        );
    }
}
