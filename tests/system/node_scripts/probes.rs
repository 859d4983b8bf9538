//! The ready probes. Mounts are real; `/sys` and the vendors' tools are made up after their output.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::{outcome, shell_with};

/// What `command` says, on a machine with these files. Those in `bin/` are programs.
fn probe(files: &[(&str, &str)], command: &str) -> Result<String, String> {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("{text}\n")).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let script = format!("set +eu; said=$({command}) || {{ echo \"$said\" >&2; exit 1; }}");
    let mut shell = shell_with(&["probes.sh"], &script);
    shell.env("PATH", format!("{}/bin:/usr/bin", root.path().display()));
    outcome(shell.env("ROOT", root.path()))
}

fn fails(why: &str) -> Result<String, String> {
    Err(why.to_owned())
}

fn prints(text: &str) -> String {
    format!("#!/bin/sh\ncat <<'END'\n{text}\nEND")
}

#[test]
fn infiniband_needs_an_active_port_of_that_speed() {
    let port = |state, layer, command| {
        let files = [
            ("sys/class/infiniband/mlx5_0/ports/1/state", state),
            ("sys/class/infiniband/mlx5_0/ports/1/link_layer", layer),
            (
                "sys/class/infiniband/mlx5_0/ports/1/rate",
                "2.5 Gb/sec (1X)",
            ),
        ];
        probe(&files, command)
    };
    port("4: ACTIVE", "InfiniBand", "has_infiniband").unwrap();
    assert_eq!(
        port("4: ACTIVE", "InfiniBand", "has_infiniband 100"),
        fails("mlx5_0/ports/1 runs at 2.5 Gb/s, not 100")
    );
    assert_eq!(
        port("2: INIT", "InfiniBand", "has_infiniband"),
        fails("mlx5_0/ports/1 is INIT")
    );
    let none = fails("there is no InfiniBand port");
    assert_eq!(port("4: ACTIVE", "Ethernet", "has_infiniband"), none);
    assert_eq!(probe(&[], "has_infiniband"), none);
}

#[test]
fn gpus_are_counted_without_their_slices_or_the_cpu() {
    let nvidia =
        prints("GPU 0: A100 (UUID: GPU-a)\n  MIG 1g.5gb Device 0:\nGPU 1: A100 (UUID: GPU-b)");
    let nvidia = [("bin/nvidia-smi", &*nvidia)];
    probe(&nvidia, "has_gpus 2").unwrap();
    assert_eq!(probe(&nvidia, "has_gpus 4"), fails("found 2 of 4 GPUs"));
    let broken = [("bin/nvidia-smi", "#!/bin/sh\necho no driver; exit 9")];
    assert_eq!(probe(&broken, "has_gpus"), fails("no driver"));
    let amd = [
        ("sys/class/kfd/kfd/topology/nodes/0/gpu_id", "0"),
        ("sys/class/kfd/kfd/topology/nodes/1/gpu_id", "45412"),
    ];
    assert_eq!(probe(&amd, "has_gpus 2"), fails("found 1 of 2 GPUs"));
}

/// What NVIDIA's driver shows of two GPUs, whose minors do not follow their slots.
const TWO_NVIDIA: [(&str, &str); 2] = [
    (
        "proc/driver/nvidia/gpus/0000:17:00.0/information",
        "Model: \t\t H100\nDevice Minor: \t 10",
    ),
    (
        "proc/driver/nvidia/gpus/0000:65:00.0/information",
        "Model: \t\t H100\nDevice Minor: \t 2",
    ),
];

const TWO_AMD: [(&str, &str); 3] = [
    (
        "sys/class/kfd/kfd/topology/nodes/0/properties",
        "simd_count 0\ndrm_render_minor 0",
    ),
    (
        "sys/class/kfd/kfd/topology/nodes/2/properties",
        "simd_count 1216\ndrm_render_minor 136",
    ),
    (
        "sys/class/kfd/kfd/topology/nodes/10/properties",
        "simd_count 1216\ndrm_render_minor 128",
    ),
];

#[test]
fn the_gpus_are_those_of_the_maker_with_more_in_its_own_order() {
    let are = |files: &[&[(&str, &str)]], wanted: &str| {
        let listed = probe(&files.concat(), "gpu_files | xargs; false");
        assert_eq!(listed, fails(wanted));
    };
    let (nvidia, amd) = (
        "/dev/nvidia2 /dev/nvidia10",
        "/dev/dri/renderD136 /dev/dri/renderD128",
    );
    are(&[], "");
    are(&[&TWO_NVIDIA], nvidia);
    are(&[&TWO_AMD], amd);
    are(&[&TWO_NVIDIA, &TWO_AMD], nvidia);
    are(&[&TWO_NVIDIA[..1], &TWO_AMD], amd);
}

#[test]
fn nvidias_device_files_are_made_or_else_named() {
    let both = prints("GPU 0: H100 (UUID: GPU-a)\n  MIG 1g.10gb Device 0:\nGPU 1: H100");
    let lost = prints("GPU 0: H100 (UUID: GPU-a)\nUnable to determine the device handle");
    let maker = "#!/bin/sh\nmkdir -p \"$ROOT/dev\"; case $* in '-u -c 0') name=-uvm ;; \
        '-c 255') name=ctl ;; *) name=$2 ;; esac; touch \"$ROOT/dev/nvidia$name\"";
    let check = |more: &[(&str, &str)], count: u32| {
        let command = format!("has_gpu_devices {count}");
        probe(&[&TWO_NVIDIA, more].concat(), &command)
    };
    let tools = [("bin/nvidia-smi", &*both), ("bin/nvidia-modprobe", maker)];
    check(&tools, 2).unwrap();
    check(&tools[1..], 1).unwrap();
    assert_eq!(check(&tools, 4), fails("found 2 of 4 GPUs"));
    assert_eq!(
        check(&[("bin/nvidia-smi", &lost)], 2),
        fails("found 1 of 2 GPUs: Unable to determine the device handle")
    );
    let mut files = vec![("bin/nvidia-modprobe", "#!/bin/sh\necho refused; exit 1")];
    for file in [
        "dev/nvidia2",
        "dev/nvidia10",
        "dev/nvidiactl",
        "dev/nvidia-uvm",
    ] {
        let missing = format!("/{file} is missing: refused");
        assert_eq!(check(&files, 2), fails(&missing));
        files.push((file, ""));
    }
    check(&files, 2).unwrap();
}

