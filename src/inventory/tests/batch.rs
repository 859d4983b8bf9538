//! Hardware, controllers and the nodes of queues.

use std::fmt::Write;

use super::*;
use crate::nodeset::fold;

const SYSTEMS: &str = "images: {base: {release: bookworm}}
systems: {s: {installer: image, image: base, arch: x86_64}}
";

/// n1 to n4 run jobs, with the profile `p`, which extends `base`. `ctl2` does not.
fn site(base: &str, profile: &str, batch: &str) -> String {
    let kind = match batch.contains("type: ") {
        true => "",
        false => "type: slurm, manage: all,",
    };
    format!(
        "{SYSTEMS}profiles: {{base: {{system: s, {base}}}, p: {{extends: base, {profile}}}}}
nodes:
  'n[1-4]': {{address: '10.0.0.10+{{n}}', mac: '02:00:00:00:00:{{n:02x}}', profile: p}}
  ctl2: {{address: 10.0.0.3, role: service}}
batch: {{{kind} {batch}}}
"
    )
}

fn with_batch(keys: &str) -> String {
    site("", "", keys)
}

fn with_setting(keys: &str, lines: &[&str]) -> String {
    with_batch(&format!("settings: {lines:?}, {keys}"))
}

fn settings(base: &str, profile: &str) -> Settings {
    let cluster = cluster(&site(base, profile, ""));
    (*cluster.node("n1").unwrap().settings).clone()
}

fn batch(yaml: &str) -> Batch {
    cluster(yaml).site.batch.unwrap()
}

/// All findings but the one about this machine's munge key.
fn said(yaml: &str) -> Vec<String> {
    let mut found = findings(yaml);
    found.retain(|it| !it.contains("munge"));
    found
}

#[track_caller]
fn fails(yaml: &str, cause: &str) {
    let errors = errors(yaml);
    let is_it = errors.len() == 1 && errors[0].contains(cause);
    assert!(is_it, "wanted {cause}\nfor {yaml}\ngot {errors:#?}");
}

#[track_caller]
fn warns(yaml: &str, cause: &str) {
    let found = said(yaml);
    assert_eq!(errors(yaml), [""; 0]);
    assert!(found.iter().any(|it| it.contains(cause)), "{found:#?}");
}

#[track_caller]
fn passes(yaml: &str) {
    assert_eq!(said(yaml), [""; 0], "{yaml}");
}

fn nodes_of(queue: &Queue) -> Option<String> {
    Some(fold(queue.nodes.as_ref()?.iter().map(String::as_str)))
}

#[test]
fn a_site_with_three_kinds_of_server_loads_without_a_word() {
    let yaml = format!(
        "{SYSTEMS}profiles:
  plain: {{system: s, cpus: 128, sockets: 2, threads: 1, batch_attributes: {{Weight: 1}}}}
  accelerated: {{extends: [plain], cpus: 64, gpus: {{type: h100, count: 4}}}}
  arm: {{extends: [plain], cpus: 72, sockets: 1, batch_attributes: null}}
nodes:
  'a[01-72]': {{rack: '{{(n-1)/36+1}}', address: '10.1.0.{{n}}', mac: '02:00:00:00:01:{{n:02x}}', profile: plain}}
  'b[1-8]': {{rack: 20, address: '10.2.0.{{n}}', mac: '02:00:00:00:02:{{n:02x}}', profile: accelerated}}
  'c[1-2]': {{rack: 30, address: '10.3.0.{{n}}', mac: '02:00:00:00:03:{{n:02x}}', profile: arm}}
batch:
  type: slurm
  manage: all
  confine: true
  topology: true
  packages: {{compute: [ohpc-slurm-client], login: [slurm-ohpc]}}
  queues:
    plain: {{default: true, nodes: '@profile:plain', max_walltime: 7d}}
    gpu: {{nodes: 'b[1-8]'}}
    arm: {{nodes: '@rack:30'}}
    all:
"
    );
    passes(&yaml);
    let cluster = cluster(&yaml);
    let shape = |name| {
        let it = &cluster.node(name).unwrap().settings;
        (it.cpus, it.sockets, it.threads, it.batch_attributes.len())
    };
    assert_eq!(shape("b1"), (Some(64), Some(2), Some(1), 1));
    assert_eq!(shape("c1"), (Some(72), Some(1), Some(1), 0));
    let batch = cluster.site.batch.unwrap();
    assert_eq!(batch.packages.login.unwrap(), ["slurm-ohpc"]);
    let nodes = Vec::from_iter(batch.queues.iter().map(nodes_of));
    let named = ["a[01-72]", "b[1-8]", "c[1-2]"].map(|it| Some(it.to_owned()));
    assert_eq!(nodes, [&named[..], &[None]].concat());
}

