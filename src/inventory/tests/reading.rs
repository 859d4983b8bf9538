//! What is written arrives in the model, however it is spelled and saved.

use std::fs;
use std::time::Duration;

use super::*;

#[test]
fn the_reference_site_expands_to_its_blades() {
    let cluster = cluster(FOUR);
    assert_eq!(
        (cluster.nodes().len(), cluster.site.chassis.len()),
        (252, 18)
    );
    let blade = cluster.node("r2c3b07").unwrap();
    assert_eq!(blade.address.to_string(), "10.4.2.67");
    assert_eq!(
        (blade.rack, blade.chassis.as_deref(), blade.slot),
        (Some(2), Some("r2c3"), Some(7))
    );
    assert_eq!(blade.settings.memory, Some(2 << 30));
    assert_eq!(
        cluster.node("r2c3b09").unwrap().settings.memory,
        Some(4 << 30)
    );
    assert_eq!(
        blade.settings.admin_keys,
        [Path::new("/inventory/keys/admin.pub")]
    );
    assert_eq!(
        cluster.site.chassis[17]
            .manager
            .as_ref()
            .unwrap()
            .address
            .to_string(),
        "10.5.0.36"
    );
    let queues = cluster.site.batch.unwrap().queues;
    assert_eq!(queues[0].max_walltime, Some(Duration::from_secs(48 * 3600)));
    assert_eq!((queues[1].default, queues[1].max_nodes), (true, Some(1)));
}

#[test]
fn site_keys_reach_the_model() {
    let site = cluster(
        "version: 1
cluster: {name: Lab, domain: Lab.Test., head: Admin}
networks:
  near: {subnet: 10.0.0.0/24, head: 10.0.0.1, gateway: 10.0.0.1, mtu: 9000, ntp: 10.0.0.1, search: [example.org]}
  far: {subnet: 10.1.0.0/24, head: 10.0.0.1, gateway: 10.1.0.254}
services: {tftp: off, dns: {port: 5353, forward: [10.9.9.9]}, dhcp: {lease: 1h 30min}}
images: {base: {release: bookworm}}
systems: {pinned: {installer: image, image: base@AB12, arch: aarch64, loader: pxelinux}}
batch: {type: slurm, server: Ctl, address: 10.0.0.2, port: 7000, config: out/nodes.conf, reload: 'true',
        prefix: [sudo, -n], munge_key: {file: munge.key}, manage: all, settings: [MaxJobCount=5]}",
    )
    .site;
    assert_eq!((&*site.domain, &*site.head_name), ("lab.test", "admin"));
    let [near, far] = &site.networks[..] else {
        panic!()
    };
    assert_eq!(
        (near.gateway, near.mtu, near.ntp.len(), near.relays.len()),
        (near.head, Some(9000), 1, 0)
    );
    assert_eq!(far.relays, [far.gateway.unwrap()]);
    let expected = Services {
        tftp_port: None,
        dns_port: Some(5353),
        dns_forward: Some(vec!["10.9.9.9:53".parse().unwrap()]),
        lease: Duration::from_secs(5400),
        ..Services::default()
    };
    assert_eq!(site.services, expected);
    let pinned = ImageRef {
        name: "base".into(),
        pin: Some("ab12".into()),
    };
    assert_eq!(site.systems["pinned"].installer, Installer::Image(pinned));
    let batch = site.batch.unwrap();
    assert_eq!((batch.server.as_deref(), batch.port), (Some("Ctl"), 7000));
    assert_eq!(batch.config, Path::new("/inventory/out/nodes.conf"));
    assert_eq!(batch.munge_key, Secret::File("/inventory/munge.key".into()));
    assert_eq!(batch.prefix, ["sudo", "-n"]);
}

#[test]
fn node_keys_reach_the_model() {
    let cluster = cluster(
        "nodes:
  Login[9-10]:
    address: '10.0.{rack}.{n}'
    rack: '{n/10+1}'
    aliases: 'gate{n}'
    switch: {name: 'sw{rack}', port: 'Gi1/0/{n}'}
    manager: {type: ipmi, address: 127.0.0.1, port: '{6230+n}'}
    role: login
    disk: {wwn: '0x5000C500A1B2C3D4', size: 1.92 TB}
    partitions: [{mount: swap, size: 512MiB}, {mount: /, size: rest, filesystem: xfs}]
    limits: {attempts: 1, silence: '00:01:30'}",
    );
    let node = &cluster.nodes()[1];
    assert_eq!(
        (&*node.name, node.address.to_string(), node.rack),
        ("login10", "10.0.2.10".into(), Some(2))
    );
    assert_eq!(node.aliases, ["gate10"]);
    assert_eq!(
        node.switch,
        Some(SwitchPort {
            name: "sw2".into(),
            port: "Gi1/0/10".into()
        })
    );
    assert_eq!(node.manager.as_ref().unwrap().port, Some(6240));
    let settings = &node.settings;
    assert!(settings.protected);
    let wwn = Some("5000c500a1b2c3d4".into());
    assert_eq!(
        settings.disk,
        Some(Disk::Match {
            wwn,
            serial: None,
            size: Some(1_920_000_000_000)
        })
    );
    let layout = Vec::from_iter(
        settings
            .partitions
            .iter()
            .map(|part| (part.size, part.filesystem)),
    );
    assert_eq!(
        layout,
        [(Some(512 << 20), Filesystem::Swap), (None, Filesystem::Xfs)]
    );
    assert_eq!(
        settings.limits,
        Limits {
            attempts: 1,
            silence: Duration::from_secs(90),
            ..Limits::default()
        }
    );
}

