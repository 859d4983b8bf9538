//! A blade's whole install on its own processor: real SLOF, yaboot, Linux and BusyBox, and our real
//! hooks and agent. `ppc64/root` stands in for Anaconda and for Fedora.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use testkit::head::Head;
use testkit::succeed;

use super::blades::{INITRD, KERNEL, four, mac, stopped};
use super::counterpart::Yaboot;
use super::has;
use super::slof::{MEMORY_MIB, Machine};

fn copy_built(name: &str, to: &Path) {
    let built = Path::new("target/ppc64").join(name);
    fs::copy(&built, to)
        .unwrap_or_else(|error| panic!("cannot copy {built:?}: {error}; run scripts/setup --real"));
}

fn write_installer(head: &Head) {
    copy_built("vmlinux", &head.path(KERNEL));
    let root = head.path("root");
    succeed(
        Command::new("cp")
            .args(["-r", "tests/system/firmware/ppc64/root"])
            .arg(&root),
    );
    fs::create_dir(root.join("bin")).unwrap();
    copy_built("busybox", &root.join("bin/busybox"));
    copy_built("zImage", &root.join("zImage"));
    symlink("busybox", root.join("bin/sh")).unwrap();
    let mut pack = Command::new("sh");
    pack.args(["-c", "find . | cpio --quiet -o -H newc -R 0:0 | gzip"])
        .current_dir(root);
    succeed(pack.stdout(File::create(head.path(INITRD)).unwrap()));
}

#[test]
#[ignore = "needs the real yaboot and a cross-built kernel; `just test-real` runs it"]
fn a_blade_with_a_blank_disk_installs_reboots_and_reports_its_hardware() {
    let yaboot = Yaboot::real().expect("PROVISION_YABOOT must name a yaboot binary");
    let mut head = stopped(&yaboot);
    write_installer(&head);
    let profile = format!(
        "memory: {MEMORY_MIB}MiB
    post: uname -m >/etc/installed-on
    checks: {{post_ran: grep -x ppc64 /etc/installed-on}}"
    );
    head.write("site.yaml", four().replace("memory: 4GiB", &profile));
    head.start();
    head.run("install r1c1b01 --yes --no-power");

    let disk = head.path("disk");
    File::create(&disk).unwrap().set_len(1 << 30).unwrap();
    let hardware = format!(
        "-smp 2 -device spapr-vscsi -device scsi-hd,drive=disk
        -drive id=disk,if=none,format=raw,cache=unsafe,file={}",
        disk.display()
    );
    let mut machine = Machine::power_on(&head.nodes, mac(1, 1, 1, 1), &hardware);
    let node = machine.wait_for(|console| {
        assert!(!console.contains("Kernel panic"), "a stand-in gave up");
        // The first report follows the boot from disk.
        let node = console
            .contains("MemTotal:")
            .then(|| head.node("r1c1b01"))?;
        (node["state"] != "rebooting" && node["state"] != "checking").then_some(node)
    });

    assert_eq!(node["state"], "ready", "{node:#}");
    let (report, console) = (&node["report"], machine.console());
    has(&console, "Requesting file \"/boot-from-disk\"");
    let (_, memory) = console.split_once("MemTotal:").unwrap();
    let kib: u64 = memory.split_whitespace().next().unwrap().parse().unwrap();
    assert_eq!(report["memory"], kib << 10);
    assert_eq!(report["cpus"], 2);
    assert_eq!(report["disks"], json!({"sda": 1 << 30}));
    assert_eq!(report["nics"], json!({"eth0": "00:0d:60:01:01:03"}));
    assert_eq!(report["checks"], json!({"post_ran": null}));
    has(&report["parts"]["cpu_model"].to_string(), "POWER8");
    has(&report["parts"]["board"].to_string(), "IBM pSeries");
    has(&report["failed_probes"]["myrinet"].to_string(), "not found");
    assert_eq!(node["config"]["state"], "current", "{node:#}");
}
