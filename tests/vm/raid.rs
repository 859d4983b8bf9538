//! Mirrored disks, logical volumes, and a diskless node's own disk.

use crate::rehearsal::{Kept, rehearse, small_inventory, wait_until};

const SITE: [(&str, &str); 5] = [
    ("\nsystems:", "  raid: {extends: base}\n\nsystems:"),
    ("image: base", "image: raid"),
    (
        "{mount: /, size: 4GiB}",
        "{mount: /, size: 2GiB, lvm: system}",
    ),
    (
        "{mount: /scratch, size: rest, keep: true}",
        "{mount: /scratch, size: 512MiB, filesystem: xfs, lvm: system}",
    ),
    (
        "\nbatch:",
        "overrides:
  n01: {disk: {raid: 1, members: [{serial: left}, {serial: right}]}}
  n02: {boot: memory, partitions: null, local_partitions: [{mount: /scratch, size: 1GiB}]}
batch:",
    ),
];

#[test]
fn a_mirror_boots_from_either_disk_and_a_diskless_node_keeps_its_own() {
    let inventory = small_inventory(&SITE);
    let lab = Kept::of(&mut rehearse(inventory.path()));
    let root = lab.run(&["srun", "-wn01", "findmnt", "-n", "-o", "SOURCE", "/"]);
    assert_eq!(root, "/dev/mapper/system-root");

    lab.on("n02", "echo results >/scratch/kept");
    // A second install moves it to the newest build, and erases nothing.
    lab.run(&["provision", "install", "n02", "--yes", "--no-power"]);
    lab.reset(1, &[]);
    assert_eq!(lab.on("n02", "cat /scratch/kept"), "results");
    lab.monitor(1, &["stop"]);

    wait_until("the mirrors are whole", || {
        !lab.on_node("cat /proc/mdstat").contains("resync")
    });
    lab.on_node("echo results >/scratch/kept");
    let put_back = "device_add scsi-hd,bus=scsi0.0,id=disk0,drive=disk0,serial=disk0,bootindex=2";
    for changes in [&["device_del disk0"][..], &["device_del disk1", put_back]] {
        lab.reset(0, changes);
        assert_eq!(lab.on_node("cat /scratch/kept"), "results");
        assert_eq!(lab.on_node("ls /sys/block | grep -c ^sd"), "1");
        wait_until("the degraded array is a failed check", || {
            let status = lab.status();
            status["state"] == "unhealthy" && status["reason"].to_string().contains("raid")
        });
    }
}
