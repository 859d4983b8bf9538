//! An image for another processor than the head's.

use std::path::Path;

use crate::rehearsal::{Kept, provision, small_inventory};

#[test]
fn an_arm64_image_is_built_here_installed_and_runs_a_job() {
    let inventory = small_inventory(&[("arch: x86_64", "arch: aarch64")]);
    // The other scenarios' snapshot has no packages for it.
    let state = Path::new(env!("CARGO_TARGET_TMPDIR")).join("lab-arm64");
    let lab = Kept::of(&mut provision(
        &state,
        inventory.path(),
        &["rehearse", "n01"],
    ));
    assert_eq!(lab.run(&["srun", "uname", "-m"]), "aarch64");
    assert_eq!(lab.on_node("findmnt -n -o FSTYPE /"), "ext4");
    lab.on_node("efibootmgr | grep -q provision && test -f /boot/efi/EFI/BOOT/BOOTAA64.EFI");
}
