//! Fedora 12's Anaconda scans every disk before it is told which to use, and sleeps at any question.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use testkit::head::Head;
use testkit::succeed;

use super::hooks::{SETTINGS, installing, run_section, validate_whole};
use super::machine::Machine;
use super::{assert_has, head, site, system};

const DISK_BYTES: u64 = 320 << 20;

fn node(settings: &str) -> (Head, String) {
    installing(&site(&system("f12"), &[SETTINGS, settings].concat()))
}

/// Its disks are blank, and small enough to compare.
fn machine(head: &Head) -> Machine<'_> {
    let machine = Machine::new(&head.nodes, "f12");
    for (bus, disk) in [("ata2", "sda"), ("ata1", "sdb"), ("usb1", "sdc")] {
        let size = format!("/sys/devices/{bus}/block/{disk}/size");
        machine.write(&size, &format!("{}\n", DISK_BYTES / 512));
        fill(&machine, disk, ":");
    }
    machine
}

/// Blanks the disk, and runs a command that has it as `$0`.
fn fill(machine: &Machine, disk: &str, command: &str) {
    let device = machine.path(&format!("/dev/{disk}"));
    File::create(&device).unwrap().set_len(DISK_BYTES).unwrap();
    succeed(Command::new("sh").args(["-ec", command]).arg(device));
}

fn checksum(machine: &Machine, disk: &str) -> String {
    let device = machine.path(&format!("/dev/{disk}"));
    succeed(Command::new("cksum").arg(device))
}

/// The chosen disk as parted, with which Anaconda reads it, and blkid see it.
fn assert_only_an_empty_table(machine: &Machine, table: &str) {
    let device = machine.path("/dev/sdb");
    let printed = succeed(Command::new("parted").arg("-sm").arg(&device).arg("print"));
    assert_has(printed.lines().last().unwrap(), &[&format!(":{table}:")]);
    let mut blkid = Command::new("blkid");
    blkid.args(["-p", "-s", "TYPE", "-o", "value"]).arg(&device);
    assert_eq!(succeed(&mut blkid), "");
}

#[test]
fn the_chosen_disk_gets_an_empty_table_whatever_it_held() {
    let (head, kickstart) = node("");
    let machine = machine(&head);
    for contents in [
        ":",
        "parted -s $0 mklabel gpt mkpart old 1MiB 100%",
        "parted -s $0 mklabel mac",
        "parted -s $0 mklabel sun",
        "parted -s $0 mklabel msdos mkpart primary 1MiB 100% set 1 lvm on",
        "mkfs.ext4 -qF $0",
        // AIX's label, and LUKS.
        r"printf '\311\302\324\301' | dd of=$0 conv=notrunc",
        r"printf 'LUKS\272\276\0\1' | dd of=$0 conv=notrunc",
    ] {
        fill(&machine, "sdb", contents);
        run_section(&machine, &kickstart, "pre").unwrap();
        assert_only_an_empty_table(&machine, "msdos");
    }

    // Of RAID cards' marks, Promise's can be the furthest from the end.
    let disk = File::options().write(true).open(machine.path("/dev/sdb"));
    let mark = b"Promise Technology, Inc.";
    (disk.unwrap().write_all_at(mark, DISK_BYTES - 3087 * 512)).unwrap();
    run_section(&machine, &kickstart, "pre").unwrap();
    assert_only_an_empty_table(&machine, "msdos");
}

#[test]
fn other_disks_are_hidden_from_the_installer_and_not_written() {
    let (head, kickstart) = node("");
    let machine = machine(&head);
    fill(&machine, "sdc", "mkfs.ext4 -qF $0");
    let partitions = ["ata2/block/sda/sda1", "ata1/block/sdb/sdb1"];
    for device in partitions.into_iter().chain(["virtual/block/dm-0"]) {
        machine.write(&format!("/sys/devices/{device}/size"), "8\n");
    }
    let others = || ["sda", "sdc"].map(|disk| checksum(&machine, disk));
    let before = others();
    run_section(&machine, &kickstart, "pre").unwrap();
    assert_eq!(others(), before);
    for (device, hidden) in [
        ("ata2/block/sda", true),
        ("ata2/block/sda/sda1", true),
        ("usb1/block/sdc", true),
        ("ata1/block/sdb", false),
        ("ata1/block/sdb/sdb1", false),
        // Such as a logical volume of a site's own layout.
        ("virtual/block/dm-0", false),
    ] {
        let record = machine.read(&format!("/sys/devices/{device}/record"));
        assert_eq!(record.contains("DM_NAME=loop"), hidden, "{device}");
    }
}

