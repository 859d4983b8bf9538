//! Distributions' own installers: their answer files, the hooks in them, their logs and their clock.

mod answers;
mod fedora12;
mod hooks;
mod keeping;
pub mod machine;
mod raid;
mod rescue;
mod services;
mod serving;

use std::path::Path;
use std::process::Command;

use testkit::head::Head;
use testkit::simulators::blade::{Blade, downloads};
use testkit::succeed;

/// `n01` and `n02` run a system with these keys, and have these settings.
pub fn site(system: &str, settings: &str) -> String {
    let kind = if system.contains("kickstart") {
        "rpm"
    } else {
        "deb"
    };
    format!(
        r#"version: 1
cluster: {{name: test, domain: cluster.test}}
networks:
  mgmt: {{subnet: 192.0.2.0/24, head: 192.0.2.1, gateway: 192.0.2.254, mtu: 1500}}
services: {{dns: {{forward: []}}}}
files: files/
templates: templates/
repos:
  base: {{type: files, dir: tree/}}
  extra: {{type: {kind}, url: "http://192.0.2.1:9/extra"}}
systems:
  os: {{repos: [base, extra], {system}}}
profiles:
  compute:
    system: os
    root_password_hash: {{env: ROOT_HASH}}
    admin_keys: [admin.pub]
{settings}
nodes:
  "n[01-02]": {{address: "192.0.2.10+{{n}}", mac: ["02:00:00:09:00:{{n:02x}}", "02:00:00:0a:00:{{n:02x}}"], profile: compute}}
"#
    )
}

pub fn system(release: &str) -> String {
    let installer = match release {
        "bookworm" | "trixie" => "preseed",
        "jammy" | "noble" => "autoinstall, iso: live.iso",
        _ => "kickstart",
    };
    format!(
        "installer: {installer}, release: {release}, arch: x86_64, kernel: kernel, initrd: initrd"
    )
}

pub fn head(inventory: &str) -> Head {
    let head = Head::stopped(inventory);
    for file in [
        "files/kernel",
        "files/initrd",
        "files/live.iso",
        "tree/file",
    ] {
        head.write(file, file);
    }
    head.write("admin.pub", "ssh-ed25519 AAAA admin\n");
    // Made-up disks are there at once.
    let impatient = "{% include \"builtin/node/disk.sh\" %}disk_quiet=0 disk_patience=0\n";
    head.write("templates/node/disk.sh.tera", impatient);
    head
}

/// Arms `n01` and boots it from its second port. Returns the URL of its answer file.
pub fn start_installer(head: &Head) -> String {
    head.run("install n01 --yes --no-power --force");
    let blade = Blade::new(&head.nodes, 1);
    let script = blade.boot_script();
    for url in downloads(&script) {
        assert_eq!(blade.as_user(url, None).0, 200, "{url}");
    }
    answers_url(&script)
}

pub fn answers_url(boot_script: &str) -> String {
    let mut values = boot_script
        .split_whitespace()
        .filter_map(|word| word.split_once('='));
    values
        .find(|(_, url)| url.ends_with("/answers"))
        .unwrap()
        .1
        .to_owned()
}

/// A kickstart's section, without its first and last lines.
pub fn section<'a>(kickstart: &'a str, name: &str) -> &'a str {
    let (_, rest) = kickstart.split_once(&format!("\n%{name}")).unwrap();
    let (_, rest) = rest.split_once('\n').unwrap();
    &rest[..=rest.find("\n%end\n").unwrap()]
}

pub fn ksvalidator(release: &str, file: &Path) {
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/bin/ksvalidator");
    succeed(
        Command::new(program)
            .args(["--firsterror", "-v", &release.to_uppercase()])
            .arg(file),
    );
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
