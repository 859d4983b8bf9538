//! Syslog and SNTP, with real clients.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use testkit::{Background, eventually, succeed};

use super::{assert_has, head, site, start_installer, system};

#[test]
fn an_installers_log_is_kept_without_its_secrets_and_only_while_it_runs() {
    let mut head = head(&site(&system("rhel9"), ""));
    head.start();
    let log = |options: &str, text: &str| {
        let mut logger = Command::new("logger");
        logger
            .args(["--server", "192.0.2.1", "--port", "514"])
            .args(options.split(' '))
            .arg(text);
        head.nodes.run(|| succeed(&mut logger));
    };
    log("--udp", "from a user");
    let url = start_installer(&head);
    log("--udp --rfc3164", &format!("first inst.ks={url}"));
    let mut follow = head.command("log --installer --follow n01");
    let mut follow = Background::start(follow.stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut followed = BufReader::new(follow.0.stdout.take().unwrap()).lines();
    assert_has(&followed.next().unwrap().unwrap(), &["first"]);
    log("--tcp", "second rootpw $6$salt$ROOTHASHMARKER");
    assert_has(&followed.next().unwrap().unwrap(), &["second"]);
    log("--tcp --octet-count", "third \x1b[2J");
    eventually("the lines arrive", || {
        (head.run("log --installer n01").lines().count() == 3).then_some(())
    });
    head.restart();
    let shown = head.run("log --installer n[01-02]");
    assert_has(
        &shown,
        &[
            "/window/********/answers\n",
            "rootpw ********\n",
            r"third \u{1b}[2J",
        ],
    );
    assert_eq!(shown.lines().count(), 3, "{shown}");
}

#[test]
fn the_head_is_the_time_server_unless_told_otherwise() {
    let mut head = head(&site(&system("rhel9"), ""));
    head.start();
    let run = |arguments: &str| {
        let mut command = Command::new("setpriv");
        command.args([
            "--bounding-set=-sys_time",
            "--inh-caps=-sys_time",
            "timeout",
            "60",
        ]);
        head.nodes
            .run(|| succeed(command.args(arguments.split(' '))))
    };
    // With -p it only prints.
    let answer = run("rdate -npv 192.0.2.1");
    let offset = answer.split_whitespace().rev().nth(1).unwrap();
    assert!(offset.parse::<f64>().unwrap().abs() < 5.0, "{answer}");

    head.nodes.ip("link set eth0 address 02:00:00:0a:00:01");
    head.write("show", "#!/bin/sh\necho \"ntp=$ntpsrv.\"\n");
    succeed(Command::new("chmod").arg("+x").arg(head.path("show")));
    let lease = || {
        run(&format!(
            "busybox udhcpc -f -q -n -i eth0 -s {}",
            head.path("show").display()
        ))
    };
    assert_has(&lease(), &["ntp=192.0.2.1."]);
    head.apply(&site(&system("rhel9"), "").replace("mtu: 1500", "ntp: [192.0.2.9]"));
    assert_has(&lease(), &["ntp=192.0.2.9."]);
}
