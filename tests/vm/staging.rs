//! An install of an image that is larger than the node's memory.

use std::path::Path;
use std::process::Command;

use provision::image::{Images, Part};
use testkit::{has, succeed};

use crate::rehearsal::{Kept, state};

const LARGE: &str = "packages: [less]
    run: head -c 608M /dev/urandom >/opt/large && sha256sum /opt/large >/etc/large.sha256";
/// BusyBox has no `lessecho`, so it is the image's.
const SMALL_NODE: &str = "memory: 768MiB\n    pre: lessecho pre has the programs of the image";

fn files_in(archive: &Path) -> String {
    let mut list = Command::new("sh");
    succeed(list.args(["-c", "xzcat \"$0\" | cpio -t"]).arg(archive))
}

#[test]
fn a_root_that_exceeds_the_memory_is_verified_and_then_staged_on_the_disk() {
    let lab = Kept::start(&[
        ("  base: ", "  large:"),
        ("image: base,", "image: large,"),
        ("packages: [less]", LARGE),
        ("memory: 1GiB", SMALL_NODE),
    ]);
    let images = Images::new(&state());
    let mut builds = images.list().unwrap().into_iter();
    let build = builds.rfind(|it| it.name == "large").unwrap();
    assert!(build.root_size > 768 << 20, "{build:?}");
    let left = lab.on_node("sha256sum -c /etc/large.sha256 && ls -A /");
    assert!(!left.contains("provision"), "{left}");

    let log = lab.run(&["provision", "log", "n01"]);
    let steps = [
        "verifying the image",
        "running `pre`",
        "partitioning",
        "staging the image",
    ];
    let places = steps.map(|step| log.find(step).unwrap_or_else(|| panic!("{step}: {log}")));
    assert!(places.is_sorted(), "{log}");

    // It found its disk by a driver that the firmware did not fetch.
    let initrd = files_in(&images.path(&build.hash, Part::Initrd));
    let for_disks = files_in(&images.path(&build.hash, Part::DiskDrivers));
    for module in [
        "/virtio_net.ko",
        "/mlx5_core.ko",
        "/ib_ipoib.ko",
        "/xhci-pci.ko",
    ] {
        has(&initrd, module);
        assert!(!for_disks.contains(module), "{module}");
    }
    for module in ["/virtio_blk.ko", "/sd_mod.ko", "/nvme.ko", "/ahci.ko"] {
        has(&for_disks, module);
        assert!(!initrd.contains(module), "{module}");
    }
}
