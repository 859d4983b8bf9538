//! A system in Red Hat's shape. `red_hat/make-tree` says what stands in for what.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{has, succeed};

use crate::rehearsal::{Kept, provision};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vm/red_hat");

/// The folder with the DVD and the archive, which are made again when their sources change.
fn site() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("red-hat");
    let read = |name| fs::read_to_string(Path::new(SOURCES).join(name)).unwrap();
    let sources = ["make-tree", "system.spec", "10_linux"].map(read).concat();
    if fs::read_to_string(folder.join("made-from")).ok().as_ref() != Some(&sources) {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        succeed(Command::new(Path::new(SOURCES).join("make-tree")).arg(&folder));
        fs::write(folder.join("made-from"), sources).unwrap();
    }
    fs::write(folder.join("site.yaml"), read("site.yaml")).unwrap();
    folder
}

#[test]
fn a_red_hat_tree_is_built_and_imported_and_runs_from_disk_and_memory() {
    let folder = site();
    let (state, inventory) = (folder.join("state"), folder.join("site.yaml"));
    let mut import = provision(&state, &inventory, &["image", "import", "stock"]);
    succeed(import.arg(folder.join("node.tar")));
    let lab = Kept::of(&mut provision(
        &state,
        &inventory,
        &["rehearse", "n[01-03]"],
    ));

    for node in ["n01", "n02", "n03"] {
        let shape = "! command -v busybox && ! test -e /usr/lib/systemd/systemd-networkd && \
            systemctl is-active NetworkManager sshd chronyd munge slurmd";
        lab.on(node, shape);
        has(&lab.on(node, "cat /proc/cmdline"), " odd=a;b");
        has(&lab.on(node, "systemctl show"), "DeviceTimeoutUSec=10min");
    }
    let levels = lab.on_node("/lib64/ld-linux-x86-64.so.2 --help");
    has(&levels, "x86-64-v3 (supported");
    has(&lab.on("n02", "cat /proc/cmdline"), "selinux=0");
    assert_eq!(lab.on("n02", "findmnt -n -o FSTYPE /"), "overlay");

    // The image has no loader, so this one is the netboot's.
    lab.on("n03", "test -f /boot/efi/EFI/provision/grubx64.efi");
    for node in ["n01", "n03"] {
        has(&lab.on(node, "stat -c %C /etc/shadow"), ":shadow_t:");
    }
    lab.monitor(1, &["stop"]);
    lab.monitor(2, &["stop"]);

    let entries = lab.on_node("cd /boot/loader/entries && ls && cat *");
    assert!(!entries.contains("builder"), "{entries}");
    has(&entries, &lab.on_node("cat /etc/machine-id"));
    has(&entries, "options root=/dev/mapper/system-root ro rd.");
    // It comes from AppStream, with the distribution's own repo out of the way.
    lab.on_node("dnf --assumeyes --releasever=9 install slurm-extra && test -f /usr/bin/zstdless");

    lab.reset(0, &["device_del disk0"]);
    assert_eq!(lab.on_node("ls /sys/block | grep -c ^sd"), "1");
}
