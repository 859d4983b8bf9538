//! Which drivers and tools go into a node's initrd, and which it is left to fetch.

use std::fs;
use std::process::Command;

use provision::image::Images;
use serde_json::{Value, json};
use testkit::head::{Head, SITE};
use testkit::simulators::blade::HEAD_URL;

use super::has;

/// A head whose build has these drivers in its initrd, and both further parts. Returns the build's hash.
fn head_with(drivers: &[u8]) -> (Head, String) {
    let mut head = Head::stopped(SITE);
    let hash = Images::new(&head.path("state")).list().unwrap()[0]
        .hash
        .clone();
    let file = |name: &str| format!("state/images/{hash}/{name}");
    let manifest = fs::read(head.path(&file("manifest.json"))).unwrap();
    let mut manifest: Value = serde_json::from_slice(&manifest).unwrap();
    manifest["image"]["extras"] = json!({
        "disk-drivers": {"sha256": "d1", "size": 9},
        "excerpt": {"sha256": "e2", "size": 10},
    });
    head.write(&file("manifest.json"), manifest.to_string());
    head.write(&file("initrd"), drivers);
    head.write(&file("disk-drivers"), "FOR DISKS");
    head.write(&file("excerpt"), "AN EXCERPT");
    head.write("state/netboot/tools-3/x86_64/start", "TOOLS IN GZIP");
    head.write("state/netboot/tools-3/x86_64/start.xz", "TOOLS IN XZ");
    head.start();
    (head, hash)
}

fn part(head: &Head, hash: &str, name: &str) -> String {
    let mut curl = Command::new("curl");
    curl.args([
        "-sf",
        "--noproxy",
        "*",
        &format!("{HEAD_URL}/images/{hash}/{name}"),
    ]);
    String::from_utf8_lossy(&head.nodes.run(|| curl.output().unwrap()).stdout).into()
}

#[test]
fn the_disk_drivers_are_left_to_fetch_unless_the_site_has_its_own_script() {
    let (head, hash) = head_with(b"net");
    let initrd = part(&head, &hash, "initrd");
    assert!(initrd.starts_with("net\0TOOLS IN GZIP"), "{initrd}");
    has(&initrd, "disk-drivers d1 9\nexcerpt e2 10\n");
    assert_eq!(part(&head, &hash, "disk-drivers"), "FOR DISKS");
    assert_eq!(part(&head, &hash, "excerpt"), "AN EXCERPT");
    assert_eq!(part(&head, &hash, "manifest.json"), "");

    head.write("templates/install.tera", "dd if=/dev/zero of=/dev/sda\n");
    head.apply(&format!("{SITE}templates: templates/\n"));
    let initrd = part(&head, &hash, "initrd");
    assert!(initrd.starts_with("net\0FOR DISKS\0\0\0TOOLS"), "{initrd}");
    assert!(!initrd.contains("disk-drivers d1"));
    has(&initrd, "excerpt e2 10\n");
}

#[test]
fn a_kernel_that_reads_its_drivers_in_xz_gets_the_tools_in_xz() {
    let (head, hash) = head_with(b"\xfd7zXZ\0.");
    has(&part(&head, &hash, "initrd"), ".\0TOOLS IN XZ\0");
}
