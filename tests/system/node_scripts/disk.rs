//! Choosing the disk, on a made-up /sys and /dev.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::{FAIL, assert_refused, outcome, shell_with};

const GIB: u64 = 1 << 30;
const SYSTEM: &str = "pci0/ata1/host0/target0";
const DATA: &str = "pci0/ata2/host1/target1";
const VIRTUAL_MEDIA: &str = "pci0/usb1/1-1/host2/target2";
const SYSTEM_PATH: &str = "/dev/disk/by-path/pci0-ata1-host0-target0";

struct Machine(TempDir);

impl Machine {
    /// Each disk is a kernel name, a place below /sys/devices and a size in GiB.
    fn with(disks: &[(&str, &str, u64)]) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        let root = machine.0.path();
        machine.write("sys/block/loop0/size", "999999");
        fs::create_dir_all(root.join("dev/disk/by-path")).unwrap();
        for (name, place, gib) in disks {
            let block = format!("sys/devices/{place}/block/{name}");
            let link = format!("dev/disk/by-path/{}", place.replace('/', "-"));
            let udev = format!(
                "DEVLINKS=/{link}\nID_WWN=0x5000c5{gib:04}\nID_SERIAL=Model_S{gib}\nID_SERIAL_SHORT=S{gib}"
            );
            machine.write(&format!("{block}/size"), &(gib * GIB / 512).to_string());
            machine.write(&format!("{block}/udev"), &udev);
            machine.write(&format!("dev/{name}"), "");
            symlink("../..", root.join(&block).join("device")).unwrap();
            symlink(root.join(block), root.join("sys/block").join(name)).unwrap();
            symlink(format!("../../{name}"), root.join(link)).unwrap();
        }
        machine
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// `settings` is shell, which may define `each_pause`.
    fn choose(&self, settings: &str) -> Result<String, String> {
        let script = format!(
            r#"{FAIL}sys=$(pwd -P)/sys dev=$(pwd -P)/dev now=0
            DISK_PATH= DISK_WWN= DISK_SERIAL= DISK_SIZE=
            udevadm() {{ [ "$1" = settle ] || sed 's/^/E: /' "${{3#--path=}}/udev"; }}
            seconds_up() {{ echo $now; }}
            each_pause() {{ :; }}
            sleep() {{ now=$((now + disk_quiet / 2)); each_pause; }}
            disk_patience=30
            {settings}
            choose_disk; echo "$disk""#
        );
        outcome(shell_with(&["disk.sh"], &script).current_dir(&self.0))
    }
}

#[test]
fn the_named_disk_is_found_whichever_is_sda() {
    for [system, data, media] in [
        ["sda", "sdb", "sdc"],
        ["sdc", "sda", "sdb"],
        ["sdb", "sdc", "sda"],
    ] {
        let machine = Machine::with(&[
            (system, SYSTEM, 100),
            (data, DATA, 900),
            (media, VIRTUAL_MEDIA, 101),
        ]);
        for setting in [
            &format!("DISK_PATH={SYSTEM_PATH}"),
            "DISK_WWN=5000c50100",
            "DISK_SERIAL=s100",
            &format!("DISK_SIZE={}", 101 * GIB),
        ] {
            assert_eq!(machine.choose(setting).unwrap(), system, "{setting}");
        }
    }
}

#[test]
fn an_absent_disk_stops_the_install() {
    let machine = Machine::with(&[("sda", DATA, 900)]);
    for setting in [
        &format!("DISK_PATH={SYSTEM_PATH}"),
        "DISK_WWN=5000c5090",
        "DISK_SERIAL=S9.0",
        "DISK_WWN=5000c50900 DISK_SERIAL=S100",
        &format!("DISK_SIZE={}", 880 * GIB),
    ] {
        assert_refused(
            machine.choose(setting),
            &["is absent", "sda (local, 921600 MiB"],
        );
    }
}

#[test]
fn a_kernel_name_is_refused_beside_any_other_disk() {
    let alone = Machine::with(&[
        ("sda", SYSTEM, 100),
        ("sr0", VIRTUAL_MEDIA, 1),
        ("sdb", DATA, 0),
    ]);
    assert_eq!(alone.choose("DISK_PATH=/dev/sda").unwrap(), "sda");
    let two = Machine::with(&[("sda", SYSTEM, 100), ("sdb", VIRTUAL_MEDIA, 1)]);
    assert_refused(
        two.choose("DISK_PATH=/dev/sda"),
        &["each boot", SYSTEM_PATH],
    );
    let only_media = Machine::with(&[("sda", VIRTUAL_MEDIA, 1)]);
    assert_refused(only_media.choose("DISK_PATH=/dev/sda"), &["sda (USB"]);
}

#[test]
fn several_candidates_are_listed_and_none_is_taken() {
    let machine = Machine::with(&[("sda", SYSTEM, 100), ("sdb", DATA, 101)]);
    let listed = [SYSTEM_PATH, "wwn 0x5000c50101", "serial S101"];
    assert_refused(machine.choose(""), &["2 local disks and none is named"]);
    assert_refused(machine.choose(""), &listed);
    assert_refused(
        machine.choose(&format!("DISK_SIZE={}", 100 * GIB)),
        &["2 disks match"],
    );
}

#[test]
fn only_a_local_disk_is_taken_unasked() {
    let others = [
        ("sda", VIRTUAL_MEDIA, 1),
        ("sdb", "platform/host3/session1/target3", 2),
        ("sdc", "pci0/host4/rport-4:0-0/target4", 3),
        ("sdd", "pci0/host5/target5", 4),
        ("sde", "pci0/host6/target6", 5),
        ("nvme1n1", "virtual/nvme-subsystem/nvme-subsys1", 6),
    ];
    let build = |local: &[(&str, &str, u64)]| {
        let machine = Machine::with(&[&others, local].concat());
        machine.write("sys/block/sdd/removable", "1");
        machine.write("sys/class/scsi_host/host6/proc_name", "ib_srp");
        machine.write("sys/block/nvme1n1/device/nvme1/transport", "tcp");
        machine
    };
    assert_refused(build(&[]).choose(""), &["no local disk", "sdb (network"]);
    assert_eq!(build(&[]).choose("DISK_SERIAL=S2").unwrap(), "sdb");
    assert_eq!(
        build(&[("nvme0n1", "pci0/nvme/nvme0", 7)])
            .choose("")
            .unwrap(),
        "nvme0n1"
    );
}

#[test]
fn a_disk_behind_a_slow_controller_is_waited_for() {
    let late = |seconds: u32, setting: &str| {
        let machine = Machine::with(&[("sda", DATA, 900), ("sdb", SYSTEM, 100)]);
        machine.choose(&format!(
            "mv sys/block/sdb later; each_pause() {{ [ $now -ne {seconds} ] || mv later sys/block/sdb; }}; {setting}"
        ))
    };
    assert_eq!(late(20, "DISK_SERIAL=S100").unwrap(), "sdb");
    assert_refused(late(5, ""), &["2 local disks"]);
}
