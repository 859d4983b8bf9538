//! The excerpt of a large root, with which a node that has little memory checks the image.

use super::Site;
use super::tiny::IMPORTED;

const KEPT: &str = "boot/efi/EFI/x/shimx64.efi etc/large usr/lib/modules/6.10/large.ko \
    usr/sbin/raid-tool var/lib/rpm/large";
const LEFT_OUT: &str = "opt/small usr/lib/firmware/card usr/lib/libbig.so usr/lib/libstatic.a \
    usr/local/cuda-12/bin/nvcc usr/share/man/page";

#[test]
fn only_a_root_with_much_bulk_gets_an_excerpt_and_stays_whole() {
    let site = Site::with_tree(IMPORTED);
    site.sh(&format!(
        "cd tree; for file in {KEPT} {LEFT_OUT}; do mkdir -p ${{file%/*}}; echo $file >$file; done
        truncate -s 33M etc/large usr/lib/modules/6.10/large.ko var/lib/rpm/large usr/lib/libbig.so"
    ));
    site.run(&["import", "base", "tree"]);
    assert!(site.newest()["extras"]["excerpt"].is_null());

    site.sh("truncate -s 256M tree/usr/lib/libbig.so");
    site.run(&["import", "base", "tree"]);
    let excerpt = &site.newest()["extras"]["excerpt"];
    let seen = site.in_newest(&format!(
        "ls {KEPT} {LEFT_OUT} >/dev/null; cd ..; sha256sum <excerpt | cut -c -64; stat -c %s excerpt
        unsquashfs -q -n -d part excerpt >&2; cd part; test ! -e usr/lib/firmware
        chroot . sh -c 'for file in {KEPT} {LEFT_OUT}; do [ ! -e $file ] || echo $file; done'"
    ));
    let (sha256, size) = (excerpt["sha256"].as_str().unwrap(), &excerpt["size"]);
    let kept = KEPT.replace(' ', "\n");
    assert_eq!(seen, format!("{sha256}\n{size}\n{kept}\n"));
}
