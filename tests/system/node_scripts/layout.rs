//! Partitioning with the real tools, on a loop device over a sparse file.

use std::fs::File;
use std::process::Command;

use tempfile::TempDir;
use testkit::succeed;

use super::{FAIL, assert_refused, outcome, shell_with};

const FIRST: &str = "/ 104857600 ext4 erase\nswap 33554432 swap erase\n/scratch rest ext4 keep";

struct Disk {
    work: TempDir,
    device: String,
}

impl Disk {
    fn blank(sector: u32) -> Self {
        let work = tempfile::tempdir().unwrap();
        let file = work.path().join("disk");
        File::create(&file).unwrap().set_len(512 << 20).unwrap();
        let mut attach = Command::new("losetup");
        attach.args([
            "--find",
            "--show",
            "--partscan",
            &format!("--sector-size={sector}"),
        ]);
        let device = succeed(attach.arg(file)).trim().to_owned();
        Self { work, device }
    }

    fn run(&self, partitions: &str, script: &str) -> Result<String, String> {
        let files = [
            "keep.sh",
            "raid.sh",
            "lvm.sh",
            "leftovers.sh",
            "layout.sh",
            "local.sh",
        ];
        let mut shell = shell_with(&files, &format!("{FAIL}{script}"));
        shell.current_dir(&self.work).env("WORK", self.work.path());
        // The last word of a line may also stand for `keep: false`, or for `erase_foreign` too.
        let marked = |word| {
            let lines = partitions.lines().filter(|line| line.ends_with(word));
            Vec::from_iter(lines.filter_map(|line| line.split(' ').next())).join(" ")
        };
        shell.env("GIVEN_UP", marked("discard"));
        shell.env("ERASES_FOREIGN", marked("claim"));
        let partitions = partitions.replace("discard", "erase");
        shell.env("PARTITIONS", partitions.replace("claim", "keep"));
        outcome(shell.env("DISK", &self.device))
    }

    /// Returns the fstab.
    fn install(&self, partitions: &str) -> Result<String, String> {
        self.run(
            partitions,
            "plan_layout $DISK 50000000; write_layout $DISK; print_fstab $DISK",
        )
    }

    fn sh(&self, script: &str) -> String {
        self.run("", script).unwrap()
    }

    /// A disk and its partitions are cached apart, and stay so while udev has one open.
    fn checksum(&self, device: &str) -> String {
        self.sh(&format!(
            "blockdev --flushbufs ${{DISK}}p* $DISK; cksum <{device}"
        ))
    }

    /// The bytes of a partition, and its entry in the table.
    fn fingerprint(&self, number: u32) -> String {
        let entry = format!("partx -g -r -n {number} -o START,SECTORS,UUID $DISK");
        self.checksum(&format!("${{DISK}}p{number}")) + &self.sh(&entry)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("losetup")
            .args(["--detach", &self.device])
            .status();
    }
}

#[test]
fn the_layout_follows_the_profile_after_the_two_boot_partitions() {
    let disk = Disk::blank(512);
    disk.sh("mkfs.ext4 -q $DISK");
    let fstab = disk.install(&FIRST.replace("keep", "claim")).unwrap();
    assert_eq!(
        disk.sh("sfdisk --verify $DISK >/dev/null; partx -g -r -o NAME,SIZE $DISK"),
        "bios-boot 1M\nesp 256M\nerase:/ 100M\nerase:swap 32M\nkeep:/scratch 121M"
    );
    let bios_boot = disk.sh("sfdisk --part-type $DISK 1");
    assert_eq!(bios_boot, "21686148-6449-6E6F-744E-656564454649");
    let uuid = |number| disk.sh(&format!("blkid -p -s UUID -o value ${{DISK}}p{number}"));
    let expected = [
        format!("UUID={} / ext4 defaults 0 1", uuid(3)),
        format!("UUID={} /boot/efi vfat umask=0077,nofail 0 0", uuid(2)),
        format!("UUID={} /scratch ext4 defaults 0 2", uuid(5)),
        format!("UUID={} none swap sw 0 0", uuid(4)),
    ];
    assert_eq!(fstab, expected.join("\n"));
}

#[test]
fn a_kept_partition_is_untouched_by_a_reinstall() {
    for sector in [512, 4096] {
        let disk = Disk::blank(sector);
        disk.install(FIRST).unwrap();
        let (root, scratch) = (disk.fingerprint(3), disk.fingerprint(5));
        disk.install(FIRST).unwrap();
        assert_ne!(disk.fingerprint(3), root);
        assert_eq!(disk.fingerprint(5), scratch);
        // It stays where it is when the partitions before it shrink.
        disk.install("/ 83886080 ext4 erase\n/scratch rest ext4 keep")
            .unwrap();
        assert_eq!(disk.fingerprint(4), scratch);
    }
}

