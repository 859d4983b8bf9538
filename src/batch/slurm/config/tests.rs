use std::sync::Arc;

use super::*;
use crate::inventory::{BatchKind, Boot, Gpus, Queue, Role, Settings, Site};

const MIB: u64 = 1 << 20;

fn node(name: &str, host: u16, change: impl FnOnce(&mut Settings)) -> Node {
    let mut settings = Settings {
        system: Some("debian".into()),
        ..Settings::default()
    };
    change(&mut settings);
    Node {
        name: name.into(),
        address: Ipv4Addr::from(0x0a00_0000 + u32::from(host)),
        macs: Vec::new(),
        aliases: Vec::new(),
        interfaces: Vec::new(),
        rack: None,
        chassis: None,
        slot: None,
        switch: None,
        manager: None,
        profile: None,
        settings: Arc::new(settings),
    }
}

fn batch(manage: Manage) -> Batch {
    Batch {
        server: Some("head".into()),
        config: "/nowhere/ours.conf".into(),
        ..Batch::new(BatchKind::Slurm, manage)
    }
}

fn text(batch: Batch, nodes: Vec<Node>, measured: Measured) -> Result<String> {
    Ok(files(batch, nodes, measured)?.remove(0).text)
}

fn body(files: &[BatchFile], name: &str) -> String {
    file::body(&files.iter().find(|file| file.name == name).unwrap().text).to_owned()
}

fn files(batch: Batch, nodes: Vec<Node>, measured: Measured) -> Result<Vec<BatchFile>> {
    let site = Site {
        name: "test".into(),
        batch: Some(batch),
        ..Site::default()
    };
    let templates = Templates::new(&Default::default())?;
    let cluster = Cluster::new(site, nodes);
    crate::batch::render(&cluster, &templates, &|_| measured.clone())
}

fn lines<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let lines = text.lines();
    lines.filter(|line| line.starts_with(start)).collect()
}

#[test]
fn equal_compute_nodes_fold_while_names_and_addresses_count_together() {
    let nodes = vec![
        node("login", 1, |s| s.role = Role::Login),
        node("m1", 2, |s| s.boot = Boot::External),
        node("m2", 3, |s| s.system = None),
        node("n9", 254, |_| ()),
        node("n10", 255, |_| ()),
        node("n11", 256, |_| ()),
        node("n12", 257, |s| s.cpus = Some(4)),
        node("x01", 258, |s| s.features = vec!["b".into(), "a".into()]),
    ];
    let text = text(batch(Manage::Nodes), nodes, Measured::default()).unwrap();
    assert_eq!(
        text.lines().skip(2).collect::<Vec<_>>(),
        [
            "NodeName=n[9-10] NodeAddr=10.0.0.[254-255] CPUs=1 RealMemory=1",
            "NodeName=n11 NodeAddr=10.0.1.0 CPUs=1 RealMemory=1",
            "NodeName=n12 NodeAddr=10.0.1.1 CPUs=4 RealMemory=1",
            "NodeName=x01 NodeAddr=10.0.1.2 CPUs=1 RealMemory=1 Features=a,b",
        ]
    );
}

#[test]
fn real_memory_is_steady_and_a_little_below_what_is_reported() {
    let real_memory = |declared: Option<u64>, reported: u64| {
        let node = node("n1", 1, |s| s.memory = declared.map(|mib| mib * MIB));
        let measured = Measured {
            memory: Some(reported * MIB),
            ..Measured::default()
        };
        groups::resources(&node, measured, None).memory_mib
    };
    for (nominal, reported) in [(1024, 960), (4096, 3904), (65536, 64190)] {
        for declared in [Some(nominal), None] {
            let memory = real_memory(declared, reported);
            assert!(
                (reported * 4 / 5..reported - 2).contains(&memory),
                "{memory}"
            );
            assert_eq!(memory, real_memory(declared, reported - 2));
        }
    }
}

#[test]
fn probed_features_fill_queues() {
    let render = |probed: &[&str]| {
        let mut batch = batch(Manage::All);
        batch.queues = vec![Queue {
            name: "fast".into(),
            needs: vec!["ib".into()],
            max_walltime: Some(std::time::Duration::from_secs(90)),
            ..Queue::default()
        }];
        let probing = |s: &mut Settings| s.probes = [("ib".into(), "true".into())].into();
        let measured = Measured {
            probed: probed.iter().map(|name| name.to_string()).collect(),
            ..Measured::default()
        };
        let nodes = vec![node("n1", 1, probing), node("n2", 2, |_| ())];
        text(batch, nodes, measured).unwrap()
    };
    let (before, after) = (render(&[]), render(&["ib", "never declared"]));
    let queue = |text| lines(text, "PartitionName=fast ")[0];
    assert!(queue(&before).ends_with("fast MaxTime=2"));
    assert!(queue(&after).ends_with("fast Nodes=n1 MaxTime=2"));
}

#[test]
fn settings_replace_defaults_but_not_configless() {
    let mut batch = batch(Manage::All);
    batch.settings = vec!["taskplugin=x".into(), "SlurmctldParameters=y".into()];
    let text = text(batch, Vec::new(), Measured::default()).unwrap();
    let text = text.to_lowercase();
    assert_eq!(lines(&text, "taskplugin"), ["taskplugin=x"]);
    assert_eq!(
        lines(&text, "slurmctldparameters"),
        ["slurmctldparameters=y,enable_configless"]
    );
    assert_eq!(lines(&text, "slurmuser"), ["slurmuser=slurm"]);
}

