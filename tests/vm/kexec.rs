//! Starts without the firmware: on a disk under Secure Boot, and in memory with a TPM.

use std::fs;

use serde_json::json;

use crate::rehearsal::{Kept, rehearse, small_inventory, state};

const OVERRIDES: &str = "overrides:
  n01: {firmware: secure-boot}
  n02: {boot: memory, partitions: null}
batch:";

/// How many kernels its console has shown, and how many of those a kexec started.
fn starts(node: &str) -> [usize; 2] {
    let console = fs::read(state().join(format!("rehearsal/logs/qemu-{node}.log"))).unwrap();
    let console = String::from_utf8_lossy(&console);
    ["] Linux version ", "Starting new kernel"].map(|line| console.matches(line).count())
}

fn roll_out(lab: &Kept, nodes: &str, method: &str) {
    let start = format!("provision rollout start {nodes} --method {method} --yes --wait");
    let outcome = lab.attempt(&Vec::from_iter(start.split(' ')));
    let log = lab.run(&["provision", "log", nodes]);
    eprintln!("{log}");
    assert!(outcome.status.success(), "{outcome:?}");
    assert!(!log.contains("through its firmware"));
}

#[test]
fn the_firmware_runs_only_once_for_an_install_and_the_rollouts_after_it() {
    let inventory = small_inventory(&[
        ("    cpus: 1", "    kexec: true\n    cpus: 1"),
        ("mountpoint -q /scratch", "test -w /tmp"),
        ("batch:", OVERRIDES),
    ]);
    let lab = Kept::of(rehearse(inventory.path()).arg("n[01-02]"));
    assert_eq!([starts("n01"), starts("n02")], [[2, 1], [1, 0]]);
    let lockdown = lab.on_node("cat /sys/kernel/security/lockdown");
    assert!(lockdown.contains("[integrity]"), "{lockdown}");

    // The emulator takes long to clear memory from which it has run the last kernel.
    lab.edit(|site| {
        for node in ["n01", "n02"] {
            site["nodes"][node]["limits"] = json!({"boot": "60m", "reboot": "60m"});
        }
    });
    lab.run(&["provision", "apply"]);
    lab.on_node("systemd-run -r -p 'ExecStop=/bin/touch /root/stopped' true");
    lab.on("n02", "touch /root/lost");
    roll_out(&lab, "n[01-02]", "reboot");
    assert_eq!([starts("n01"), starts("n02")], [[3, 2], [2, 1]]);
    assert_eq!(lab.on_node("ls /root"), "stopped");
    assert_eq!(lab.on("n02", "ls /root"), "");
    assert!(!lab.on("n02", "cat /proc/cmdline").contains("/window/"));
    assert_eq!(lab.run(&["srun", "-N2", "echo", "ran"]), "ran\nran");

    roll_out(&lab, "n01", "reinstall");
    assert_eq!(starts("n01"), [5, 4]);
    assert_eq!(lab.on_node("ls /root"), "");

    // What an install by kexec leaves must start from the firmware too.
    lab.reboot();
    assert_eq!(starts("n01"), [6, 4]);
}
