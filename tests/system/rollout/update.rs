//! Updates in place: the scripts that the head serves, with real apt and dnf in a folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Netns, succeed};

use super::has;
use super::lab::Lab;
use crate::mirror::packages::{rpm, shell};

const TOOLS: &str = "awk cat flock grep mv rm sh sleep sort tail tr xargs";

/// Runs a script as a machine whose only programs are in `root/tools`. It cannot reboot this one.
fn inside(root: &Path, network: &Netns, script: &str) -> String {
    let mut shell = Command::new("/usr/bin/setpriv");
    shell.args(["--bounding-set=-sys_boot", "/bin/sh", "-c", script]);
    shell.env("PATH", root.join("tools")).env("ROOT", root);
    shell.env("APT_CONFIG", root.join("apt.conf"));
    network.run(|| succeed(&mut shell))
}

/// A lab whose nodes use the folder `packages/`, and the root of `n01`. `programs` are shell lines.
fn lab_with(kind: &str, fill: impl Fn(&Path), programs: &[(&str, &str)]) -> (Lab, PathBuf) {
    let mut lab = Lab::new(false, |head, site| {
        fill(&head.path("packages"));
        site.replace("image: base,", "image: base, repos: [site],")
            + &format!("repos: {{site: {{type: {kind}, dir: packages/}}}}\n")
    });
    let root = lab.head.path("n01");
    shell(&root, "mkdir -p tools run/provision var/log");
    for tool in TOOLS.split(' ') {
        symlink(format!("/usr/bin/{tool}"), root.join("tools").join(tool)).unwrap();
    }
    for (name, line) in programs.iter().chain(&[("reboot", "echo >>$ROOT/reboots")]) {
        let path = root.join("tools").join(name);
        fs::write(
            &path,
            format!("#!/bin/sh\nPATH=/usr/bin:/usr/sbin\n{line} \"$@\"\n"),
        )
        .unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let own = root.clone();
    lab.machines[0].shell = Some(Box::new(move |network, script| {
        inside(&own, network, script)
    }));
    (lab, root)
}

/// `demo` at that version, and the kernel that it needs.
fn debs(folder: &Path, version: &str, also_needs: &str) {
    let script = format!(
        r#"rm -f ./*.deb
        build() {{
            tree=$(mktemp -d); mkdir -m 755 $tree/DEBIAN $tree/${{2%/*}}; echo {version} >$tree/$2
            printf 'Package: %s\nVersion: {version}\nArchitecture: all\nMaintainer: test\nDescription: test\n%b' \
                $1 "$3" >$tree/DEBIAN/control
            dpkg-deb -b $tree $1_{version}_all.deb; rm -r $tree
        }}
        build kernel-{version} boot/vmlinuz-{version} ''
        build demo opt/demo 'Depends: kernel-{version}{also_needs}\n'"#
    );
    shell(folder, &script);
}

fn read(root: &Path, file: &str) -> String {
    fs::read_to_string(root.join(file)).unwrap_or_default()
}

#[test]
fn apt_goes_to_the_new_snapshot_and_back_with_its_kernel() {
    let programs = [
        ("apt-get", "apt-get"),
        ("apt-config", "apt-config"),
        ("dpkg", "dpkg --root=$ROOT --log=$ROOT/dpkg.log"),
        ("dpkg-query", "dpkg-query --admindir=$ROOT/var/lib/dpkg"),
    ];
    let (mut lab, root) = lab_with("deb", |folder| debs(folder, "6.1.0", ""), &programs);
    shell(
        &root,
        r#"mkdir -p etc/apt var/lib/dpkg var/lib/apt/lists/partial var/cache/apt/archives/partial var/log/apt
        touch var/lib/dpkg/status
        echo 'deb [trusted=yes] http://192.0.2.1/mirror/site ./' >etc/apt/sources.list
        echo "Dir \"$PWD\"; Dir::State::status \"$PWD/var/lib/dpkg/status\"; APT::Sandbox::User root;
            DPkg::Options { \"--root=$PWD\"; \"--log=$PWD/dpkg.log\"; };" >apt.conf"#,
    );
    let install = "apt-get update && apt-get install -y demo";
    inside(&root, &lab.machines[0].network, install);

    debs(&lab.head.path("packages"), "6.1.10", "");
    let said = lab
        .head
        .messages("rollout start n01 --method update --yes", 0);
    has(&said, "n01: upgrade its packages to site@");
    lab.reach("done: done");
    assert_eq!(
        [read(&root, "opt/demo"), read(&root, "reboots")],
        ["6.1.10\n", "\n"]
    );
    assert!(root.join("boot/vmlinuz-6.1.10").exists());

    assert_eq!(lab.head.run("mirror gc"), "");
    lab.head.run("rollout rollback --yes");
    lab.reach("done: done");
    assert_eq!(read(&root, "opt/demo"), "6.1.0\n");
    assert!(!root.join("boot/vmlinuz-6.1.10").exists());

    let own_source = "deb [trusted=yes] http://192.0.2.1/mirror/absent ./\n";
    fs::write(root.join("etc/apt/sources.list"), own_source).unwrap();
    lab.head.run("rollout start n01 --method update --yes");
    lab.reach("halted: failed");
    has(&lab.head.run("rollout status"), "its update failed: E: ");
    assert_eq!(lab.boots(), [3, 1, 1]);
}

#[test]
fn dnf_goes_to_the_new_snapshot_and_back() {
    let dnf = "HOME=$ROOT dnf --installroot=$ROOT --releasever=1 --setopt=reposdir=$ROOT/repos";
    let fill = |folder: &Path| drop(rpm(folder, "demo", "1"));
    let (mut lab, root) = lab_with("rpm", fill, &[("dnf", dnf)]);
    let repo = "[site]\nbaseurl=http://192.0.2.1/mirror/site\ngpgcheck=0\n";
    lab.head.write("n01/repos/site.repo", repo);
    inside(&root, &lab.machines[0].network, "dnf -y install demo");

    rpm(&lab.head.path("packages"), "demo", "2");
    lab.head.run("rollout start n01 --method update --yes");
    lab.reach("done: done");
    assert_eq!(read(&root, "opt/demo"), "2\n");
    lab.head.run("rollout rollback --yes");
    lab.reach("done: done");
    assert_eq!(read(&root, "opt/demo"), "1\n");
}
