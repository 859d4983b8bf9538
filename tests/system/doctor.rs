//! `provision doctor`, on a head with one fault after another. The directory and the managers are
//! with their servers' other tests.

mod firewall;
mod machine;
mod network;
mod servers;

use std::process::Command;

use serde_json::Value;
use testkit::head::Head;
use testkit::succeed;

/// A line for each finding: `RESULT: MESSAGE | FIX`.
pub fn doctor(head: &Head, checks: &str) -> String {
    after(head, ":", checks)
}

/// Likewise, in a mount namespace that `script` has prepared.
fn after(head: &Head, script: &str, checks: &str) -> String {
    let doctor = head.command(&format!("doctor --json {checks}"));
    let mut command = Command::new("unshare");
    command.args([
        "--mount",
        "sh",
        "-ec",
        &format!("{script}\nexec \"$@\""),
        "sh",
    ]);
    command.arg(doctor.get_program()).args(doctor.get_args());
    command.envs(
        doctor
            .get_envs()
            .map(|(name, value)| (name, value.unwrap())),
    );
    let output = head.network.run(|| command.output().unwrap());
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    assert_eq!(
        output.status.code(),
        Some(i32::from(report["problems"] != 0))
    );
    let line = |finding: &Value| {
        let [result, message, fix] =
            ["result", "message", "fix"].map(|key| finding[key].as_str().unwrap_or_default());
        assert_eq!(
            ["problem", "warning"].contains(&result),
            !fix.is_empty(),
            "{finding}"
        );
        format!("{result}: {message} | {fix}\n")
    };
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[track_caller]
fn assert_well(head: &Head, check: &str) {
    let found = doctor(head, check);
    assert!(
        found.lines().all(|line| line.starts_with("ok: ")),
        "{found}"
    );
}

fn shell(head: &Head, script: &str) -> String {
    head.network
        .run(|| succeed(Command::new("sh").args(["-ec", script])))
}

/// Runs the command that each fix begins with.
fn follow_advice(head: &Head, found: &str) {
    for line in found.lines() {
        let fix = line.split_once(" | `").expect(line).1;
        shell(head, fix.split('`').next().unwrap());
    }
}
