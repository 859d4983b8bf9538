//! Bad days: the head's state is lost, a node needs a rescue, and its memory is suspected.

use std::fs;

use serde_json::{Value, json};

use crate::rehearsal::{Kept, rehearse, small_inventory, state, wait_until};

const MEMTEST: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/target/memtest86+/boot/memtest86+x64.bin"
);

/// The lab has its own processes, so only its daemon is found.
const LOSE_THE_HEAD: &str = r#"cd /run/rehearsal
provision backup backup
kill -9 "$(pgrep -xf 'provision serve')"
images=$(readlink state/images)
netboot=$(dirname "$images")/netboot
rm -r state && mkdir state
until provision restore backup; do sleep 1; done
ln -s "$images" state/images
ln -s "$netboot" state/netboot
setsid provision serve </dev/null >logs/provision-restored.log 2>&1 &
until provision status; do sleep 1; done"#;

fn nodes(lab: &Kept) -> Vec<Value> {
    let status = lab.run(&["provision", "status", "--json"]);
    let mut status: Value = serde_json::from_str(&status).unwrap();
    serde_json::from_value(status["nodes"].take()).unwrap()
}

#[test]
fn nodes_outlive_the_heads_state_and_can_be_rescued() {
    let inventory = small_inventory(&[]);
    let lab = Kept::of(&mut rehearse(inventory.path()));
    let before = nodes(&lab);
    lab.on_node("echo mine >/root/kept; sync");
    lab.run(&["provision", "install", "n02", "--yes", "--no-power"]);
    lab.run(&["timeout", "300", "sh", "-ec", LOSE_THE_HEAD]);
    wait_until("both nodes have reported to the new head", || {
        nodes(&lab).iter().all(|node| node["state"] == "ready")
    });
    let job = lab.run(&["timeout", "300", "srun", "-N2", "hostname"]);
    assert!(job.contains("n01") && job.contains("n02"), "{job}");

    // n02 was armed when the backup was made.
    lab.run(&["ssh", "n02", "systemd-run --on-active=1 systemctl reboot"]);
    rescue(&lab);
    wait_until("both nodes are back from their disks", || {
        let is_back = |(now, then): (&Value, &Value)| {
            assert_eq!(now["installed"], then["installed"]);
            now["state"] == "ready" && now["report"]["boot"] != then["report"]["boot"]
        };
        nodes(&lab).iter().zip(&before).all(is_back)
    });
    assert_eq!(lab.run(&["srun", "-wn01", "cat", "/root/kept"]), "mine");
    test_memory(&lab);
}

fn boot_once(lab: &Kept, entry: &str) {
    let command = ["provision", "boot", "n01", "--once", entry, "--yes"];
    wait_until("n01 has no job", || lab.attempt(&command).status.success());
    lab.on_node("systemd-run --on-active=1 systemctl reboot");
    wait_until(&format!("n01 runs {entry}"), || {
        let status = lab.status();
        assert_ne!(status["state"], "failed", "{status}");
        status["cause"] == "one_off_boot"
    });
}

/// The lab's `ssh` accepts only a certified host key.
fn rescue(lab: &Kept) {
    boot_once(lab, "rescue");
    assert_eq!(lab.on_node("findmnt -n -o FSTYPE /"), "overlay");
    lab.on_node("systemctl is-system-running --wait; test ! -e /etc/munge/munge.key");
    lab.on_node("! pgrep -f 'slurmd|provision/agen[t]' -a | grep -v pgrep");
    let writes = "awk '{ print $5 }' /sys/block/vda/stat; lsblk -no MOUNTPOINT /dev/vda";
    assert_eq!(lab.on_node(writes), "0");
    assert_eq!(
        lab.on_node("mount -o ro /dev/vda3 /mnt; cat /mnt/root/kept"),
        "mine"
    );
    assert_eq!(lab.status()["batch"]["reason"], "provision: one-off boot");
    lab.on_node("systemd-run --on-active=1 systemctl reboot");
}

fn test_memory(lab: &Kept) {
    fs::create_dir(lab.path("inventory/files")).unwrap();
    fs::copy(MEMTEST, lab.path("inventory/files/memtest")).expect("run scripts/setup --vm");
    lab.edit(|site| {
        site["files"] = json!("files");
        site["boot_entries"] =
            json!({"memtest": {"kernel": "memtest", "kernel_args": ["console=ttyS0"]}});
    });
    lab.run(&["provision", "apply"]);
    boot_once(lab, "memtest");
    wait_until("the console shows the memory test", || {
        let console = fs::read(state().join("rehearsal/logs/qemu-n01.log")).unwrap();
        String::from_utf8_lossy(&console).contains("Memtest86+")
    });
}
