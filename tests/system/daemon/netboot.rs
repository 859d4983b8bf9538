//! The initrd that a node gets, which the head makes of a build's drivers and its own tools.

use std::fs;

use testkit::head::{Head, IMAGE_PART, SITE};
use testkit::simulators::blade::{Blade, downloads};

use super::has;

/// The bodies of a diskless node's initrd and disk tools.
fn served(head: &Head) -> [String; 2] {
    let blade = Blade::new(&head.nodes, 3);
    let script = blade.boot_script();
    let mut urls = downloads(&script);
    let initrd = urls.find(|url| url.ends_with("/initrd")).unwrap();
    [initrd, &initrd.replace("/initrd", "/disk-tools")].map(|url| {
        let (status, body) = blade.as_user(url, None);
        assert_eq!(status, 200, "{url}");
        body
    })
}

#[test]
fn a_stored_build_gets_the_heads_present_tools_and_scripts() {
    let mut head = Head::serving(SITE);
    for tools in ["old", "newer"] {
        head.kill();
        head.write(
            "state/netboot/tools-3/x86_64/start",
            format!("{tools} start"),
        );
        head.write("state/netboot/tools-3/x86_64/disk", format!("{tools} disk"));
        head.start();
        let [initrd, disk_tools] = served(&head);
        assert_eq!(disk_tools, format!("{tools} disk"));
        assert!(initrd.starts_with(IMAGE_PART));
        // The kernel looks for each archive at a multiple of four, and the last one wins.
        let places = [&*format!("{tools} start"), "070701"].map(|it| initrd.find(it).unwrap());
        assert!(
            places.is_sorted() && places.iter().all(|at| at % 4 == 0),
            "{places:?}"
        );
        has(&initrd, include_str!("../../../templates/node/init"));
        let kept = fs::read_dir(head.path("state/netboot/initrds")).unwrap();
        assert_eq!(kept.count(), 1);
    }
}
