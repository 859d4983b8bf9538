//! The requests that every node script makes, with curl, GNU's wget and BusyBox's.

use super::head::{CLIENTS, Head, answer, tools_with};
use super::{assert_refused, outcome, shell_with};

/// Pauses take no time, move a pretended clock, and are noted in `pauses`.
const FAST_CLOCK: &str = r#"
now=0
seconds_up() { echo $now; }
sleep() { now=$((now + $1)); echo "$1" >>pauses; }
refused() { echo "$http_error, after $now seconds" >&2; exit 1; }
"#;

fn run(head: &Head, client: &str, script: &str) -> Result<String, String> {
    let (work, tools) = (tempfile::tempdir().unwrap(), tools_with(client));
    let mut shell = shell_with(&["http.sh"], &format!("{FAST_CLOCK}{script}"));
    shell
        .current_dir(&work)
        .env("WORK", work.path())
        .env("PATH", tools.path());
    // A site's proxy is for the internet, not for the head.
    shell.env("http_proxy", "http://127.0.0.1:9");
    head.netns.run(|| outcome(&mut shell))
}

#[test]
fn a_report_arrives_after_the_head_was_briefly_down() {
    for client in CLIENTS {
        let cut_short = answer(200, "whole").replace("whole", "wh");
        let answers = vec![
            String::new(),
            answer(503, "busy"),
            cut_short,
            answer(200, "thanks"),
        ];
        let head = Head::answering(answers);
        let script = "printf 'step a\\nkey b\\n' >body; post http://127.0.0.1/x body
            cat answer; echo; wc -l <pauses";
        assert_eq!(run(&head, client, script).unwrap(), "thanks\n3", "{client}");
        let requests = head.requests();
        assert_eq!(requests.len(), 4);
        for request in requests {
            assert!(request.starts_with("POST /x ") && request.ends_with("\r\nstep a\nkey b\n"));
        }
    }
}

#[test]
fn retries_pause_longer_and_end() {
    for client in CLIENTS {
        let head = Head::answering(vec![]);
        let script = r#"fetch http://127.0.0.1:81/ out || { echo "$http_error"; cat pauses; }"#;
        let printed = run(&head, client, script).unwrap();
        let (error, pauses) = printed.split_once('\n').unwrap();
        assert!(error.to_lowercase().contains("connect"), "{error}");
        let pauses: Vec<u32> = pauses.lines().map(|line| line.parse().unwrap()).collect();
        assert!(pauses[0] == 1 && pauses[4..].iter().all(|pause| (16..=24).contains(pause)));
        assert!((600..624).contains(&pauses.iter().sum::<u32>()));
    }
}

#[test]
fn a_refusal_is_final_and_gives_the_heads_reason() {
    for client in CLIENTS {
        let head = Head::answering(vec![answer(403, "the window is closed\n")]);
        let refusal = run(&head, client, "fetch http://127.0.0.1/ out || refused");
        // BusyBox's wget drops the body of an error.
        let reason = if client == "busybox" {
            "403"
        } else {
            "403: the window is closed"
        };
        assert_refused(refusal, &[reason, "after 0 seconds"]);
    }
}

#[test]
fn a_download_resumes_and_keeps_error_pages_out_of_the_file() {
    for client in CLIENTS {
        let rest = answer(206, "6789").replacen("\r\n", "\r\nContent-Range: bytes 6-9/10\r\n", 1);
        let start = answer(200, "0123456789").replace("6789", "");
        let head = Head::answering(vec![answer(500, "oops"), start, answer(503, "busy"), rest]);
        let file = run(&head, client, "download http://127.0.0.1/root out; cat out");
        assert_eq!(file.unwrap(), "0123456789", "{client}");
        assert!(head.requests()[3].contains("Range: bytes=6-"));
    }
}

#[test]
fn the_clock_is_set_only_when_it_is_far_off() {
    // The head's time is 1709251195, late on a leap day.
    let dated = answer(200, "").replacen("\r\n", "\r\ndate: Thu, 29 Feb 2024 23:59:55 GMT\r\n", 1);
    for client in CLIENTS {
        for (off, set) in [
            (60, ""),
            (-60, ""),
            (61, "-u 022923592024.55"),
            (-61, "-u 022923592024.55"),
        ] {
            let head = Head::answering(vec![dated.clone()]);
            let script = format!(
                r#"date() {{ if [ "$1" = +%s ]; then echo {}; else echo "$*" >set; fi; }}
                : >set; fetch http://127.0.0.1/ out; follow_head_clock; cat set"#,
                1_709_251_195 + off
            );
            assert_eq!(run(&head, client, &script).unwrap(), set);
        }
    }
}