#[test]
fn a_number_of_gpus_is_their_count_and_merges_with_their_type() {
    for (base, profile, kind, count) in [
        ("", "4", None, 4),
        ("gpus: {type: h100}", "{count: 4}", Some("h100"), 4),
        ("gpus: {type: h100, count: 4}", "3", Some("h100"), 3),
        ("gpus: 4", "{type: mi300x}", Some("mi300x"), 4),
        ("gpus: {type: h100, count: 4}", "{type: null}", None, 4),
        ("", "{type: 1g.5gb, count: 7}", Some("1g.5gb"), 7),
        ("", "{type: k80, count: 1}", Some("k80"), 1),
    ] {
        let gpus = settings(base, &format!("gpus: {profile}")).gpus.unwrap();
        assert_eq!((gpus.kind.as_deref(), gpus.count), (kind, count));
    }
    assert_eq!(settings("gpus: {type: h100}", "gpus: null").gpus, None);
}

#[test]
fn gpus_bring_a_check_where_slurm_is_told_of_them() {
    let check = |yaml: String| {
        let cluster = cluster(&yaml);
        let checks = &cluster.node("n1").unwrap().settings.checks;
        checks.get(Gpus::CHECK).cloned()
    };
    let built_in = check(site("gpus: 4", "checks: {gpus: 'true'}", ""));
    assert_eq!(built_in.unwrap(), "has_gpu_devices 4");
    let replaced = check(site("gpus: 4", "checks: {gpu-devices: own}", ""));
    assert_eq!(replaced.unwrap(), "own");
    assert_eq!(check(site("gpus: 4", "gpus: null", "")), None);
    assert_eq!(check(site("gpus: 4", "role: login", "")), None);
    let observed = site("gpus: 4", "", "type: slurm, manage: observe");
    assert_eq!(check(observed), None);
    assert_eq!(check(site("gpus: 28", "", "type: slurm")), None);
    assert!(check(site("gpus: {type: h100, count: 4}", "", "type: slurm")).is_some());
}

#[test]
fn hardware_that_slurm_would_misread_is_refused() {
    for (keys, cause) in [
        ("gpus: {type: h100}", "have no `count`"),
        ("gpus: {}", "have no `count`"),
        (
            "memory: 16GiB, batch_attributes: {MemSpecLimit: 2097152}",
            "leave jobs none",
        ),
        ("batch_attributes: {Weight: 99999999999}", "below 2^32"),
        ("gpus: {type: h100, cuont: 4}", "did you mean `count`?"),
        ("gpus: 0", "`gpus` is not a number in range"),
        ("gpus: [4]", "from 1 to 256"),
        ("gpus: {type: 4090, count: 1}", "tell from a count"),
        ("gpus: {type: 4k, count: 1}", "tell from a count"),
        ("gpus: {type: 80GB, count: 1}", "tell from a count"),
        ("gpus: {type: no_consume, count: 1}", "or a flag"),
        ("gpus: {type: 'a:b', count: 1}", "such as h100"),
        ("cpus: 7, sockets: 2", "7 CPUs do not divide evenly"),
        ("cpus: 2, sockets: 4, threads: 2", "among 4 sockets"),
    ] {
        fails(&site("", keys, ""), cause);
    }
    passes(&site("cpus: 6", "sockets: 2, threads: 2", ""));
}

#[test]
fn attributes_are_slurms_own_and_not_ours() {
    let with = |attributes: &str| {
        let base = "batch_attributes: {Weight: 10}";
        site(base, &format!("batch_attributes: {{{attributes}}}"), "")
    };
    for (attributes, cause) in [
        ("cpus: 4", "sets `cpus` itself; use `cpus`"),
        ("REALMEMORY: 4", "use `memory`"),
        ("Feature: a", "use `features`"),
        ("State: DRAIN", "use `provision drain`"),
        ("Gres: 'nvme:1,GPU:2'", "use `gpus`"),
        ("weight: 5", "`weight` and `Weight` are one attribute"),
        ("weight: null", "are one attribute"),
        ("MemSpecLimit: 4GiB", "sizes are in MiB"),
        ("CpuBind: 'core#x'", "one plain word"),
        ("CpuBind: 'core State=DOWN'", "leave out spaces"),
        ("CpuBind: 'core\\'", "one plain word"),
        ("CpuBind: '\"core'", "one plain word"),
        ("mem-limit: 1", "not the name of an attribute"),
    ] {
        fails(&with(attributes), cause);
    }
    warns(&with("Wieght: 1"), "did you mean `Weight`?");
    passes(&with("Gres: 'gpudirect:1,shard:8', CpuSpecList: '0,1'"));
    passes(&with("Weight: null, memspeclimit: 4096"));
}

