//! Two children of one image: one with NetworkManager, and one with a driver that DKMS has built.

use crate::rehearsal::{Kept, rehearse, small_inventory, wait_until};

const IMAGES: &str = concat!(
    "  managed: {extends: base, packages+: [network-manager, iputils-ping]}
  driver:
    extends: base
    packages+: [dkms, linux-headers-amd64, iputils-ping]
    files: {/usr/src/greeting-1.0: {copy: ",
    env!("CARGO_MANIFEST_DIR"),
    "/tests/vm/bond/driver}}
    run: dkms install greeting/1.0 -k \"$KERNEL\"
    needs_modules: [greeting]

systems:
  managed: {installer: image, image: managed, arch: x86_64}"
);
const NODES: &str = r#"overrides:
  "n[01-02]":
    boot: memory
    memory: 2GiB
    partitions: null
    checks: null
    interfaces:
      bond0: {ports: [boot, eno2]}
      data: {vlan: 8, parent: bond0, address: "10.8.0.{n}"}
  n01: {kernel_modules: {greeting: true}}
  n02: {system: managed}
batch:"#;

#[test]
fn nodes_talk_over_a_bond_and_a_vlan_under_both_network_managers() {
    let inventory = small_inventory(&[
        ("\nrepos:", "  data: {subnet: 10.8.0.0/24}\n\nrepos:"),
        ("image: base", "image: driver"),
        ("\nsystems:", IMAGES),
        ("\nbatch:", NODES),
    ]);
    let lab = Kept::of(&mut rehearse(inventory.path()));
    let built_for = "cat /sys/module/greeting/parameters/built_for";
    assert_eq!(lab.on_node(built_for), lab.on_node("uname -r"));

    let managers = "systemctl is-active systemd-networkd NetworkManager; :";
    assert_eq!(lab.on("n01", managers), "active\ninactive");
    assert_eq!(lab.on("n02", managers), "inactive\nactive");
    for (node, other) in [("n01", "10.8.0.2"), ("n02", "10.8.0.1")] {
        let ports = lab.on(node, "cat /sys/class/net/bond0/bonding/slaves");
        assert_eq!(ports.split(' ').count(), 2, "{ports}");
        let vlan = lab.on(node, "cat /proc/net/vlan/config");
        assert!(vlan.replace(' ', "").contains("data|8|bond0"), "{vlan}");
        let ping = ["ping", "-c1", "-w30", "-I", "data", other];
        lab.run(&[&["srun", "-w", node], &ping[..]].concat());
    }

    // Whichever port a bond has chosen, it loses that one.
    for [down, up] in [["nic0", "nic1"], ["nic1", "nic0"]] {
        for machine in 0..2 {
            let (up, down) = (format!("set_link {up} on"), format!("set_link {down} off"));
            lab.monitor(machine, &[&up, &down]);
        }
        wait_until("they still talk", || {
            let ping = [
                "ssh",
                "-oConnectTimeout=20",
                "n01",
                "ping -c1 -w10 10.8.0.2",
            ];
            lab.attempt(&ping).status.success()
        });
    }
}
