//! RAID sets, volume groups and local partitions.

use serde_json::{Value, json};

use super::*;

const MIRROR: &str = "disk: {raid: 1, members: [{serial: a}, /dev/disk/by-path/b]}";

fn site(keys: &str) -> String {
    format!(
        "images: {{base: {{release: bookworm}}}}
systems:
  s: {{installer: image, image: base, arch: x86_64}}
  f12: {{installer: kickstart, release: f12, arch: x86_64, kernel: k, initrd: i, repos: r}}
  di: {{installer: preseed, release: bookworm, arch: x86_64, kernel: k, initrd: i, repos: r}}
  power: {{installer: kickstart, release: rhel9, arch: ppc64le, kernel: k, initrd: i, repos: r}}
repos: {{r: {{type: files, dir: r}}}}
files: files
profiles: {{p: {{system: s}}}}
nodes: {{n1: {{address: 10.0.0.11, profile: p, {keys}}}}}"
    )
}

fn settings(keys: &str) -> Settings {
    (*cluster(&site(keys)).nodes()[0].settings).clone()
}

/// `NAME MIB RAID VOLUME...` for each area.
fn outline(keys: &str) -> Vec<String> {
    let layout = json!(settings(keys).layout());
    let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let areas = layout.as_array().unwrap().iter().map(|area| {
        let size = area["size"].as_u64().map(|size| (size >> 20).to_string());
        let mut words = vec![
            word(&area["name"]),
            size.unwrap_or("rest".into()),
            word(&area["raid"]),
        ];
        words.extend(
            area["volumes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| word(&it["name"])),
        );
        words.join(" ")
    });
    areas.collect()
}

#[test]
fn a_root_that_a_loader_cannot_read_gets_a_boot_partition() {
    let stripe = MIRROR.replace("raid: 1", "raid: 0");
    assert_eq!(outline(MIRROR), ["root rest 1"]);
    assert_eq!(outline(&stripe), ["boot 1024 1", "root rest 0"]);
    let own = "partitions: [{mount: /boot, size: 500MiB}, {mount: /, size: rest}]";
    assert_eq!(
        outline(&format!("{stripe}, {own}")),
        ["boot 500 1", "root rest 0"]
    );
    let lvm = "partitions: [{mount: /, size: rest, lvm: g}]";
    assert_eq!(outline(lvm), ["boot 1024 -", "pv-g rest - root"]);
}

#[test]
fn each_group_holds_its_volumes_under_names_of_their_own() {
    let keys = "partitions: [{mount: /root, size: 101MiB, lvm: a}, {mount: /, size: 9GiB},
        {mount: swap, size: 1GiB, lvm: b}, {mount: swap, size: 1GiB, lvm: b},
        {mount: /snapshots, size: 1GiB, lvm: b}, {mount: /var/log, size: rest, lvm: a}]";
    let expected = [
        "root 9216 -",
        "pv-b 3104 - swap swap2 fs-snapshots",
        "pv-a rest - root var-log",
    ];
    assert_eq!(outline(keys), expected);
}

#[test]
fn the_mark_on_nodes_disks_follows_only_the_layout() {
    let mark = |keys: &str| settings(&format!("boot: memory, {keys}")).local_mark();
    let tmp = "local_partitions: [{mount: /tmp, size: rest, filesystem: xfs}]";
    assert_eq!(mark(tmp).unwrap(), "local:b6c3365d79bd431f");
    assert_eq!(mark(&format!("{tmp}, disk: {{serial: a}}")), mark(tmp));
    assert_eq!(mark(&tmp.replace("xfs", "xfs, keep: true")), mark(tmp));
    assert_ne!(mark(&format!("{tmp}, {MIRROR}")), mark(tmp));
    assert_ne!(mark(&tmp.replace("xfs", "ext4")), mark(tmp));
    assert_eq!(mark("cpus: 1"), None);
}

#[test]
fn a_raid_set_is_checked_by_the_names_of_its_members() {
    let checks = settings(&MIRROR.replace("serial: a", "serial: \"a'b\"")).checks;
    let command =
        r"has_whole_arrays '/ /boot /boot/efi' 'the disk with serial a'\''b' '/dev/disk/by-path/b'";
    assert_eq!(checks[Disk::RAID_CHECK], command);
    assert!(settings("disk: {serial: a}").checks.is_empty());
}

#[test]
fn a_layout_that_cannot_work_is_refused() {
    let members = |list| format!("disk: {{raid: 1, members: [{list}]}}");
    let second = |keys| format!("partitions: [{{mount: /, size: 9GiB}}, {{size: 1GiB, {keys}}}]");
    let local = |mount| format!("boot: memory, local_partitions: [{{mount: {mount}, size: rest}}]");
    for (keys, cause) in [
        ("disk: {raid: 1}".into(), "needs both `raid` and `members`"),
        (MIRROR.replace("raid: 1", "raid: 5"), "`0` or `1`"),
        (
            MIRROR.replace("raid: 1", "raid: 1, size: 1TB"),
            "names one disk",
        ),
        (members("{serial: a}"), "from 2 to 24"),
        (
            members("{serial: a}, {serial: A, size: 1TB}"),
            "the same disk",
        ),
        (members("{size: 1TB}, {size: 1TB}"), "the same disk"),
        (members("{serial: a}, /dev/nvme0n1"), "cannot be a member"),
        (
            format!("{MIRROR}, {}", second("mount: /x, keep: true")),
            "cannot `keep` one",
        ),
        (
            second("mount: /x, keep: true, lvm: g"),
            "cannot `keep` a logical volume",
        ),
        (
            second("mount: /boot, lvm: g"),
            "read /boot from a logical volume",
        ),
        (
            second("mount: /x, lvm: mapper"),
            "a name for a volume group",
        ),
        (local("/"), "has / from its image"),
        (local("/usr/local"), "has /usr/local from its image"),
        (
            local("/tmp").replace("memory", "disk"),
            "no effect on a node with `boot: disk`",
        ),
        (
            format!("{}, files: {{/tmp/a: b}}", local("/tmp")),
            "cannot write below /tmp",
        ),
        (
            format!("system: f12, {MIRROR}"),
            "Fedora 12's installer cannot be given a layout with RAID",
        ),
        (
            format!("system: di, {}", second("mount: /x, lvm: g")),
            "preseed cannot be given a layout with LVM",
        ),
        (
            format!("system: power, {MIRROR}"),
            "only one disk of a RAID set",
        ),
    ] {
        let errors = errors(&site(&keys));
        assert!(
            errors.len() == 1 && errors[0].contains(cause),
            "{keys}: {errors:#?}"
        );
    }
}
