//! The agent of a running node.

use std::fs;

use super::head::{CLIENTS, Head, answer, tools_with};
use super::{assert_refused, outcome, shell_with};

fn run(head: &Head, client: &str, script: &str) -> Result<String, String> {
    let (root, tools) = (tempfile::tempdir().unwrap(), tools_with(client));
    let config = root.path().join("etc/provision");
    fs::create_dir_all(&config).unwrap();
    fs::write(config.join("key"), "s3cret\n").unwrap();
    fs::write(config.join("url"), "http://127.0.0.1\n").unwrap();
    let mut shell = shell_with(&[], script);
    shell.env(
        "AGENT",
        concat!(env!("CARGO_MANIFEST_DIR"), "/templates/node/agent"),
    );
    shell.env("ROOT", root.path()).env("PATH", tools.path());
    head.netns.run(|| outcome(&mut shell))
}

#[test]
fn the_agent_signs_in_and_reports_only_when_asked() {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    for client in CLIENTS {
        let answers = ["echo cpus 4", "", ""].map(|body| answer(200, body));
        let head = Head::answering(answers.into());
        let script =
            r#"for command in hello report report hello report; do "$AGENT" $command; done"#;
        run(&head, client, script).unwrap();
        let requests = head.requests();
        let seen: Vec<_> = (requests.iter())
            .map(|request| request.split_once("\r\n\r\n").unwrap())
            .map(|(headers, body)| (headers.split(' ').nth(1).unwrap(), body))
            .collect();
        let signed = format!("key s3cret\nboot {boot}");
        let report = format!("{signed}cpus 4\n");
        let hello = ("/node/v1/hello", &*signed);
        assert_eq!(seen, [hello, ("/node/v1/report", &*report), hello]);
    }
}

#[test]
fn the_agent_comes_back_when_a_script_says_and_tells_that_it_can_wait() {
    let again = "echo 0 >$ROOT/run/provision/soon; rm $ROOT/run/provision/fields";
    let answers = [again, again, "kill $PPID"].map(|body| answer(200, body));
    let head = Head::answering(answers.into());
    let script = r#"mkdir -p "$ROOT/run/provision"; : >"$ROOT/run/provision/soon"
        /usr/bin/timeout 40 "$AGENT" watch || :"#;
    run(&head, "curl", script).unwrap();
    let requests = head.requests();
    assert_eq!(requests.len(), 3);
    assert!(requests.iter().all(|it| it.ends_with("\ncan_wait yes\n")));
}

#[test]
fn an_error_page_is_never_run() {
    for client in CLIENTS {
        let head = Head::answering(vec![answer(403, "echo ran >&2")]);
        let script = r#""$AGENT" hello 2>/dev/null || "$AGENT" report 2>&1"#;
        assert_eq!(run(&head, client, script).unwrap(), "");
        assert_eq!(head.requests().len(), 1);
    }
}

#[test]
fn a_dead_head_does_not_hold_up_the_boot() {
    let head = Head::answering(vec![]);
    let hello = run(&head, "curl", r#"PATIENCE=1 "$AGENT" hello"#);
    assert_refused(hello, &["the hello failed"]);
}
