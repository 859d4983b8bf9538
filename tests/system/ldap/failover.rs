//! With servers that are down, silent or not to be trusted.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use testkit::eventually;
use testkit::head::Head;
use testkit::slapd::{ALICE_PASSWORD, Slapd};

use super::{ALICE, LDAPS, ask, proxied, proxy_site, search, warnings};

const BOTH: &str = "ldaps://127.0.0.1:6361, ldaps://127.0.0.1:6362";

fn finds(head: &Head, name: &str) -> bool {
    search(head, &format!("(uid={name})")).values("uid") == [name]
}

fn bind(head: &Head) -> i32 {
    ask(
        head,
        &format!("ldapwhoami {LDAPS} {ALICE} -w {ALICE_PASSWORD}"),
    )
    .code
}

fn warns(head: &Head, text: &str) {
    eventually(text, || warnings(head).contains(text).then_some(()));
}

#[test]
fn the_second_server_stands_in_until_the_first_is_back() {
    let mut head = Head::stopped(&proxy_site(BOTH, &[]));
    let (first, second) = (Slapd::start(&head, 1), Slapd::start(&head, 2));
    head.start();
    assert!(finds(&head, "user1"));
    first.stop();
    assert!(finds(&head, "user2"));
    assert_eq!(bind(&head), 0);
    warns(&head, "6361 is not in use");
    first.resume();
    eventually("the first is back", || {
        (warnings(&head) == "[]").then_some(())
    });
    assert!(finds(&head, "user3"));
    assert_eq!(
        [&first, &second].map(|slapd| slapd.logged("(uid=user")),
        [2, 1]
    );

    first.freeze();
    assert!(finds(&head, "user4"));
    warns(&head, "6361 is not in use: it does not answer");
    second.stop();
    assert_eq!(search(&head, "(uid=user5)").code, 52);
    assert_eq!(bind(&head), 52);
}

#[test]
fn requests_do_not_go_back_to_a_server_that_never_answers() {
    let mut head = Head::stopped(&proxy_site(BOTH, &[]));
    let silent = head
        .network
        .run(|| TcpListener::bind("127.0.0.1:6361").unwrap());
    let _second = Slapd::start(&head, 2);
    head.start();
    for number in 0..30 {
        assert!(finds(&head, &format!("user{number}")));
    }
    silent.set_nonblocking(true).unwrap();
    // The first look-up, and the checks in the background.
    let tries = silent.incoming().take_while(Result::is_ok).count();
    assert!((1..15).contains(&tries), "{tries}");
}

#[test]
fn known_answers_outlast_an_outage_for_the_time_allowed() {
    let (head, slapd) = proxied(&["cache: 1s"]);
    assert!(finds(&head, "alice") && finds(&head, "user1"));
    slapd.delete("uid=user1,ou=people,dc=example,dc=org");
    eventually("user1 is gone", || (!finds(&head, "user1")).then_some(()));
    slapd.stop();
    assert!(finds(&head, "alice"));
    let deleted = search(&head, "(uid=user1)");
    assert_eq!((deleted.code, &*deleted.text), (0, ""));
    warns(&head, "stale answers");
    head.apply(&proxy_site(BOTH, &["cache: 1s", "outage: 9d"]));
    assert!(finds(&head, "alice"));
    head.apply(&proxy_site(BOTH, &["hide: [description]"]));
    assert_eq!(search(&head, "(uid=alice)").code, 52);

    slapd.resume();
    head.apply(&proxy_site(
        "ldaps://127.0.0.1:6361",
        &["cache: 1s", "outage: 1s"],
    ));
    assert!(finds(&head, "alice"));
    slapd.stop();
    eventually("alice's answer is too old", || {
        (search(&head, "(uid=alice)").code == 52).then_some(())
    });
}

/// The file of answers, once it has `text`.
fn saved(head: &Head, text: &str) -> PathBuf {
    eventually("the answer is saved", || {
        let files = fs::read_dir(head.path("state/directory-cache")).ok()?;
        let [file] = &Vec::from_iter(files.flatten().map(|file| file.path()))[..] else {
            return None;
        };
        let has_it = String::from_utf8_lossy(&fs::read(file).ok()?).contains(text);
        // While its journal is there, a save is not complete.
        (has_it && !file.with_extension("db-journal").exists()).then(|| file.clone())
    })
}

#[test]
fn an_outage_brings_back_no_user_who_was_seen_to_be_disabled_or_deleted() {
    let (mut head, slapd) = proxied(&["cache: 1s"]);
    let all = "(|(uid=alice)(uid=user1)(uid=user2))";
    let by_expiry = "(&(uid=user2)(!(shadowExpire=99999)))";
    let before = search(&head, all);
    assert!(before.text.contains("sshPublicKey") && !before.text.contains("disabled"));
    assert_eq!(search(&head, by_expiry).values("uid"), ["user2"]);
    assert!(finds(&head, "user1"));
    // This user only leaves one search.
    slapd.set("user2", "shadowExpire", Some("99999"));
    slapd.set("alice", "shadowExpire", Some("1"));
    slapd.delete("uid=user1,ou=people,dc=example,dc=org");
    eventually("the head has seen all three", || {
        let shell = search(&head, "(uid=alice)").text;
        let has_left = search(&head, by_expiry).values("uid").is_empty();
        (shell.contains("disabled") && !finds(&head, "user1") && has_left).then_some(())
    });
    assert!(finds(&head, "user3"));
    slapd.stop();
    let is_amended = |head: &Head| {
        let old = search(head, all);
        let is_disabled = old.text.matches("/account-is-disabled").count() == 1;
        (is_disabled && old.values("uid") == ["alice", "user2"]).then_some(old.text)
    };
    let text = eventually("the fresh answer has run out", || is_amended(&head));
    assert!(!text.contains("sshPublicKey"), "{text}");
    let file = saved(&head, "uid=user3,");
    eventually("they have left the disk", || {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        (!text.contains("uid=user1,") && !file.with_extension("db-journal").exists()).then_some(())
    });
    head.restart();
    assert_eq!(eventually("it is loaded", || is_amended(&head)), text);
}

