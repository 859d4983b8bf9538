//! The programs that the daemon starts: none outlives it, and dead BMCs' keep no other waiting.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use testkit::head::{Head, SITE};
use testkit::{Background, eventually};

/// Notes a child that takes no hint, and waits for it.
const HANG: &str = r#"trap '' HUP TERM
sleep 120 &
echo $! >>"${0%/*}/children"
wait"#;

/// Only the BMC of n01 answers, and shows the power off.
const IPMITOOL: &str = r#"case " $* " in
*' 127.0.0.1 '*) echo 00 00 00 && exit ;;
*' deactivate '*) exit ;;
esac"#;

const BMC: &str = "{type: ipmi, credentials: bmc, timeout: 2m, address:";

fn start(head: &mut Head, site: &str) {
    head.write(
        "site.yaml",
        format!("{site}\ncredentials: {{bmc: {{user: admin, password: {{file: password}}}}}}\n"),
    );
    head.write("password", "secret");
    head.write("bin/hang", format!("#!/bin/sh\n{HANG}"));
    head.write("bin/ipmitool", format!("#!/bin/sh\n{IPMITOOL}\n{HANG}"));
    for name in ["bin/hang", "bin/ipmitool"] {
        fs::set_permissions(head.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let mut serve = head.command("serve --apply");
    serve.env(
        "PATH",
        format!("{}:/usr/bin:/bin", head.path("bin").display()),
    );
    head.start_by(serve);
}

/// Those that were started, and those that still run.
fn children(head: &Head) -> (usize, usize) {
    let ids = fs::read_to_string(head.path("bin/children")).unwrap_or_default();
    let runs = |id: &&str| {
        fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|it| it.starts_with(b"sleep"))
    };
    (ids.lines().count(), ids.lines().filter(runs).count())
}

#[test]
fn no_child_of_a_command_outlives_the_daemon() {
    for end in [Head::stop, Head::kill] {
        let mut head = Head::stopped(SITE);
        let site = format!(
            "{SITE}  n01: {{manager: {BMC} 127.0.0.2}}}}\n\
             \x20 n02: {{manager: {BMC} 127.0.0.3, console: {{log: true}}}}}}\n\
             batch: {{type: torque, server: head, prefix: [hang]}}"
        );
        start(&mut head, &site);
        let _status = Background::start(&mut head.command("power status n01"));
        eventually("all hang", || (children(&head).1 >= 3).then_some(()));
        end(&mut head);
        eventually("all have ended", || (children(&head).1 == 0).then_some(()));
    }
}

#[test]
fn a_power_command_does_not_wait_for_another_ones_dead_bmcs() {
    let mut head = Head::stopped(SITE);
    let dead = format!(
        "  'd[001-300]': {{address: '192.0.3.0+{{n}}', manager: {BMC} '127.0.1.0+{{n}}'}}}}"
    );
    let site = SITE
        .replace("/24", "/21")
        .replace("192.0.2.0/", "192.0.0.0/");
    let site = site.replace("overrides:", &format!("{dead}\noverrides:"));
    start(
        &mut head,
        &format!("{site}  n01: {{manager: {BMC} 127.0.0.1}}}}"),
    );
    let _status = Background::start(&mut head.command("power status d[001-300]"));
    eventually("it has its share", || {
        (children(&head).1 == 128).then_some(())
    });
    head.run("power off n01");
    assert_eq!(children(&head), (128, 128));
}
