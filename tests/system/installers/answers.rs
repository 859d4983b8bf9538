//! Answer files as `render` prints them, before their formats' validators.

use std::fs;
use std::process::Command;

use serde_json::Value;
use testkit::head::{Head, ROOT_HASH};
use testkit::succeed;

use super::{assert_has, head, ksvalidator, section, site, system};

const SETTINGS: &str = r#"    disk: {wwn: "5000c50000000001"}
    packages: [less]
    kernel_args: [quiet]
    partitions:
      - {mount: /, size: 8GiB}
      - {mount: swap, size: 1GiB}
      - {mount: /scratch, size: rest, filesystem: xfs}
    post: "echo '\n%end\n  %packages'""#;

/// With every setting, and with as few as can be.
fn variants(release: &str, arch: &str) -> [Head; 2] {
    let system = system(release).replace("x86_64", arch);
    let bare = site(&system, "")
        .replace("    root_password_hash: {env: ROOT_HASH}\n", "")
        .replace(", gateway: 192.0.2.254, mtu: 1500", "")
        .replace(
            "dns: {forward: []}",
            "dns: false, ntp: false, syslog: false",
        );
    [head(&site(&system, SETTINGS)), head(&bare)]
}

fn shellcheck(head: &Head, script: &str) {
    head.write("script", script);
    succeed(
        Command::new("shellcheck")
            .args(["--shell=sh"])
            .arg(head.path("script")),
    );
}

#[test]
fn every_kickstart_passes_ksvalidator() {
    for (release, arch) in [
        ("f12", "ppc64"),
        ("rhel8", "x86_64"),
        ("rhel9", "aarch64"),
        ("rhel10", "x86_64"),
        ("f42", "x86_64"),
    ] {
        let [full, _] = variants(release, arch).map(|head| {
            let kickstart = head.run("render n01 kickstart --show-secrets");
            head.write("ks", &kickstart);
            ksvalidator(release, &head.path("ks"));
            kickstart
        });
        assert_has(
            &full,
            &[
                "\nzerombr\n",
                "\nurl --url=http://192.0.2.1/mirror/base\nrepo --name=",
                "extra --baseurl=http://192.0.2.1/mirror/extra\n",
                "\npart / --fstype=ext4 --size=8192\npart swap --fstype=swap --size=1024\npart /scratch --fstype=xfs --size=1 --grow\n",
                "\nless\n%end\n",
                match release {
                    "f12" => {
                        "\npart prepboot --size=8\npart /boot --fstype=ext4 --size=256 --asprimary\n"
                    }
                    "rhel8" => "--ntpservers=192.0.2.1\n",
                    _ => "\ntimesource --ntp-server=192.0.2.1\n",
                },
            ],
        );
        let sections = full.lines().filter(|line| line.trim() == "%end");
        assert_eq!(sections.count(), 4);
    }
}

#[test]
fn anaconda_gets_further_repos_by_names_that_it_leaves_alone_and_with_their_priorities() {
    let repos = "repos:
  AppStream: {type: files, dir: tree/}
  opensource: {type: rpm, url: 'http://192.0.2.1:9/open', priority: 10}
  base:";
    let inventory = (site(&system("rhel9"), "").replace("repos:\n  base:", repos))
        .replace("[base, extra]", "[base, AppStream, opensource]");
    let head = head(&inventory);
    let kickstart = head.run("render n01 kickstart");
    head.write("ks", &kickstart);
    ksvalidator("rhel9", &head.path("ks"));
    assert_has(
        &kickstart,
        &[
            "\nrepo --name=provision-AppStream --baseurl=http://192.0.2.1/mirror/AppStream\n",
            "\nrepo --name=provision-openSource\n",
        ],
    );
    let folder = head.path("repos.d").display().to_string();
    let script = section(&kickstart, "pre").replace("/etc/anaconda.repos.d", &folder);
    succeed(Command::new("sh").args(["-ec", &script]));
    assert_eq!(
        fs::read_to_string(head.path("repos.d/provision.repo")).unwrap(),
        "[provision-openSource]\nname=opensource\nbaseurl=http://192.0.2.1/mirror/opensource\n\
         priority=10\nenabled=0\n"
    );
}

#[test]
fn every_installers_hooks_pass_shellcheck() {
    for release in ["f12", "rhel9", "bookworm", "noble"] {
        let head = head(&site(&system(release), SETTINGS));
        let hooks = head.run("render n01 hooks");
        shellcheck(&head, &hooks);
        if release == "f12" {
            assert_eq!(section(&head.run("render n01 kickstart"), "pre"), hooks);
        }
    }
}