#[test]
fn known_answers_outlast_a_restart_but_not_other_settings() {
    let (mut head, slapd) = proxied(&[]);
    assert!(!finds(&head, "TYPEDPASSWORD") && finds(&head, "alice"));
    let file = saved(&head, "Alice Smith");
    let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
    assert!(!text.contains(ALICE_PASSWORD) && !text.contains("TYPEDPASSWORD"));
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    slapd.stop();
    head.kill();
    head.start();
    eventually("alice is known", || finds(&head, "alice").then_some(()));
    assert_eq!(search(&head, "(uid=TYPEDPASSWORD)").code, 0);
    assert_eq!(search(&head, "(uid=user1)").code, 52);

    head.apply(&proxy_site("ldaps://127.0.0.1:6362", &[]));
    assert_eq!(search(&head, "(uid=alice)").code, 52);
    head.apply(&proxy_site(BOTH, &[]));
    assert!(finds(&head, "alice"));
    head.apply(&proxy_site(BOTH, &["hide: [gecos]"]));
    eventually("the file is gone", || (!file.exists()).then_some(()));
    head.restart();
    assert_eq!(search(&head, "(uid=alice)").code, 52);
    head.apply(testkit::head::SITE);
    assert!(!head.path("state/directory-cache").exists());
}

#[test]
fn answers_that_cannot_be_read_or_saved_stop_nothing() {
    let (mut head, _slapd) = proxied(&[]);
    assert!(finds(&head, "alice"));
    let file = saved(&head, "Alice Smith");
    head.kill();
    fs::write(&file, "damaged ".repeat(1000)).unwrap();
    head.start();
    assert!(finds(&head, "user1"));
    saved(&head, "/home/user1");

    let folder = head.path("state/directory-cache");
    fs::remove_dir_all(&folder).unwrap();
    fs::write(&folder, "").unwrap();
    assert!(finds(&head, "user2"));
    warns(&head, "would not survive a restart");
    fs::remove_file(&folder).unwrap();
    saved(&head, "/home/user1");
    eventually("the warning ends", || {
        (warnings(&head) == "[]").then_some(())
    });
}

#[test]
fn the_head_starts_before_the_directory() {
    let head = Head::serving(&proxy_site("ldaps://127.0.0.1:6361", &[]));
    assert_eq!(search(&head, "(uid=alice)").code, 52);
    warns(&head, "no directory server answers");
    let _slapd = Slapd::start(&head, 1);
    eventually("alice is found", || finds(&head, "alice").then_some(()));
}

#[test]
fn no_password_goes_to_a_server_that_refuses_tls() {
    let site = |tls| proxy_site("ldap://127.0.0.1:3891", &[tls]);
    let mut head = Head::stopped(&site("tls: starttls"));
    let (slapd, _with_tls) = (Slapd::without_tls(&head, 1), Slapd::start(&head, 2));
    head.start();
    assert_eq!((search(&head, "(uid=alice)").code, bind(&head)), (52, 52));
    warns(&head, "refuses StartTLS");
    assert_eq!(slapd.logged("dc=example"), 0);
    for working in [
        site("tls: starttls").replace("3891", "3892"),
        site("tls: none"),
    ] {
        head.apply(&working);
        assert!(finds(&head, "alice"));
    }
}

#[test]
fn a_server_must_have_a_trusted_certificate_for_its_name() {
    let site = proxy_site("ldaps://127.0.0.1:6361", &[]);
    let mut head = Head::stopped(&site.replace("  ca: upstream-ca.pem\n", ""));
    let slapd = Slapd::start(&head, 1);
    head.start();
    warns(&head, "`ldap.ca`");
    assert_eq!(bind(&head), 52);
    head.apply(&site.replace("127.0.0.1", "localhost"));
    warns(&head, "not valid for name");
    assert_eq!(slapd.logged("dc=example"), 0);
}

#[test]
fn a_search_that_makes_the_server_hang_up_does_not_put_it_out_of_use() {
    let (head, _slapd) = proxied(&[]);
    // More than this slapd accepts.
    let filter = format!("(uid={})", "a".repeat(30_000));
    assert_eq!(search(&head, &filter).code, 52);
    assert!(finds(&head, "alice"));
    assert!(!head.log().contains("failed"));
}

#[test]
fn doctor_tries_each_server_with_the_service_account() {
    let head = Head::stopped(&proxy_site(BOTH, &[]));
    let _slapd = Slapd::start(&head, 1);
    let doctor = || crate::doctor::doctor(&head, "directory");
    let finds = |part| eventually(part, || Some(doctor()).filter(|found| found.contains(part)));
    let found = finds("ok: ldaps://127.0.0.1:6361 lets us in");
    testkit::has(
        &found,
        "warning: ldaps://127.0.0.1:6362: Connection refused",
    );
    head.write("reader", "wrong");
    finds("problem: ldaps://127.0.0.1:6361: it refuses the account");
}
