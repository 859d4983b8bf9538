//! Kickstarts with RAID and LVM, as Anaconda reads them after the pre section.

use super::hooks::{installing, run_section, validate_whole};
use super::machine::Machine;
use super::{assert_has, head, site, system};

const MEMBERS: &str = "members: [/dev/disk/by-path/ata1, {serial: Serial-sda}]";
const PARTITIONS: &str = "partitions: [{mount: /, size: 20GiB, filesystem: xfs, lvm: system},
      {mount: swap, size: 2GiB}, {mount: /var, size: rest, lvm: system}]";

/// The whole kickstart, or the node's reason.
fn kickstart(release: &str, disk: &str, partitions: &str, uefi: bool) -> Result<String, String> {
    let settings = format!("    disk: {disk}\n    {partitions}");
    let (head, answers) = installing(&site(&system(release), &settings));
    let machine = Machine::new(&head.nodes, release);
    if uefi {
        machine.write("/sys/firmware/efi/fw_platform_size", "64");
    }
    let outcome = run_section(&machine, &answers, "pre");
    assert_eq!(head.run("log n01").contains("erasing sdb"), outcome.is_ok());
    match outcome {
        Ok(()) => Ok(validate_whole(&machine, release, &answers)),
        Err(_) => Err(head.reaches("n01", "failed", "")["reason"].to_string()),
    }
}

#[test]
fn each_disk_of_a_mirror_gets_what_its_firmware_boots_from() {
    for (release, uefi) in [("rhel8", false), ("rhel9", true), ("rhel10", true)] {
        let whole = kickstart(
            release,
            &format!("{{raid: 1, {MEMBERS}}}"),
            PARTITIONS,
            uefi,
        )
        .unwrap();
        let firmware = match uefi {
            true => "shortname=winnt raid.esp.1 raid.esp.2\n",
            false => "\npart biosboot.2 --fstype=biosboot --ondisk=sda --size=1\n",
        };
        let parts = [
            firmware,
            "\nignoredisk --only-use=sdb,sda\nclearpart --all --initlabel --drives=sdb,sda\n",
            "\npart raid.boot.1 --ondisk=sdb --size=1156\n",
            "\npart raid.pv-system.2 --ondisk=sda --size=1 --grow\n",
            "\nraid /boot --level=1 --device=boot --fstype=ext4 raid.boot.1 raid.boot.2\n",
            "\nraid pv.system --level=1 --device=pv-system raid.pv-system.1 raid.pv-system.2\n",
            "\nvolgroup system --pesize=4096 pv.system\n",
            "\nlogvol / --vgname=system --name=root --fstype=xfs --size=20480\n",
        ];
        assert_has(&whole, &parts);
        assert!(!whole.contains("\nreqpart"));
    }
}

#[test]
fn a_stripe_shares_each_size_and_mirrors_boot() {
    let whole = kickstart(
        "rhel9",
        &format!("{{raid: 0, {MEMBERS}}}"),
        PARTITIONS,
        false,
    )
    .unwrap();
    let parts = [
        "\npart raid.swap.2 --ondisk=sda --size=1156\n",
        "\nraid swap --level=0 ",
        "\nraid /boot --level=1 ",
    ];
    assert_has(&whole, &parts);
}

#[test]
fn a_group_on_one_disk_has_a_plain_boot() {
    let whole = kickstart("rhel9", "/dev/disk/by-path/ata1", PARTITIONS, false).unwrap();
    let parts = [
        "\nreqpart\npart /boot --fstype=ext4 --size=1024\n",
        "\npart pv.system --size=1 --grow\nvolgroup system ",
    ];
    assert_has(&whole, &parts);
}

#[test]
fn nothing_is_erased_unless_every_member_will_do() {
    let mirror = format!("{{raid: 1, {MEMBERS}}}");
    for (disk, partitions, why) in [
        (
            mirror.replace("-sda", "-sdb"),
            PARTITIONS,
            "are the same disk",
        ),
        (mirror.replace("-sda", "-sdz"), PARTITIONS, "is absent"),
        (
            mirror.clone(),
            &PARTITIONS.replace("2GiB", "200GiB"),
            "do not fit",
        ),
        (
            "/dev/disk/by-path/ata1".into(),
            &PARTITIONS.replace("20GiB", "200GiB"),
            "do not fit",
        ),
    ] {
        assert_has(
            &kickstart("rhel9", &disk, partitions, false).unwrap_err(),
            &[why],
        );
    }
}

#[test]
fn a_sites_own_template_may_not_drop_a_mirror_or_a_group() {
    for (disk, key) in [
        (format!("{{raid: 1, {MEMBERS}}}"), "raid"),
        ("/dev/sda".into(), "lvm"),
    ] {
        let head = head(&site(
            &system("rhel9"),
            &format!("    disk: {disk}\n    {PARTITIONS}"),
        ));
        head.write("templates/kickstart-disk.tera", "autopart\n");
        let said = head.messages("check", 1);
        assert_has(&said, &[&format!("ignores their `{key}`")]);
    }
}
