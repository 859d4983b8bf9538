//! The record of admin actions.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use provision::store::{Action, History, Who};
use serde_json::Value;
use testkit::head::{Head, SITE};
use testkit::{eventually, has, succeed};

const NOBODY: u32 = 65534;

fn actions(head: &Head, arguments: &str) -> Vec<Value> {
    let listed: Value =
        serde_json::from_str(&head.run(&format!("history --json {arguments}"))).unwrap();
    listed["actions"].as_array().unwrap().clone()
}

fn summary(head: &Head, arguments: &str) -> Vec<String> {
    let line = |one: &Value| format!("{}: {}", one["action"], one["result"]).replace('"', "");
    actions(head, arguments).iter().map(line).collect()
}

#[test]
fn every_change_is_recorded_with_its_end_and_nothing_else_is() {
    let mut head = Head::serving(SITE);
    for reading in [
        "status",
        "log n01",
        "image list",
        "image gc --dry-run",
        "doctor secrets",
    ] {
        head.run(reading);
    }
    head.run("install n[01-02] --yes");
    head.run("install --cancel @state:armed");
    head.messages("power off n02", 1);
    head.messages("apply --rollback", 1);
    kill(Pid::from_raw(head.pid() as i32), Signal::SIGHUP).unwrap();
    eventually("SIGHUP has ended", || {
        (summary(&head, "--last 1") == ["apply (SIGHUP): done"]).then_some(())
    });
    head.kill();
    head.run("image gc");
    head.messages("mirror rollback absent", 1);

    let started = format!(
        "serve --inventory {}: done",
        head.path("site.yaml").display()
    );
    let of_n02 = [
        "install n[01-02]: done",
        "install --cancel @state:armed: done",
        "power off n02: failed",
    ];
    let rest = [
        "apply --rollback: failed",
        "apply (SIGHUP): done",
        "image gc: done",
        "mirror rollback absent: failed",
    ];
    assert_eq!(
        summary(&head, ""),
        [&[&*started][..], &of_n02, &rest].concat()
    );
    assert_eq!(summary(&head, "n02"), of_n02);
    assert_eq!(summary(&head, "n01"), of_n02[..2]);
    let text = head.run("history");
    has(&text, "install --cancel @state:armed (n[01-02])\n");
    has(&text, "power off n02  [failed: n02: it has no `manager`]");
    has(&text, "(a signal)");
}

#[test]
fn the_user_is_the_kernels_word_and_the_login_is_found_behind_sudo() {
    let mut head = Head::stopped(SITE);
    fs::set_permissions(head.path(""), Permissions::from_mode(0o755)).unwrap();
    chown(head.path("state"), None, Some(NOBODY)).unwrap();
    head.start();
    // The build folder may be closed to other users.
    let provision = "/proc/self/fd/3";
    let who = |login: u32, how: &str, command: &str| {
        let script = format!(
            "printf {login} >/proc/self/loginuid; exec 3<\"$0\"; exec {how} {provision} {command}"
        );
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script, env!("CARGO_BIN_EXE_provision")]);
        shell
            .env("PROVISION_STATE", head.path("state"))
            .env("PROVISION_INVENTORY", head.path("site.yaml"));
        head.network.run(|| succeed(shell.env_remove("SUDO_USER")));
        let last = &actions(&head, "--last 1")[0];
        format!("{} {}", last["user"], last["login"]).replace('"', "")
    };
    let (cancel, no_login) = ("install --cancel n01", u32::MAX);
    assert_eq!(who(NOBODY, "", cancel), "root nobody");
    assert_eq!(who(NOBODY, "", "image gc"), "root nobody");
    assert_eq!(who(no_login, "env SUDO_USER=alice", cancel), "root alice");
    assert_eq!(who(0, "", cancel), "root null");
    let as_member =
        format!("env SUDO_USER=alice setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups");
    assert_eq!(who(no_login, &as_member, cancel), "nobody null");
}

#[test]
fn the_record_is_bounded_and_outlives_a_torn_line_and_rival_writers() {
    let head = Head::stopped(SITE);
    let history = History::new(&head.path("state"));
    let write = |name: String, size| {
        let action = Action::begin(Who::this_process(), &name, Some("n".repeat(size)));
        history.write(&action).unwrap();
    };
    head.write("state/history.jsonl", "{\"id\":\"torn");
    write("first".into(), 1);
    has(&head.messages("history", 0), "left out 1 damaged line");
    assert_eq!(summary(&head, ""), ["first: unfinished"]);

    std::thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || (0..5).for_each(|turn| write(format!("{writer}.{turn}"), 1 << 20)));
        }
    });
    // Eight fill a file, so the first eight are gone.
    let (kept, damaged) = history.read().unwrap();
    assert_eq!((kept.len(), damaged), (12, 0));
}