#[test]
fn nothing_is_erased_for_an_install_that_cannot_work_or_is_not_allowed() {
    let deaf_udev = r#"sed -i 's|^control) .*|control) : >/dev/.rules ;;|' /usr/local/bin/udevadm"#;
    let too_large = "\n    partitions: [{mount: /, size: 1GiB}]";
    for (settings, mishap, reason) in [
        (too_large, ":", "they need 1288 MiB, and sdb has 320 MiB"),
        ("", "echo 4294967296 >/sys/block/sdb/size", "2 TiB or more"),
        ("", deaf_udev, "udev did not hide sda"),
        ("", "rm -r /sys/class/net/eth1", "no port has the MAC"),
    ] {
        let (head, kickstart) = node(settings);
        // As for a PowerPC, which would take yaboot and an ELF kernel to boot here.
        let kickstart = kickstart.replace("LOADER_PLACE=mbr", "LOADER_PLACE=partition");
        let machine = machine(&head);
        machine.in_installer(mishap).unwrap();
        let before = checksum(&machine, "sdb");
        run_section(&machine, &kickstart, "pre").unwrap_err();
        head.reaches("n01", "failed", reason);
        assert!(!head.run("log n01").contains("erasing"));
        assert_eq!(checksum(&machine, "sdb"), before);
    }

    let (head, kickstart) = node("");
    let machine = machine(&head);
    let before = checksum(&machine, "sdb");
    let refused = kickstart.replace("tell erase ", "tell refused ");
    let error = run_section(&machine, &refused, "pre").unwrap_err();
    assert_has(&error, &["the head did not allow erasing the disk"]);
    assert_eq!(checksum(&machine, "sdb"), before);
}

#[test]
fn a_disk_that_cannot_be_written_is_named() {
    let (head, kickstart) = node("");
    let machine = machine(&head);
    let full = "echo 'dd: writing: Input/output error' >&2; exit 1";
    machine.program("/usr/local/bin/dd", full);
    run_section(&machine, &kickstart, "pre").unwrap_err();
    head.reaches("n01", "failed", "to sdb: dd: writing: Input/output error");
}

#[test]
fn a_kickstart_that_does_not_take_our_disk_commands_gets_the_disks_as_they_are() {
    let (head, kickstart) = node("");
    let machine = machine(&head);
    let before = checksum(&machine, "sdb");
    let own = kickstart.replace("\n%include /tmp/provision/disk.ks\n", "\n");
    machine.write("/tmp/ks.cfg", &own);
    run_section(&machine, &own, "pre").unwrap();
    assert_eq!(checksum(&machine, "sdb"), before);
    assert!(!machine.path("/etc/udev/rules.d").exists());

    machine.write("/tmp/ks.cfg", &kickstart);
    run_section(&machine, &kickstart, "pre").unwrap();
    assert_only_an_empty_table(&machine, "msdos");
}

#[test]
fn uefi_gets_a_gpt_and_a_system_partition() {
    let (head, kickstart) = node("");
    let machine = machine(&head);
    fs::create_dir_all(machine.path("/sys/firmware/efi")).unwrap();
    let disk = File::create(machine.path("/dev/sdb")).unwrap();
    disk.set_len(1 << 30).unwrap();
    machine.write("/sys/devices/ata1/block/sdb/size", "2097152\n");
    run_section(&machine, &kickstart, "pre").unwrap();
    assert_only_an_empty_table(&machine, "gpt");
    let whole = validate_whole(&machine, "f12", &kickstart);
    assert_has(&whole, &["\npart /boot/efi "]);

    machine.write("/sys/devices/ata1/block/sdb/size", "655360\n");
    run_section(&machine, &kickstart, "pre").unwrap_err();
    head.reaches("n01", "failed", "they need 464 MiB, and sdb has 320 MiB");
}

