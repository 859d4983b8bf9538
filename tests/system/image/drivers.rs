//! How a build packs the netboot's drivers. `tests/vm/staging.rs` has those of a real kernel.

use super::Site;
use super::tiny::IMPORTED;

/// A driver for a card and one for disks, each compressed by itself, and a modprobe that finds them.
const MODULES: &str = r#"cd tree/usr
drivers=lib/modules/6.10/kernel/drivers; mkdir -p $drivers/net/ethernet $drivers/ata
echo card | xz >$drivers/net/ethernet/card.ko.xz; echo disk | zstd >$drivers/ata/disk.ko.zst
echo 'for name; do find /lib/modules/ -name "$name.ko*" | sed "s/^/insmod /"; done' >>bin/modprobe"#;

#[test]
fn disk_drivers_are_packed_apart_and_in_xz_if_the_kernel_reads_that() {
    let site = Site::with_tree(IMPORTED);
    site.sh(MODULES);
    for (config, reader) in [("", "gzip"), ("CONFIG_RD_XZ=y", "xz")] {
        site.sh(&format!("echo {config} >tree/boot/config-6.10"));
        site.run(&["import", "base", "tree"]);
        let modules = site.in_newest(&format!(
            "for part in initrd disk-drivers; do
                echo $part; {reader} -d <../$part | cpio --quiet -i --to-stdout '*.ko*'
            done"
        ));
        assert_eq!(modules, "initrd\ncard\ndisk-drivers\ndisk\n");
    }
}
