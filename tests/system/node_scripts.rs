//! The scripts that nodes run, rendered and then run for real.

mod agent;
mod board;
mod boot_port;
mod disk;
mod head;
mod http;
mod kexec;
mod layout;
mod probes;
mod rendered;
mod staging;

use std::process::Command;

/// A shell that has read these files of `templates/node`, and then runs `script`.
/// It cannot set the clock, which the scripts would otherwise do to the machine under test.
fn shell_with(files: &[&str], script: &str) -> Command {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/node");
    let read: String = (files.iter().map(|file| format!(". '{folder}/{file}'\n"))).collect();
    let mut command = Command::new("/usr/bin/setpriv");
    command.args(["--bounding-set=-sys_time", "--inh-caps=-sys_time"]);
    command.args(["/bin/sh", "-euc", &format!("{read}{script}")]);
    command
}

/// What a command printed, or else its errors.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

/// Stands in for the installer's `fail`, which leaves its reason for the initramfs.
const FAIL: &str = "fail() { printf '%s\\n' \"$*\" >&2; exit 1; }\n";

#[track_caller]
fn assert_refused(outcome: Result<String, String>, parts: &[&str]) {
    let reason = outcome.unwrap_err();
    for part in parts {
        assert!(reason.contains(part), "no {part:?} in: {reason}");
    }
}