#[test]
fn a_missing_driver_or_amd_device_file_is_named() {
    let none = "found 0 of 1 GPUs: neither NVIDIA's driver nor AMD's is loaded";
    assert_eq!(probe(&[], "has_gpu_devices"), fails(none));
    let smi = ("bin/nvidia-smi", "#!/bin/sh\necho no driver; exit 9");
    let complaint = fails("found 0 of 1 GPUs: no driver");
    assert_eq!(probe(&[smi], "has_gpu_devices"), complaint);
    // One image may serve both makers.
    let mut files = [&TWO_AMD[..], &[smi]].concat();
    for file in ["dev/kfd", "dev/dri/renderD136", "dev/dri/renderD128"] {
        let missing = format!("/{file} is missing");
        assert_eq!(probe(&files, "has_gpu_devices 2"), fails(&missing));
        files.push((file, ""));
    }
    probe(&files, "has_gpu_devices 2").unwrap();
    assert_eq!(
        probe(&files, "has_gpu_devices 3"),
        fails("found 2 of 3 GPUs")
    );
}

#[test]
fn a_card_that_sees_only_itself_has_no_peers() {
    let own = "gmID MAC Address gmName Route\n   1 00:60:dd:00:00:01  b01 (this node)";
    let maps = [
        (
            "bin/gm_board_info",
            own,
            "   2 00:60:dd:00:00:02  b02 81 (mapper)",
        ),
        ("bin/mx_info", "\tMapped hosts:\t1", "\tMapped hosts:\t2"),
        (
            "bin/ibhosts",
            "Ca\t: 0x0002c90300000001 ports 2 \"n01 HCA-1\"",
            "Ca\t: 0x0002c90300000002 ports 2 \"n02 HCA-1\"",
        ),
    ];
    for (tool, alone, other) in maps {
        let sees = |map: &str, command| {
            let guid = (
                "sys/class/infiniband/mlx4_0/node_guid",
                "0002:c903:0000:0001",
            );
            probe(&[(tool, &prints(map)), guid], command)
        };
        assert_eq!(sees(alone, "sees_peers"), fails("it sees only itself"));
        let both = format!("{alone}\n{other}");
        sees(&both, "sees_peers").unwrap();
        assert_eq!(sees(&both, "sees_peers 3"), fails("it sees 1 of 3 peers"));
    }
}

#[test]
fn a_mount_must_be_there_with_its_options() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#". "$0"; mkdir 'a b' bare; mount -t tmpfs -o ro none 'a b'
        for words in '' 'tmpfs ro' rw; do has_mount "$PWD/a b/" $words; echo $?; done
        has_mount bare; echo $?"#;
    let probes = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/node/probes.sh");
    let mut shell = Command::new("unshare");
    shell.args(["--mount", "sh", "-c", script, probes]);
    let said = outcome(shell.current_dir(&folder)).unwrap();
    let said = said.replace(folder.path().to_str().unwrap(), "");
    assert!(
        said.starts_with("0\n0\n/a b is not rw, but tmpfs,ro"),
        "{said}"
    );
    assert!(said.ends_with("\n1\n/bare is not mounted\n1"), "{said}");
}

#[test]
fn a_degraded_array_is_named_with_the_member_that_it_lacks() {
    // The root is a volume on md1, and md9 holds nothing of ours.
    let check = |second: Option<&str>| {
        let mut files = vec![
            (
                "proc/self/mountinfo",
                "20 1 253:0 / / rw - xfs /dev/mapper/g-root rw",
            ),
            ("sys/dev/block/253:0/slaves/md1/md/level", "raid1"),
            ("sys/block/md1/md/raid_disks", "2"),
            ("sys/block/md1/md/rd0/state", "in_sync"),
            ("sys/block/md1/md/rd0/block/size", "9"),
            ("sys/block/md9/md/raid_disks", "2"),
        ];
        if let Some(state) = second {
            files.push(("sys/block/md1/md/rd1/state", state));
            files.push(("sys/block/md1/md/rd1/block/size", "9"));
        }
        probe(&files, "has_whole_arrays '/ /boot' one 'the other'")
    };
    assert!(check(Some("in_sync,write_mostly")).is_ok());
    for (state, how) in [
        (None, "is missing from"),
        (Some("faulty"), "has failed in"),
        (Some("spare"), "is being rebuilt in"),
    ] {
        assert_eq!(
            check(state),
            fails(&format!("member 2 (the other) {how} md1 (/)"))
        );
    }
}

#[test]
fn local_partitions_must_have_been_found_and_still_be_mounted() {
    let check = |name, text| probe(&[(name, text)], "has_local_partitions");
    assert_eq!(
        check("etc/provision/local-fault", "no disk"),
        fails("no disk")
    );
    assert!(check("etc/provision/local-mounts", "/proc").is_ok());
    assert_eq!(
        check("etc/provision/local-mounts", "/proc\n/etc"),
        fails("/etc is not mounted")
    );
}