#[test]
fn slurms_keys_are_named_where_they_have_no_effect() {
    let torque = "type: torque, manage: all";
    for keys in ["confine: false", "topology: true", "packages: {login: a}"] {
        let yaml = with_batch(&format!("{torque}, {keys}"));
        refused_yet_served(&yaml, "has no effect with `type: torque`");
    }
    let attributes = "batch_attributes: {Weight: 1}";
    refused_yet_served(&site(attributes, "", torque), "with `type: torque`");
    passes(&site("cpus: 4, sockets: 2", "threads: 1", torque));
    for keys in ["confine: true", "topology: true"] {
        let yaml = with_batch(&format!("type: slurm, {keys}"));
        warns(&yaml, "has no effect without `manage: all`");
    }
    warns(
        &site("role: login", attributes, ""),
        "not declared to a batch",
    );
    refused_yet_served(&with_batch("topology: true"), "has a rack or a chassis");
    passes(&with_batch(
        "topology: false, confine: false, login: own-job",
    ));
}

#[test]
fn backup_controllers_have_their_own_or_their_nodes_address() {
    let controllers = |keys: &str| {
        let yaml = with_setting(keys, &["StateSaveLocation = /shared"]);
        passes(&yaml);
        let batch = batch(&yaml);
        let backups = (batch.backups.iter()).map(|it| format!(" {}={}", it.name, it.address));
        let backups = String::from_iter(backups);
        format!("{} {:?}{backups}", batch.server.unwrap(), batch.address)
    };
    for (keys, wanted) in [
        ("server: [ctl2]", "ctl2 Some(10.0.0.3)"),
        ("server: [head, Ctl2]", "head None Ctl2=10.0.0.3"),
        (
            "server: [a, ctl2], address: 10.0.0.2",
            "a Some(10.0.0.2) ctl2=10.0.0.3",
        ),
        (
            "server: [a, ctl2, c], address: [10.0.0.2, 10.0.0.4, 10.0.0.5]",
            "a Some(10.0.0.2) ctl2=10.0.0.4 c=10.0.0.5",
        ),
    ] {
        assert_eq!(controllers(keys), wanted);
    }
    warns(&with_batch("server: [a, ctl2]"), "add `StateSaveLocation=");
    passes(&with_batch("type: slurm, server: [a, ctl2]"));
    for (keys, cause) in [
        ("server: [a, b]", "`b` has no address; declare a node"),
        ("server: [ctl2, CTL2]", "named twice"),
        ("server: []", "empty list"),
        (
            "server: a, address: [10.0.0.2, 10.0.0.3]",
            "different lengths",
        ),
        (
            "server: [a, ctl2], address: 10.0.0.3",
            "as another controller is",
        ),
        ("type: torque, server: [a, ctl2]", "Torque has no backup"),
    ] {
        fails(&with_batch(keys), cause);
    }
}

#[test]
fn a_setting_that_moves_the_controller_is_refused_in_every_spelling() {
    let (port, host) = ("add `port: 7000`", "in `server` and `address`");
    for (lines, cause) in [
        (&["slurmctldport = 7000"][..], port),
        (&["SlurmctldPort=\"7000-7003\""], port),
        (&["SlurmctldPort=7000# ours"], port),
        (&["SlurmctldPort+=7000"], port),
        (
            &["MailProg=\"/a b\" MaxJobCount =9 SlurmctldPort= 7000"],
            port,
        ),
        (&["SlurmctldPort=\\", "7000"], port),
        (&["SlurmctldPort=6817 SlurmctldPort=7000"], port),
        (&["SlurmctldPort=7000-7003x"], "give `batch` a `port`"),
        (&["SlurmctldHost=b(10.0.0.3)"], host),
        (&["  CONTROLMACHINE = b"], host),
        (&["MailDomain=a\\#b ControlAddr=10.0.0.3"], host),
        (&["BackupController=b"], host),
        (&["BackupAddr=10.0.0.3"], host),
    ] {
        refused_yet_served(&with_setting("", lines), cause);
    }
    for line in [
        "SlurmctldAddr=10.0.0.9",
        "SlurmctldPort=6815-6818",
        "# SlurmctldHost=b",
        "MaxJobCount=9 # SlurmctldPort=7000",
        "MailProg=\"/a SlurmctldHost=b\"",
    ] {
        passes(&with_setting("", &[line]));
    }
    passes(&with_setting("port: 7000", &["SlurmctldPort=7000-7003"]));
}

