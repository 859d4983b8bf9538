//! An install by UEFI, and the way to the disk with the network still first.

use std::fs;

use crate::rehearsal::{Kept, state};

fn installed_by(firmware: &str) -> Kept {
    let lab = Kept::start(&[("cpus: 1", &format!("cpus: 1\n    firmware: {firmware}"))]);
    let console = fs::read(state().join("rehearsal/logs/qemu-n01.log")).unwrap();
    assert!(String::from_utf8_lossy(&console).contains("n01 boots from its disk"));

    let entries = lab.on_node("efibootmgr");
    let after = |start: &str| entries.lines().find_map(|line| line.strip_prefix(start));
    let order = after("BootOrder: ").unwrap().split(',');
    let labels: Vec<_> = order.map(|one| after(&format!("Boot{one}* "))).collect();
    assert!(labels[0].unwrap().contains("PXEv4"), "{entries}");
    // At each start, OVMF moves all of the first device's entries to the front.
    let mut disks = labels.iter().flatten().filter(|one| !one.contains("MAC:"));
    assert!(disks.next().unwrap().starts_with("provision"), "{entries}");

    let fallback = lab.on_node("ls /boot/efi/EFI/BOOT");
    assert!(fallback.contains("BOOTX64.EFI") && !fallback.contains("fbx64"));
    lab.on_node("test -f /boot/grub/i386-pc/core.img");
    lab
}

#[test]
fn uefi_installs_by_ipxe_and_goes_on_to_its_disk() {
    let lab = installed_by("uefi");
    assert!(
        lab.run(&["provision", "log", "n01"])
            .contains("ipxe-x86_64.efi")
    );
}

#[test]
fn secure_boot_stays_enforced_from_the_install_to_the_disk() {
    let lab = installed_by("secure-boot");
    assert_eq!(lab.on_node("mokutil --sb-state"), "SecureBoot enabled");
}
