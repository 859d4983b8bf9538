use crate::inventory::Boot;
use std::sync::Arc;

use super::*;
use crate::inventory::{BatchKind, Role, Settings, Site};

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
    let site = Site {
        name: "test".into(),
        batch: Some(batch),
        ..Site::default()
    };
    let templates = Templates::new(&Default::default())?;
    let cluster = Cluster::new(site, nodes);
    let mut files = crate::batch::render(&cluster, &templates, &|_| measured.clone())?;
    Ok(files.remove(0).text)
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
        resources(&node, measured, None).memory_mib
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
fn probed_features_fill_queues_and_leave_the_layout_alone() {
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
    let layout = |text: &str| file::layout(text.as_bytes()).unwrap().to_owned();
    assert_eq!(layout(&before), layout(&after));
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