#[test]
fn a_layout_that_cannot_keep_it_stops_before_anything_is_written() {
    let disk = Disk::blank(512);
    disk.install(FIRST).unwrap();
    let before = disk.checksum("$DISK");
    for (partitions, why) in [
        (
            &*FIRST.replace("104857600", "125829120"),
            "would end at 410 MiB",
        ),
        (&FIRST.replace("rest", "67108864"), "121 MiB, not 64 MiB"),
        (
            &FIRST.replace("ext4 keep", "xfs keep"),
            "holds ext4, not xfs",
        ),
        (&FIRST.replace("/scratch", "/data"), "no longer among"),
        ("/ rest ext4 erase", "no longer among"),
        (&FIRST.replace("keep", "erase"), "no longer among"),
    ] {
        assert_refused(disk.install(partitions), &["cannot keep /scratch", why]);
    }
    assert_eq!(disk.checksum("$DISK"), before);

    let scratch = disk.fingerprint(5);
    disk.install(&FIRST.replace("keep", "discard")).unwrap();
    assert_ne!(disk.fingerprint(5), scratch);
    disk.install("/ rest ext4 erase").unwrap();
}

#[test]
fn a_long_mount_point_is_kept_too() {
    let disk = Disk::blank(512);
    let partitions = FIRST.replace("/scratch", "/srv/données/of/a/project/with/a/long/name");
    disk.install(&partitions).unwrap();
    let kept = disk.fingerprint(5);
    disk.install(&partitions).unwrap();
    assert_eq!(disk.fingerprint(5), kept);
}

#[test]
fn an_interrupted_install_leaves_nothing_that_blocks_the_next() {
    let disk = Disk::blank(512);
    // Its file systems show through the new table until they are replaced.
    disk.install("/ rest ext4 erase").unwrap();
    let dying = "wipefs() { [ $3 = --force ]; }; plan_layout $DISK 1; write_layout $DISK";
    disk.run(FIRST, dying).unwrap_err();
    assert_eq!(disk.sh("partx -g $DISK | wc -l"), "5");
    disk.install(FIRST).unwrap();
}

#[test]
fn a_layout_that_does_not_fit_is_refused() {
    let disk = Disk::blank(512);
    for (partitions, why) in [
        ("/ 1073741824 ext4 erase", "do not fit: /"),
        (
            "/ 262144000 ext4 erase\n/scratch rest ext4 erase",
            "do not fit: /scratch",
        ),
        ("/ 33554432 ext4 erase", "the image needs 59 MiB"),
    ] {
        assert_refused(disk.install(partitions), &[why]);
    }
    assert_eq!(disk.sh("wipefs $DISK"), "");
}

