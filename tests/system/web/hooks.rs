//! Hooks that work, beside hooks that hang and fail.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::Value;
use testkit::eventually;
use testkit::head::{Head, SITE};

use super::{Client, MARKUP, bring_up_two, has};

const HOOKS: &str = r#"  "n[02,04]": {limits: {boot: 1s}}
hooks:
  file:
    states: [stalled, unhealthy]
    command: echo "$PROVISION_NODE_STATE|$PROVISION_NODES|$PROVISION_TEXT" >>"$PROVISION_STATE/told"
  chat: {url: {file: chat-url}, states: unhealthy}
  gone: {url: "http://127.0.0.1:9001/SECRETPATH", states: stalled}
  stuck: {command: "sleep 120", timeout: 10m}
  slow: {command: 'sleep 120 & echo $! >"$PROVISION_STATE/child"; wait', timeout: 2s, states: stalled}
  broken: {command: "echo no mailer >&2; exit 3", states: stalled}
"#;

/// Answers one request, and returns its first line and its body.
fn answer_with(listener: &TcpListener, status: &str) -> (String, Value) {
    let (mut stream, _) = eventually("the hook calls", || listener.accept().ok());
    let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let first = lines.next().unwrap();
    let body = lines.find(|line| line.starts_with('{')).unwrap();
    write!(stream, "HTTP/1.0 {status}\r\n\r\n").unwrap();
    (first, serde_json::from_str(&body).unwrap())
}

#[test]
fn hooks_hear_of_changes_and_a_bad_one_harms_only_itself() {
    let site = SITE.replace("n[01-03]", "n[01-04]");
    let mut head = Head::stopped(&(site.clone() + HOOKS));
    head.write("chat-url", "http://127.0.0.1:9000/SECRETPATH?a=b\r\n");
    let chat = head
        .network
        .run(|| TcpListener::bind("127.0.0.1:9000").unwrap());
    chat.set_nonblocking(true).unwrap();
    head.start();
    bring_up_two(&head);
    head.run("install n02,n04 --yes");

    let refused = answer_with(&chat, "503 Busy");
    let (request, call) = answer_with(&chat, "200 OK");
    assert_eq!(refused.1, call);
    assert_eq!(request, "POST /SECRETPATH?a=b HTTP/1.1");
    assert_eq!(call["text"], "test: n03 is now unhealthy (check_failed)");
    has(call["changes"][0]["reason"].as_str().unwrap(), MARKUP);

    let told = eventually("the command hears of both stalled nodes", || {
        let told = fs::read_to_string(head.path("state/told")).ok()?;
        (told.contains("02") && told.contains("04")).then_some(told)
    });
    has(&told, "unhealthy|n03|test: n03 is now unhealthy");
    has(&told, "now stalled (never_heard)");
    assert!(!told.contains("ready") && !told.contains("armed"), "{told}");

    for said in [
        "its command failed (exit status: 3); see the daemon's log",
        "its command was killed after 2 s",
        "cannot call its URL",
    ] {
        eventually(said, || head.run("status").contains(said).then_some(()));
    }
    assert!(!(head.run("status") + &head.log()).contains("SECRETPATH"));
    eventually("what the slow hook started has been killed", || {
        let child = fs::read_to_string(head.path("state/child")).ok()?;
        let arguments = fs::read(format!(
            "/proc/{}/cmdline",
            child.trim().parse::<u32>().ok()?
        ));
        arguments.unwrap_or_default().is_empty().then_some(())
    });
    let metrics = Client::new(&head).get("/metrics").1;
    has(&metrics, r#"provision_hook_failures_total{hook="chat"} 0"#);
    assert!(!metrics.contains(r#"provision_hook_failures_total{hook="broken"} 0"#));

    head.write(
        "site.yaml",
        site.clone() + "hooks: {empty: {states: failed}}",
    );
    has(&head.messages("apply", 1), "needs a `command` or a `url`");
    head.apply(&site);
    eventually("the hooks and their warnings are gone", || {
        (!head.run("status").contains("hook")).then_some(())
    });
}

#[test]
fn a_stop_waits_until_hooks_have_heard_of_the_last_changes() {
    let hook = r#"hooks:
  slow: {command: 'sleep 1; echo "$PROVISION_TEXT" >>"$PROVISION_STATE/told"'}
"#;
    let mut head = Head::serving(&(SITE.to_owned() + hook));
    head.run("install n02 --yes");
    head.stop();
    let told = fs::read_to_string(head.path("state/told")).unwrap();
    assert_eq!(told, "test: n02 is now armed\n");
}

#[test]
fn a_hooks_children_end_with_the_daemon() {
    // Its input ends only once the daemon has noted its process group.
    let hook = r#"  n02: {limits: {boot: 1s}}
hooks:
  slow: {command: 'cat >/dev/null; sleep 300 & echo $! >"$PROVISION_STATE/child"; wait', timeout: 10m, states: stalled}
"#;
    for (end, has_a_last_word) in [(Head::kill as fn(&mut Head), false), (Head::stop, true)] {
        let mut head = Head::serving(&(SITE.to_owned() + hook));
        head.run("install n02 --yes");
        let is_running = |child: u32| {
            fs::read(format!("/proc/{child}/cmdline")).is_ok_and(|line| line.starts_with(b"sleep"))
        };
        let child = eventually("the hook has a child", || {
            let child = fs::read_to_string(head.path("state/child")).ok()?;
            child.trim().parse().ok().filter(|child| is_running(*child))
        });
        end(&mut head);
        eventually("it has ended", || (!is_running(child)).then_some(()));
        let missed = "hook `slow`: stopping before it was told of 1 change";
        assert_eq!(head.log().contains(missed), has_a_last_word);
    }
}
