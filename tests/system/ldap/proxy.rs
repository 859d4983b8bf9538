//! With the directory up.

use std::collections::HashSet;
use std::process::Command;
use std::thread;

use testkit::eventually;
use testkit::head::Head;
use testkit::slapd::{ALICE_PASSWORD, READER_PASSWORD, Slapd};

use super::{ALICE, LDAP, LDAPS, ask, proxied, proxy_site, search, warnings};

#[test]
fn two_clients_page_through_more_than_the_directory_gives_at_once() {
    let (head, slapd) = proxied(&[]);
    thread::scope(|scope| {
        for paging in ["-E !pr=500/noprompt", "-E pr=500/noprompt", ""] {
            let head = &head;
            scope.spawn(move || {
                let found = search(head, &format!("{paging} (uid=user*) uid"));
                let names = found.values("uid");
                assert_eq!((found.code, names.len()), (0, 2500));
                assert_eq!(HashSet::<&str>::from_iter(names).len(), 2500);
                let pages = if paging.is_empty() { 0 } else { 5 };
                assert_eq!(found.text.matches("pagedresults").count(), pages);
            });
        }
    });
    assert_eq!(slapd.logged("(uid=user*)"), 5);
}

#[test]
fn a_result_that_was_cut_off_says_so_and_is_not_cached() {
    let mut head = Head::stopped(&proxy_site("ldaps://127.0.0.1:6361", &[]));
    let slapd = Slapd::stingy(&head, 1);
    head.start();
    for paging in ["", "-E pr=300/noprompt"] {
        let found = search(&head, &format!("{paging} (uid=user*) uid"));
        assert_eq!((found.code, found.values("uid").len()), (4, 1000));
    }
    slapd.stop();
    assert_eq!(search(&head, "(uid=user*) uid").code, 52);
}

#[test]
fn a_boot_storm_is_one_query_and_an_unrelated_apply_keeps_the_cache() {
    let (head, slapd) = proxied(&["cache: 1h"]);
    let look_up = || assert_eq!(search(&head, "(uid=alice)").values("uidNumber"), ["2001"]);
    thread::scope(|scope| (0..40).for_each(|_| drop(scope.spawn(look_up))));
    let site = proxy_site("ldaps://127.0.0.1:6361", &["cache: 1h"]);
    head.apply(&site.replace("cpus: 1", "cpus: 2"));
    look_up();
    assert_eq!(slapd.logged("(uid=alice)"), 1);

    head.apply(&site.replace("cache: 1h", "hide: [Gecos]"));
    assert!(!search(&head, "(uid=alice)").text.contains("Smith"));
    assert_eq!(search(&head, "(gecos=A*)").code, 50);
}

#[test]
fn a_password_needs_tls_and_is_checked_each_time() {
    let (head, slapd) = proxied(&[]);
    let bind = |how: &str, password| ask(&head, &format!("ldapwhoami {how} {ALICE} -w {password}"));
    for how in [&format!("{LDAP} -ZZ"), LDAPS] {
        let said = bind(how, ALICE_PASSWORD);
        assert_eq!(said.text, "dn:uid=alice,ou=people,dc=example,dc=org\n");
        assert_eq!(bind(how, "wrong").code, 49);
    }
    assert_eq!(bind(LDAP, ALICE_PASSWORD).code, 13);
    let empty = format!("ldapwhoami {LDAPS} {ALICE} -y /dev/null");
    assert_eq!(ask(&head, &empty).code, 53);
    assert_eq!(
        slapd.logged("dc=org\" method=128") - slapd.logged("reader,dc=example,dc=org\" method"),
        4
    );

    let locked = "-D uid=locked,ou=people,dc=example,dc=org -w x -e ppolicy";
    let said = ask(&head, &format!("ldapwhoami {LDAPS} {locked}"));
    assert!(said.text.contains("Account locked"), "{said:?}");

    let warned = head.apply(&proxy_site(
        "ldaps://127.0.0.1:6361",
        &["clear_binds: true"],
    ));
    assert!(warned.contains("in the clear"), "{warned}");
    assert_eq!(bind(LDAP, ALICE_PASSWORD).code, 0);
}

#[test]
fn what_a_user_may_read_is_not_shared_with_others() {
    let (head, _slapd) = proxied(&[]);
    let as_alice = format!("-ZZ {ALICE} -w {ALICE_PASSWORD} (uid=alice)");
    for _ in 0..2 {
        assert_eq!(search(&head, &as_alice).values("telephoneNumber"), ["555"]);
        assert!(!search(&head, "(uid=alice)").text.contains("555"));
    }
}