/// Anaconda's interface for `cmdline`, down to the names that we use, with no sleep.
const INTERFACE: &str = r#"
stepToClasses = {"install": None}
class InstallInterface:
    def messageWindow(self, title, text, type="ok", default=None, custom_icon=None, custom_buttons=[]):
        open("/shown", "w").write(title)
    def run(self, anaconda):
        while anaconda.dispatch.currentStep()[0]: pass
    enableNetwork = passphraseEntryWindow = None
"#;

const ANACONDA: &str = r#"
import sys, types
sys.path[:0] = ["/tmp/updates", "/usr/lib/anaconda"]
import cmdline
interface = cmdline.InstallInterface()
from exception import initExceptionHandling
def run(*steps):
    steps = iter(steps + (None,))
    dispatch = types.SimpleNamespace(currentStep=lambda: (next(steps), None))
    interface.run(types.SimpleNamespace(dispatch=dispatch))
"#;

#[test]
fn a_question_after_the_pre_section_fails_the_node_with_its_text() {
    let question = r#"interface.messageWindow("Missing Package", "No 'gm'.\n\nGo on?", type="custom")
assert open("/shown").read() == "Missing Package""#;
    let in_new_system = r#"import os
os.chdir("/mnt/sysimage")
os.chroot(".")
interface.messageWindow("Error Installing Package", "gm")"#;
    for (script, reason) in [
        (question, "gave up (Missing Package: No 'gm'. Go on?)"),
        (in_new_system, "gave up (Error Installing Package: gm)"),
        ("run('timezone')", "does not answer the step timezone"),
    ] {
        let (head, kickstart) = node("");
        let machine = machine(&head);
        machine.write("/usr/lib/anaconda/cmdline.py", INTERFACE);
        let module = "initExceptionHandling = None\n";
        machine.write("/usr/lib/anaconda/exception.py", module);
        run_section(&machine, &kickstart, "pre").unwrap();
        let anaconda = |script: &str| {
            machine.write("/anaconda", &[ANACONDA, script].concat());
            machine.in_installer("python -B /anaconda").unwrap();
        };
        anaconda("run('install')");
        assert_eq!(head.state("n01"), "installing");
        anaconda(script);
        head.reaches("n01", "failed", reason);
    }
}

#[test]
fn a_powerpc_boots_from_prep_and_a_primary_partition() {
    let system = system("f12").replace("x86_64", "ppc64");
    let layout = "    partitions: [{mount: /, size: 9GiB}, {mount: /boot, size: 1GiB}]";
    let kickstart = head(&site(&system, layout)).run("render n01 kickstart");
    let partitions = "\npart prepboot --size=8\npart / --fstype=ext4 --size=9216\n\
        part /boot --fstype=ext4 --size=1024 --asprimary\n";
    assert_has(&kickstart, &[partitions, "\nLOADER_PLACE=partition\n"]);
}

#[test]
fn the_log_is_asked_for_once() {
    let head = head(&site(&system("f12"), ""));
    assert_has(&head.run("render n01 ipxe"), &[" syslog=192.0.2.1:514"]);
    assert!(!head.run("render n01 kickstart").contains("\nlogging "));
}

#[test]
fn the_post_section_needs_no_program_of_the_new_system_and_leaves_none_running() {
    let settings = "    disk: {serial: Serial-sdb}\n    post: sleep 600 &";
    let (head, kickstart) = installing(&site(&system("f12"), settings));
    let machine = machine(&head);
    run_section(&machine, &kickstart, "pre").unwrap();
    let broken = "echo HTTP/1.1 400 >/tmp/provision/headers; exit 127";
    machine.program("/mnt/sysimage/usr/local/bin/curl", broken);
    // As Anaconda does, `cat` waits for the end of the output.
    let post = "sh /tmp/provision/hooks late 2>&1 | cat >&2";
    machine.in_installer(post).unwrap();
    assert_eq!(head.state("n01"), "rebooting");
}