fn gpus(kind: Option<&str>, count: u32) -> impl FnOnce(&mut Settings) {
    let kind = kind.map(String::from);
    move |settings| settings.gpus = Some(Gpus { kind, count })
}

#[test]
fn gpus_have_their_type_and_their_vendors_devices() {
    let nodes = vec![
        node("a", 1, gpus(None, 1)),
        node("b", 2, gpus(Some("h100"), 4)),
        node("c", 3, gpus(Some("MI300X"), 2)),
    ];
    let usual = files(batch(Manage::All), nodes, Measured::default()).unwrap();
    assert!(lines(&usual[0].text, "NodeName=b")[0].ends_with(" Gres=gpu:h100:4"));
    assert_eq!(
        body(&usual, "gres.conf"),
        "NodeName=a Name=gpu File=/dev/nvidia0\n\
         NodeName=b Name=gpu Type=h100 File=/dev/nvidia[0-3]\n\
         NodeName=c Name=gpu Type=MI300X File=/dev/dri/renderD[128-129] Flags=amd_gpu_env\n"
    );
    let measured = Measured {
        gpus: Vec::from([128, 136, 144].map(|minor| format!("/dev/dri/renderD{minor}"))),
        ..Measured::default()
    };
    let nodes = vec![node("d", 1, gpus(Some("w7900"), 2))];
    assert_eq!(
        body(
            &files(batch(Manage::All), nodes, measured).unwrap(),
            "gres.conf"
        ),
        "NodeName=d Name=gpu Type=w7900 File=/dev/dri/renderD128,/dev/dri/renderD136 Flags=amd_gpu_env\n"
    );
}

#[test]
fn the_default_memory_fits_every_cpu_of_a_queues_nodes() {
    let sized = |cpus, attributes: &'static [(&str, &str)]| {
        move |s: &mut Settings| {
            (s.cpus, s.memory) = (Some(cpus), Some(10_240 * MIB));
            s.batch_attributes = (attributes.iter().map(|&(k, v)| (k.into(), v.into()))).collect();
        }
    };
    let render = |settings: &[&str]| {
        let queue = |name: &str, nodes: &[&str]| Queue {
            name: name.into(),
            nodes: Some(nodes.iter().map(|it| it.to_string()).collect()),
            ..Queue::default()
        };
        let mut batch = batch(Manage::All);
        batch.queues = vec![queue("all", &["n1", "n2", "n4"]), queue("fat", &["n3"])];
        batch.settings = settings.iter().map(|it| it.to_string()).collect();
        let nodes = vec![
            node("n1", 1, sized(8, &[("MemSpecLimit", "1536")])),
            node("n2", 2, sized(2, &[("MemSpecLimit", "2097152")])),
            node("n3", 3, sized(2, &[])),
            node("n4", 4, |_| ()),
        ];
        text(batch, nodes, Measured::default()).unwrap()
    };
    let text = render(&[]);
    assert_eq!(lines(&text, "DefMem"), ["DefMemPerCPU=1000"]);
    assert_eq!(
        lines(&text, "Partition"),
        [
            "PartitionName=all Nodes=n1,n2,n4",
            "PartitionName=fat Nodes=n3 DefMemPerCPU=4768"
        ]
    );
    assert!(render(&["MaxMemPerCPU = 2000"]).contains("n3 DefMemPerCPU=2000\n"));
    assert!(!render(&["defmempernode=5"]).contains("DefMemPerCPU"));
}

#[test]
fn the_tree_has_chassis_below_racks_and_every_node() {
    let placed = |name, rack, chassis: Option<&str>| Node {
        rack,
        chassis: chassis.map(String::from),
        ..node(name, name.as_bytes()[1].into(), |_| ())
    };
    let nodes = vec![
        placed("n1", Some(1), Some("c1")),
        placed("n2", Some(1), Some("c1")),
        placed("n3", Some(1), None),
        placed("n4", Some(2), None),
        placed("n5", None, None),
    ];
    let mut batch = batch(Manage::All);
    batch.topology = true;
    assert_eq!(
        body(
            &files(batch, nodes, Measured::default()).unwrap(),
            "topology.conf"
        ),
        "SwitchName=unracked Nodes=n5\n\
         SwitchName=rack1-nodes Nodes=n3\n\
         SwitchName=rack1-chassis-c1 Nodes=n[1-2]\n\
         SwitchName=rack1 Switches=rack1-nodes,rack1-chassis-c1\n\
         SwitchName=rack2 Nodes=n4\n\
         SwitchName=top Switches=unracked,rack1,rack2\n"
    );
}

#[test]
fn a_sites_template_sees_each_nodes_vars() {
    let with =
        |value: &'static str| |s: &mut Settings| s.vars = [("w".into(), value.into())].into();
    let nodes = vec![node("n1", 1, with("1")), node("n2", 2, with("2"))];
    let site = Site {
        batch: Some(batch(Manage::Nodes)),
        ..Site::default()
    };
    let own = "{% for group in groups %}{{ group.names }}={{ group.vars.w }} {% endfor %}";
    let templates = Templates::new(&[("slurm-nodes".into(), own.into())].into()).unwrap();
    let cluster = Cluster::new(site, nodes);
    let files = crate::batch::render(&cluster, &templates, &|_| Measured::default()).unwrap();
    assert_eq!(body(&files, "ours.conf"), "n1=1 n2=2 ");
}
