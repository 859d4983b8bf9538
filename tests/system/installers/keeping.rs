//! No installer erases what was kept, or what may be the partition that is to be kept. The disk is a
//! loop device, which stands in the made-up machine as `sdb`.

use std::fs::File;
use std::process::Command;

use serde_json::Value;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::Blade;
use testkit::succeed;

use super::hooks::{SETTINGS, installing, run_section};
use super::machine::Machine;
use super::{assert_has, site, system};

const KEEP: &str =
    "partitions: [{mount: /, size: 9MiB}, {mount: /scratch, size: rest, keep: true}]";
/// That of `/scratch`.
const LABEL: &str = "$(printf %s /scratch | sha256sum | sed 's/^\\(.......\\).*/keep-\\1/')";

/// A partition of this name also has the signature of btrfs.
const TWO_SIGNATURES: &str = "twice";

struct Loop(String);

impl Loop {
    /// With two ext4 partitions, the second of which has this GPT name and this label.
    fn attach(machine: &Machine, name: &str, label: &str) -> Self {
        let file = machine.path("/disk");
        File::create(&file).unwrap().set_len(320 << 20).unwrap();
        let mut attach = Command::new("losetup");
        let device = succeed(attach.args(["--find", "--show", "--partscan"]).arg(file));
        let disk = Self(device.trim().to_owned());
        let script = format!(
            r#"printf ',8M\n,8M\n' | sfdisk -q --label gpt --no-reread --no-tell-kernel $0
            sfdisk -q --no-reread --no-tell-kernel --part-label $0 2 '{name}'
            partx --update $0
            mkfs.ext4 -q $0p1
            mkfs.ext4 -q -L "{label}" $0p2
            if [ '{name}' = {TWO_SIGNATURES} ]; then
                printf _BHRfS_M | dd of=$0p2 bs=1 seek=65600 conv=fsync status=none
                if blkid -p $0p2; then exit 1; fi
            fi
            rm dev/sdb
            cp -a $0 dev/sdb
            for number in 1 2; do
                cp -a $0p$number dev/sdb$number
                folder=sys/devices/ata1/block/sdb/sdb$number
                mkdir $folder
                cp /sys/class/block/${{0##*/}}p$number/partition /sys/class/block/${{0##*/}}p$number/size $folder
            done
            echo 655360 >sys/devices/ata1/block/sdb/size"#
        );
        let mut shell = Command::new("sh");
        succeed(
            shell
                .args(["-ec", &script, &disk.0])
                .current_dir(machine.path("/")),
        );
        disk
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        let _ = Command::new("losetup").args(["--detach", &self.0]).status();
    }
}

/// Runs an installer's hooks up to the erase. Returns what Anaconda would be told, or the failure.
fn prepare(release: &str, partitions: &str, name: &str, label: &str) -> Result<String, String> {
    let settings = format!("{SETTINGS}\n    {partitions}");
    let (head, answers) = installing(&site(&system(release), &settings));
    let machine = Machine::new(&head.nodes, release);
    let _disk = Loop::attach(&machine, name, label);
    let outcome = match release {
        "bookworm" => {
            let commands = ["preseed", "partman"].map(|stage| {
                let prefix = format!("d-i {stage}/early_command string ");
                answers
                    .lines()
                    .find_map(|line| line.strip_prefix(&prefix))
                    .unwrap()
            });
            machine.in_installer(&commands.join(" && "))
        }
        "noble" => {
            machine.write("/autoinstall.yaml", &answers);
            let answers: Value = serde_saphyr::from_str(&answers).unwrap();
            machine.in_installer(
                answers["autoinstall"]["early-commands"][0]
                    .as_str()
                    .unwrap(),
            )
        }
        _ => run_section(&machine, &answers, "pre"),
    };
    assert_eq!(head.run("log n01").contains("erasing sdb"), outcome.is_ok());
    let commands = std::fs::read_to_string(machine.path("/tmp/provision/disk.ks"));
    match outcome {
        Ok(()) => Ok(commands.unwrap_or_default()),
        Err(_) => Err(head.reaches("n01", "failed", "")["reason"].to_string()),
    }
}

#[test]
fn an_installer_that_cannot_keep_stops_at_a_kept_partition_until_it_is_given_up() {
    let given_up = KEEP.replace("true", "false");
    for release in ["f12", "bookworm", "noble"] {
        let by_image = prepare(release, "", "keep:/scratch", "").unwrap_err();
        assert_has(&by_image, &["cannot keep /scratch", "`keep: false`"]);
        let unsaid = KEEP.replace(", keep: true", "");
        let by_kickstart = prepare(release, &unsaid, "data", LABEL).unwrap_err();
        assert_has(&by_kickstart, &["cannot keep sdb2", "Nothing was erased"]);
        prepare(release, &given_up, "data", LABEL).unwrap();
    }
}

#[test]
fn a_kept_partition_is_found_under_a_second_signature() {
    for release in ["f12", "bookworm", "noble", "rhel9"] {
        let refusal = prepare(release, "", TWO_SIGNATURES, LABEL).unwrap_err();
        assert_has(&refusal, &["cannot keep sdb2", "Nothing was erased"]);
        prepare(release, "", TWO_SIGNATURES, "other").unwrap();
    }
}

#[test]
fn a_kickstart_stops_at_unmarked_data_when_keep_is_added() {
    let refusal = prepare("rhel9", KEEP, "data", "").unwrap_err();
    let parts = [
        "cannot keep /scratch",
        "sdb1 (ext4), sdb2 (ext4)",
        "the label keep-",
    ];
    assert_has(&refusal, &parts);

    let claimed = KEEP.replace("true", "true, erase_foreign: true");
    let commands = prepare("rhel9", &claimed, "data", "").unwrap();
    assert_has(&commands, &["clearpart --all ", " --label=keep-"]);
    for (name, label) in [("data", LABEL), ("erase:/scratch", "")] {
        let commands = prepare("rhel9", &claimed, name, label).unwrap();
        assert_has(
            &commands,
            &["--list=sdb1 ", "/scratch --onpart=sdb2 --noformat"],
        );
    }
}

#[test]
fn keep_is_taken_from_an_installed_node_only_by_name() {
    let with = |partitions: &str| {
        let site = SITE.replace("checks: {", &format!("{partitions}\n    checks: {{"));
        site.replace("n03: {boot: memory}", "n03: {}")
    };
    let head = Head::serving(&with(KEEP));
    assert_has(
        &head.messages("install n01 --yes", 0),
        &["; /scratch is kept"],
    );
    Blade::new(&head.nodes, 1).install();
    let (unsaid, given_up) = (
        KEEP.replace(", keep: true", ""),
        KEEP.replace("true", "false"),
    );
    for partitions in ["", &unsaid] {
        head.write("site.yaml", with(partitions));
        assert_has(
            &head.messages("apply", 1),
            &["stop keeping a partition of n01"],
        );
    }
    head.apply(&with(&given_up));
    assert_has(
        &head.messages("install n02 --yes", 0),
        &["/scratch holds is given up"],
    );
}