#[test]
fn scalars_keep_the_characters_written() {
    let cluster = cluster(
        "nodes:
  on:
    address: 10.0.0.2
    mac:
      - 52:54:00:11:22:33
      - 020000000123
      - 02000000e123
    vars: {keyboard: no, release: 8.10, pin: 0123, mask: 0x10, empty: ''}",
    );
    let node = cluster.node("on").unwrap();
    let macs = Vec::from_iter(node.macs.iter().map(ToString::to_string));
    assert_eq!(
        macs,
        [
            "52:54:00:11:22:33",
            "02:00:00:00:01:23",
            "02:00:00:00:e1:23"
        ]
    );
    assert_eq!(
        Vec::from_iter(node.settings.vars.values()),
        ["", "no", "0x10", "0123", "8.10"]
    );
}

#[test]
fn every_spelling_of_a_mac_is_one_value() {
    let read = |text: &str| text.parse::<HardwareAddress>().map(|mac| mac.to_string());
    for text in [
        "02-00-00-0A-00-01",
        "0200.000a.0001",
        "2:0:0:a:0:1",
        "02 00 00 0a 00 01",
        "020000-0a0001",
    ] {
        assert_eq!(read(text).as_deref(), Ok("02:00:00:0a:00:01"), "{text}");
    }
    for text in ["0x0002C90300A1B2C3", "0002:c903:00a1:b2c3"] {
        assert_eq!(
            read(text).as_deref(),
            Ok("00:02:c9:03:00:a1:b2:c3"),
            "{text}"
        );
    }
    for text in [
        "",
        "02:00:00:0a:00",
        "02:00:00:0a:0:100",
        "1:2:3:4:5:6:7:8:9:a:b:c",
        "0é:00:00:00:00:01",
    ] {
        assert!(read(text).is_err(), "{text}");
    }
}

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

#[test]
fn a_folder_saved_on_windows_is_one_inventory() {
    let wide = "\u{feff}nodes:\r\n  n2: {address: 10.0.0.3}\r\noverrides:\r\n  n1: {cpus: 2}\r\n";
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    let first = "\u{feff}version: 1\r\ntemplates: own\r\nnodes:\r\n  n1:\r\n    address: 10.0.0.2\r\n    post: |\r\n      a\r\n      b\r\noverrides: {n1: {memory: 1GiB}}";
    let folder = folder(&[
        ("site.yaml", HEADER.as_bytes()),
        ("a.YML", first.as_bytes()),
        ("b.yaml", &wide),
        ("empty.yaml", b"# nothing yet\n"),
        (".#site.yaml", b"["),
        ("site.yaml~", b"["),
        ("own/node/post.tera", "\u{feff}x\r\n".as_bytes()),
    ]);
    let (sources, cluster) = load(folder.path(), Path::new("/state")).unwrap();
    assert_eq!(cluster.nodes().len(), 2);
    let settings = &cluster.nodes()[0].settings;
    assert_eq!(
        (settings.post.as_deref(), settings.cpus, settings.memory),
        (Some("a\nb\n"), Some(2), Some(1 << 30))
    );
    assert_eq!(
        sources.templates,
        [("node/post".into(), "x\n".into())].into()
    );

    // What was stored compiles the same once the files are gone.
    let stored = serde_json::to_string(&sources).unwrap();
    drop(folder);
    let again = compile(&serde_json::from_str(&stored).unwrap(), Path::new("/state"));
    assert_eq!(again.cluster.unwrap().nodes(), cluster.nodes());
}

#[test]
fn files_that_clash_or_cannot_be_read_are_named() {
    let failure = |files: &[(&str, &[u8])]| {
        format!(
            "{:#}",
            load(folder(files).path(), Path::new("/state")).unwrap_err()
        )
    };
    let node = b"nodes: {n1: {address: 10.0.0.2}}";
    let twice = failure(&[
        ("a.yaml", node),
        ("b.yaml", node),
        ("c.yaml", HEADER.as_bytes()),
    ]);
    for part in [
        "1 error",
        "`nodes.n1` is declared twice",
        "a.yaml:1:9",
        "b.yaml:1:9",
    ] {
        assert!(twice.contains(part), "{twice}");
    }
    // Nothing is reported as missing that the broken file may declare.
    let broken = failure(&[
        ("a.yaml", b"profiles: [\n"),
        ("b.yaml", b"nodes: {n1: {profile: p, cpus: x}}"),
    ]);
    assert!(
        broken.contains("2 errors") && broken.contains("`cpus`"),
        "{broken}"
    );
    assert!(failure(&[("a.yaml", b"\n# caf\xe9\n")]).starts_with("line 2 of"));
    assert!(failure(&[("a.yaml", b"")]).contains("needs `version` and `cluster` and `networks`"));
    assert!(failure(&[]).contains("provision init"));
}
