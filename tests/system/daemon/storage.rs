//! Which disks an `install` names, and when the head lets a node erase them.

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT, node_key};

use super::has;

const LOCAL: &str = "disk: {serial: S1}, local_partitions: [{mount: /tmp, size: rest}]";

fn with_local(keys: &str) -> String {
    SITE.replace("{boot: memory}", &format!("{{boot: memory, {keys}}}"))
}

/// A diskless boot that asks to erase, and then reports this of its local partitions. Returns
/// whether it was allowed to.
fn boot(blade: &Blade, id: &str, check: &str) -> bool {
    let window = blade.netboot().unwrap();
    let ask = |action, body| blade.as_root(&format!("{window}/{action}"), body);
    has(&ask("script", None).1, "\nLOCAL_MARK='local:");
    let erased = ask("erase", Some("disk vda")).0 == 200;
    let key = node_key(&ask("secrets", None).1);
    assert_eq!(ask("done", Some("")).0, 200);
    let report = format!("check local-partitions {check}\n{GOOD_REPORT}");
    blade.report_in(&key, id, &report);
    erased
}

#[test]
fn only_an_install_that_says_so_erases_a_diskless_nodes_disk_and_only_once() {
    let mut head = Head::serving(&with_local(LOCAL));
    let erases = |head: &Head, id, check| boot(&Blade::new(&head.nodes, 3), id, check);
    let prompt = "ERASE the disk with serial S1 and all that it holds, to make /tmp";
    assert!(!erases(&head, "unasked", "1 vda has no local partitions"));
    head.reaches("n03", "unhealthy", "vda has no local partitions");

    has(&head.messages("install n03 --yes", 0), prompt);
    head.restart();
    assert!(erases(&head, "made", "0"));
    head.reaches("n03", "ready", "");
    assert!(!erases(&head, "reboot", "0"));

    head.restart();
    let said = head.messages("install n03 --yes", 0);
    assert!(
        said.contains("stay as they are") && !said.contains("ERASE"),
        "{said}"
    );
    assert!(!erases(&head, "moved", "0"));

    assert!(!erases(&head, "new-disk", "1 vda has no local partitions"));
    has(&head.messages("install n03 --yes", 0), prompt);
    assert!(erases(&head, "made-again", "0"));

    head.apply(&with_local(&LOCAL.replace("rest", "9GiB")));
    assert!(!erases(&head, "edited", "0"));
    has(&head.messages("install n03 --yes", 0), prompt);
    head.apply(&with_local(&LOCAL.replace("rest", "8GiB")));
    assert!(!erases(&head, "edited-while-armed", "0"));
}

#[test]
fn a_rollout_never_erases_local_partitions_not_even_missing_ones() {
    let head = Head::serving(&with_local(LOCAL));
    let blade = Blade::new(&head.nodes, 3);
    boot(&blade, "first", "0");
    let said = head.messages("rollout start n03 --method reinstall --yes", 0);
    assert!(!said.contains("ERASE"), "{said}");
    head.reaches("n03", "armed", "");
    assert!(!boot(&blade, "second", "0"));
}

#[test]
fn the_prompt_names_each_member_and_a_change_of_one_disarms() {
    let mirror = "disk: {raid: 1, members: [{serial: S1}, /dev/disk/by-path/two]}";
    let site = SITE.replace("cpus: 1", &format!("cpus: 1\n    {mirror}"));
    let head = Head::serving(&site);
    has(
        &head.messages("install n01 --yes", 0),
        "ERASE 2 disks for RAID 1 (the disk with serial S1, /dev/disk/by-path/two) and install",
    );
    head.apply(&site.replace("by-path/two", "by-path/three"));
    head.reaches("n01", "declared", "its disk changed");
}