#[test]
fn a_password_can_be_neither_read_nor_guessed_by_searching() {
    let (head, slapd) = proxied(&[]);
    for who in ["", &format!("-ZZ {ALICE} -w {ALICE_PASSWORD}")] {
        for attributes in ["", "* +", "userPassword", "2.5.4.35", "@posixAccount"] {
            let found = search(&head, &format!("{who} (uid=alice) {attributes}"));
            assert_eq!(found.values("dn").len(), 1);
            assert!(!found.text.contains("userPassword"), "{found:?}");
        }
        for filter in [
            "(userPassword=guess)",
            "(&(uid=alice)(!(USERPASSWORD;x=guess)))",
            "(2.5.4.35=guess)",
            "(userPassword:2.5.13.18:=guess)",
            "(:2.5.13.17:=guess)",
        ] {
            assert_eq!(search(&head, &format!("{who} {filter}")).code, 50);
        }
    }
    assert_eq!(search(&head, "-E !sss=userPassword (uid=alice)").code, 12);
    assert_eq!(search(&head, "-E sss=userPassword (uid=alice)").code, 0);
    let compare = format!("ldapcompare {LDAP} uid=alice,dc=example,dc=org userPassword:guess");
    assert_eq!(ask(&head, &compare).code, 53);
    assert_eq!(slapd.logged("guess") + slapd.logged(" CMP "), 0);
}

#[test]
fn nodes_cannot_write_or_look_past_the_base() {
    let (head, slapd) = proxied(&[]);
    let bound = format!("{LDAPS} {ALICE} -w {ALICE_PASSWORD}");
    let alice = "uid=alice,ou=people,dc=example,dc=org";
    head.write(
        "change",
        format!("dn: {alice}\nchangetype: modify\ndelete: gecos\n"),
    );
    for command in [
        format!("ldapdelete {bound} {alice}"),
        format!("ldapmodrdn {bound} {alice} uid=bob"),
        format!("ldapmodify {bound} -f {}", head.path("change").display()),
    ] {
        assert_eq!(ask(&head, &command).code, 53, "{command}");
    }
    let said = ask(&head, &format!("ldappasswd {bound} -s new {alice}"));
    assert!(said.text.contains("(53)"), "{said:?}");
    assert_eq!(
        ask(&head, &format!("ldapsearch {LDAP} -b cn=config")).code,
        32
    );
    assert_eq!(
        ask(&head, &format!("ldapwhoami {LDAPS} -D cn=config -w x")).code,
        49
    );
    assert_eq!(slapd.logged("cn=config"), 0);

    for base in ["dc=example,dc=org", "ou=far,dc=example,dc=org"] {
        let said = ask(&head, &format!("ldapsearch {LDAP} -b {base} (ou=*)"));
        assert!(!said.text.contains("3899"), "{said:?}");
    }
    let root = ask(&head, &format!("ldapsearch {LDAP} -s base +"));
    assert_eq!(root.values("namingContexts"), ["dc=example,dc=org"]);
    assert_eq!(root.values("supportedControl").len(), 2);
}

#[test]
fn passwords_appear_nowhere_on_the_head() {
    let (head, slapd) = proxied(&[]);
    let as_alice = format!("-ZZ {ALICE} -w {ALICE_PASSWORD} (objectClass=*)");
    let mut seen = search(&head, &as_alice).text + &search(&head, "(cn=reader)").text;
    slapd.stop();
    head.write("reader", format!("{READER_PASSWORD}-wrong"));
    seen += &search(&head, &as_alice).text;
    slapd.resume();
    seen += &eventually("status blames the account", || {
        Some(warnings(&head)).filter(|text| text.contains("refuses the account"))
    });
    // Not 49: it is the head's password that is wrong, not a user's.
    assert_eq!(search(&head, "(uid=user7)").code, 52);
    for name in head.run("render n01").lines() {
        seen += &head.run(&format!("render n01 {name} --show-secrets"));
    }
    seen += &head.log();
    assert!(!seen.contains(READER_PASSWORD) && !seen.contains(ALICE_PASSWORD));
    let mut grep = Command::new("grep");
    grep.args(["-r", "-e", READER_PASSWORD, "-e", ALICE_PASSWORD]);
    assert_eq!(
        grep.arg(head.path("state")).status().unwrap().code(),
        Some(1)
    );
}
