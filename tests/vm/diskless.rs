use crate::rehearsal::{Kept, wait_until};

#[test]
fn a_diskless_node_boots_by_pxelinux_and_comes_back_fresh_after_a_reboot() {
    let mut lab = Kept::start(&[
        ("boot: disk", "boot: memory"),
        ("profile: compute}", "profile: compute, partitions: null}"),
        ("arch: x86_64", "arch: x86_64, loader: pxelinux"),
        ("mountpoint -q /scratch", "test -w /tmp"),
    ]);
    assert_eq!(lab.on_node("findmnt -n -o FSTYPE /"), "overlay");
    // Only pxelinux adds this argument.
    assert!(lab.on_node("cat /proc/cmdline").contains("BOOT_IMAGE="));
    lab.on_node("touch /root/lost");
    lab.reboot();
    assert_eq!(lab.on_node("ls /root"), "");

    lab.process.kill().unwrap();
    wait_until("the lab has ended with its process", || {
        !lab.attempt(&["true"]).status.success()
    });
}