#[test]
fn a_setting_may_not_undo_confine_or_topology() {
    for line in [
        "TaskPlugin=task/affinity",
        "proctracktype = proctrack/linuxproc",
        "SelectTypeParameters=CR_Core",
        "JobAcctGatherParams=UsePss,OverMemoryKill",
    ] {
        let yaml = with_setting("confine: true", &[line]);
        fails(&yaml, "or write `confine: false`");
        passes(&with_setting("confine: false", &[line]));
        let undeclared = with_setting("", &[line]);
        warns(&undeclared, "jobs are not confined");
        assert_eq!(
            cluster(&undeclared).site.batch.unwrap().confine,
            Some(false)
        );
    }
    let kept = [
        "TaskPlugin=affinity,cgroup",
        "SelectTypeParameters=CR_CPU_Memory,CR_LLN",
    ];
    passes(&with_setting("confine: true", &kept));
    let racked = |line| with_setting("topology: true", &[line]) + "overrides: {n1: {rack: 1}}";
    fails(&racked("TopologyPlugin=topology/block"), "another plugin");
    passes(&racked("TopologyPlugin=topology/tree"));
}

#[test]
fn a_queue_has_those_of_its_nodes_that_run_jobs() {
    let queue = |keys: &str| with_batch(&format!("queues: {{q: {{{keys}}}, r: }}"));
    let nodes = nodes_of(&batch(&queue("nodes: '@p!n2,ctl2'")).queues[0]);
    assert_eq!(nodes.unwrap(), "n[1,3-4]");
    for (keys, cause) in [
        ("nodes: n5", "there is no node `n5`"),
        ("nodes: ctl2", "none of these nodes runs jobs"),
        ("nodes: '@State:ready'", "cannot select by `@state:`"),
        ("nodes: 'n*!@state:failed'", "cannot select by `@state:`"),
        ("nodes: n1, routes: [r]", "cannot have `nodes`"),
        ("nodes: n1, settings: [nodes = n2]", "would replace"),
    ] {
        fails(&queue(keys), cause);
    }
    let reserved = "queues: {q: }, reservations: {r: {nodes: 'n1!@state:failed', queues: q}}";
    refused_yet_served(&with_batch(reserved), "cannot select by `@state:`");
}

#[test]
fn a_queue_that_its_nodes_leave_with_too_few_is_named() {
    let with = |keys: &str| with_batch(keys) + "overrides: {n4: {features: [big]}}";
    let owned = "reservations: {mine: {nodes: 'n[1-2]', queues: [r]}}";
    for (keys, cause) in [
        (
            "queues: {q: {nodes: n1, needs: big}}",
            "none of its `nodes`",
        ),
        (
            "queues: {q: {nodes: 'n[1-2]', min_nodes: 3}}",
            "only 2 nodes",
        ),
        (
            "queues: {q: {nodes: 'n[3-4]', needs: big, min_nodes: 2}}",
            "only 1 node",
        ),
        (
            &format!("queues: {{q: {{nodes: n1}}, r: }}, {owned}"),
            "reserved for others",
        ),
        (
            &format!("queues: {{r: {{nodes: 'n[2-3]'}}}}, {owned}"),
            "leave n1 out",
        ),
    ] {
        warns(&with(keys), cause);
    }
    let shared = "queues: {q: {nodes: 'n[2-3]'}, r: {nodes: 'n[1-2]'}}";
    passes(&with(&format!("{shared}, {owned}")));
}

#[test]
fn what_torque_cannot_do_with_a_queues_nodes_is_refused() {
    let first = String::from_iter((1..=13).map(|n| format!("q{n}: {{}}, ")));
    let many = format!("queues: {{{first} q: {{nodes: n1}}}}");
    for (keys, cause) in [
        (
            "scheduler: pbs_sched, queues: {q: {nodes: n1}}",
            "pbs_sched ignores `nodes`",
        ),
        (&many, "would ignore the `nodes` of `q`"),
        (
            "maui_limits: {features: 1}, queues: {q: {nodes: n1}}",
            "room for 1 features, and there are 2",
        ),
        ("queues: {a: {nodes: n1}}", "`q_a`, which is a feature too"),
        (
            "queues: {q: {nodes: n1, settings: [resources_default.neednodes = x]}}",
            "use `needs`",
        ),
    ] {
        let keys = format!("type: torque, manage: all, {keys}");
        fails(&site("features: q_a", "", &keys), cause);
    }
}

/// Trying each queue's selection on each node would be ten million steps.
#[test]
fn a_thousand_queues_each_name_a_rack_of_ten_thousand_nodes() {
    let mut queues = String::new();
    for rack in 0..1000 {
        write!(
            queues,
            "q{rack}: {{nodes: '@rack:{rack}', min_nodes: 10}}, "
        )
        .unwrap();
    }
    let yaml = format!(
        "{SYSTEMS}nodes: {{'n[0-9999]': {{system: s, rack: '{{n/10}}', address: '10.1.0.0+{{n}}',
  mac: '02:00:00:00:00:01+{{n}}'}}}}
batch: {{type: slurm, manage: all, queues: {{{queues}}}}}"
    );
    let last = batch(&yaml).queues.pop().unwrap();
    assert_eq!(nodes_of(&last).unwrap(), "n[9990-9999]");
}