#[test]
fn a_partition_that_a_kickstart_keeps_is_not_erased() {
    let disk = Disk::blank(512);
    disk.sh("echo ,64M | sfdisk -q --no-reread --no-tell-kernel $DISK
        mkfs.ext4 -qF -E offset=1048576 -L $(keep_label /scratch) $DISK 64M");
    assert_refused(disk.install(FIRST), &["cannot keep /scratch", "kickstart"]);
    assert_refused(
        disk.install("/ rest ext4 erase"),
        &["labelled keep-", "no longer among the `partitions`"],
    );
    disk.install(&FIRST.replace("keep", "discard")).unwrap();
}

#[test]
fn data_that_another_tool_left_is_not_erased_for_a_partition_that_is_to_be_kept() {
    let table = |label| {
        format!(
            "echo 400M,64M | sfdisk -q --label {label} --no-reread --no-tell-kernel $DISK
            mkfs.ext4 -qF -E offset=419430400 $DISK 64M"
        )
    };
    for (layout, found) in [
        (&*table("gpt"), "p1 (ext4)"),
        (&table("dos"), "p1 (ext4)"),
        ("mkfs.xfs -q $DISK", " (xfs)"),
        (r"printf 'LUKS\272\276\0\1' >$DISK", " (crypto_LUKS)"),
    ] {
        let disk = Disk::blank(512);
        disk.sh(layout);
        let before = disk.sh("cksum <$DISK");
        let parts = ["cannot keep /scratch", "erase_foreign", found];
        assert_refused(disk.install(FIRST), &parts);
        assert_eq!(disk.sh("cksum <$DISK"), before);

        // Either word gives it up, and what the install makes is then kept.
        let word = if found.contains("ext4") {
            "claim"
        } else {
            "discard"
        };
        disk.install(&FIRST.replace("keep", word)).unwrap();
        let scratch = disk.fingerprint(5);
        disk.install(&FIRST.replace("keep", "claim")).unwrap();
        assert_eq!(disk.fingerprint(5), scratch);
    }

    let disk = Disk::blank(512);
    disk.sh(&table("gpt"));
    assert_refused(disk.install(FIRST), &["the GPT name keep:/scratch"]);
    disk.sh("sfdisk -q --no-reread --no-tell-kernel --part-label $DISK 1 keep:/scratch");
    let contents = "dd if=$DISK bs=1M skip=400 count=64 status=none | cksum";
    let before = disk.sh(contents);
    disk.install(FIRST).unwrap();
    assert_eq!(disk.sh(contents), before);
    assert_eq!(
        disk.sh("partx -g -r -n 5 -o NAME,SIZE $DISK"),
        "keep:/scratch 64M"
    );
}

#[test]
fn of_two_partitions_with_one_mark_neither_is_erased() {
    let disk = Disk::blank(512);
    disk.install(FIRST).unwrap();
    disk.sh("sfdisk -q --no-reread --no-tell-kernel --part-label $DISK 3 keep:/scratch");
    assert_refused(disk.install(FIRST), &["two partitions are marked"]);
}

#[test]
fn members_get_one_table_that_fits_the_smallest_and_each_is_guarded() {
    let (large, small) = (Disk::blank(512), Disk::blank(512));
    small.sh("truncate -s 500M disk; losetup --set-capacity $DISK");
    let layout = "/ 104857600 ext4 erase 0 root\ng rest lvm erase 1 pv-g";
    let plan = |other: &Disk, volume: &str| {
        let script = format!(
            "MEMBERS='1 2' VOLUMES='g x /x {volume} ext4'; plan_layout \"$DISK {0}\" 1
            write_table $DISK; write_table {0}",
            other.device
        );
        large.run(layout, &script)
    };
    assert_refused(
        plan(&small, "209715200"),
        &["/x needs 200 MiB", "has 151 MiB left"],
    );
    assert_refused(
        plan(&Disk::blank(4096), "rest"),
        &["sectors of different sizes"],
    );
    small.install(FIRST).unwrap();
    assert_refused(plan(&small, "rest"), &["cannot keep /scratch"]);
    assert_eq!(large.sh("wipefs $DISK"), "");

    small.install(&FIRST.replace("keep", "discard")).unwrap();
    plan(&small, "rest").unwrap();
    for disk in [&large, &small] {
        let table = disk.sh("partx -g -r -o SIZE,TYPE $DISK | cut -d - -f 1");
        assert_eq!(
            table,
            "1M 21686148\n256M c12a7328\n54M a19d880f\n187M a19d880f"
        );
    }
}

/// A diskless boot, with the head's answer to `erase`. Returns the fault, or else the mode and the
/// names in /tmp, to which it then adds one.
fn boot_diskless(disk: &Disk, mark: &str, answer: bool) -> String {
    let script = format!(
        r#"ROOT=$WORK/root LOCAL_MARK=local:{mark} http_error=refused
        rm -rf root; mkdir -p root/tmp/of-image; chmod 1777 root/tmp
        for name in load_disk_tools start_udev udevadm step refuse_same_disks describe_disks; do
            eval "$name() {{ :; }}"
        done
        fail() {{ echo "$*" >$WORK/reason; exit 1; }}
        choose_disk() {{ disk=${{DISK##*/}}; }}
        tell() {{ {answer}; }}
        start_local_partitions >/dev/null
        ! cat root/etc/provision/local-fault || exit 0
        trap 'umount root/tmp' EXIT
        echo $(stat -c %a root/tmp) $(ls root/tmp)
        touch root/tmp/mine"#
    );
    disk.run("/tmp rest ext4 erase", &script).unwrap()
}

#[test]
fn local_partitions_are_made_once_and_only_with_the_heads_leave() {
    let disk = Disk::blank(512);
    let fault = boot_diskless(&disk, "a", false);
    assert!(
        fault.contains("has no local partitions. To ERASE"),
        "{fault}"
    );
    assert_eq!(disk.sh("wipefs $DISK"), "");

    assert_eq!(boot_diskless(&disk, "a", true), "1777 lost+found of-image");
    let table = disk.sh("sfdisk --dump $DISK");
    let used = "1777 lost+found mine of-image";
    for answer in [false, true] {
        assert_eq!(boot_diskless(&disk, "a", answer), used);
    }
    let fault = boot_diskless(&disk, "b", false);
    assert!(fault.contains("other local partitions"), "{fault}");
    assert_eq!(boot_diskless(&disk, "a", false), used);
    assert_eq!(disk.sh("sfdisk --dump $DISK"), table);

    disk.sh("wipefs -q -a ${DISK}p2");
    let fault = boot_diskless(&disk, "a", true);
    assert!(fault.contains("for /tmp, holds no ext4"), "{fault}");
    assert_eq!(disk.sh("sfdisk --dump $DISK"), table);
    assert_eq!(boot_diskless(&disk, "b", true), "1777 lost+found of-image");
}