#[test]
fn preseeds_pass_debconf() {
    for arch in ["x86_64", "aarch64"] {
        let [full, _] = variants("bookworm", arch).map(|head| {
            let preseed = head.run("render n01 preseed --show-secrets");
            head.write("preseed", &preseed);
            // Even a check opens the databases, so it gets its own.
            head.write("debconf.conf", format!(
                "Config: answers\nTemplates: questions\n\nName: answers\nDriver: File\nFilename: {0}/answers\n\nName: questions\nDriver: File\nFilename: {0}/questions\n",
                head.path("").display()
            ));
            let mut check = Command::new("debconf-set-selections");
            check.env("DEBCONF_SYSTEMRC", head.path("debconf.conf")).arg("-c").arg(head.path("preseed"));
            let output = check.output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "");
            assert!(output.status.success());
            assert_has(&head.run("render n01 ipxe"), &["BOOTIF=01-", " interface=auto ", " hostname=n01 "]);
            preseed
        });
        assert_has(
            &full,
            &[
                "partman-lvm/device_remove_lvm boolean true",
                "partman-partitioning/confirm_write_new_label boolean true",
                "clock-setup/ntp-server string 192.0.2.1\n",
                "mirror/http/hostname string 192.0.2.1\n",
                "trusted=yes] http://192.0.2.1/mirror/extra bookworm main\n",
                " 8589 8589 8589 ext4 ",
                "mountpoint{ /scratch } .\nd-i ",
            ],
        );
    }
}

const CLOUD_INIT_SCHEMA: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/target/cloud-init/usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json"
);

#[test]
fn autoinstall_is_cloud_config_with_the_profiles_layout() {
    let [full, bare] = variants("jammy", "x86_64").map(|head| {
        let text = head.run("render n01 autoinstall");
        assert!(text.starts_with("#cloud-config\n"));
        let answers = serde_saphyr::from_str::<Value>(&text).unwrap()["autoinstall"].take();
        head.write("user-data.json", answers["user-data"].to_string());
        let mut validator = Command::new("jsonschema");
        validator.arg("-i").arg(head.path("user-data.json"));
        succeed(validator.arg(CLOUD_INIT_SCHEMA));
        answers
    });
    let sizes = |answers: &Value| {
        let actions = answers["storage"]["config"].as_array().unwrap().iter();
        Vec::from_iter(actions.filter_map(|action| action["size"].as_i64()).skip(2))
    };
    assert_eq!(sizes(&full), [8 << 30, 1 << 30, -1]);
    assert_eq!(sizes(&bare), [-1]);
    // cloud-init would undo the configuration's time zone, time servers and rules for sshd.
    assert!(full["user-data"]["timezone"].is_null() && full["user-data"]["ntp"].is_null());
    assert_eq!(full["user-data"]["ssh_pwauth"], "unchanged");
    assert_eq!(
        full["network"]["ethernets"]["boot"]["routes"][0]["via"],
        "192.0.2.254"
    );
}

#[test]
fn the_example_sites_render_with_nothing_but_their_inventory() {
    for (name, node, release) in [("tiny", "n01", "rhel9"), ("four", "r1c1b01", "f12")] {
        let example = format!("{}/inventory/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
        let head = Head::stopped(&fs::read_to_string(example).unwrap());
        let kickstart = head.run(&format!("render {node} kickstart"));
        assert!(!kickstart.contains(ROOT_HASH));
        head.write("ks", kickstart);
        ksvalidator(release, &head.path("ks"));
    }
}

#[test]
fn what_an_installer_cannot_do_is_refused_by_name() {
    let keep = "    partitions: [{mount: /, size: 9GiB}, {mount: /data, size: rest, keep: true}]";
    for (system, settings, message) in [
        (
            "installer: preseed, release: ubuntu-22.04",
            "",
            "write `installer: autoinstall`",
        ),
        (
            "installer: kickstart, release: bookworm",
            "",
            "write `installer: preseed`",
        ),
        (
            "installer: kickstart, release: rhel7",
            "",
            "no answer file for the release `rhel7`",
        ),
        ("installer: kickstart", "", "needs `release`"),
        (
            "installer: kickstart, release: f12",
            keep,
            "Fedora 12's installer clears the whole disk, so it cannot `keep` /data",
        ),
        (
            "installer: preseed, release: trixie",
            keep,
            "preseed clears",
        ),
        (
            "installer: kickstart, release: el9, answers: kickstart",
            keep,
            "own answer file may clear",
        ),
        (
            "installer: kickstart, release: el9, answers: ours",
            "",
            "write ours.tera",
        ),
    ] {
        let head = head(&site(&format!("arch: x86_64, {system}"), settings));
        assert_has(&head.messages("check", 1), &[message]);
    }
}

#[test]
fn a_sites_own_answer_file_is_chosen_by_system_or_profile_and_includes_our_parts() {
    let inventory =
        site(&(system("rhel9") + ", answers: raid"), "") + "overrides:\n  n02: {answers: bare}\n";
    let head = head(&inventory);
    let parts = r#"{% include "kickstart-system" %}autopart
{% include "kickstart-packages" %}{% include "kickstart-hooks" %}"#;
    head.write("templates/raid.tera", parts);
    head.write(
        "templates/bare.tera",
        "rootpw --iscrypted {{ root_password_hash }}\n",
    );
    let kickstart = head.run("render n01 kickstart");
    assert_has(&kickstart, &["\nautopart\n"]);
    head.write("ks", kickstart);
    ksvalidator("rhel9", &head.path("ks"));
    assert_eq!(
        head.run("render n02 kickstart"),
        "rootpw --iscrypted ********\n"
    );
    let warnings = head.messages("check", 1);
    assert_has(&warnings, &["the kickstart file of n02 lacks our hooks"]);
    assert!(!warnings.contains("`raid` replaces none"), "{warnings}");
}
