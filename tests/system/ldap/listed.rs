//! The inventory's own users.

use testkit::head::{Head, SITE};

use super::{KEY, LDAP, LDAPS, Said, ask};

pub fn site() -> String {
    format!(
        "{SITE}groups:
  physics: {{gid: 3000}}
users:
  alice: {{uid: 2001, name: Alice Smith, groups: [physics], ssh_keys: ['{KEY}']}}
  bob: {{uid: 900, name: Bob Ünal, group: physics, shell: /bin/sh, home: /data/bob}}
"
    )
}

fn search(head: &Head, arguments: &str) -> Said {
    ask(head, &format!("ldapsearch {LDAP} -LLL {arguments}"))
}

#[test]
fn filters_follow_each_attributes_rules() {
    let head = Head::serving(&site());
    for (filter, expected) in [
        ("(UID=Alice)", "alice"),
        ("(uidNumber=0900)", "bob"),
        ("(uidNumber>=1000)", "alice"),
        ("(uidNumber<=1000)", "bob"),
        ("(&(objectClass=posixAccount)(gidNumber=3000))", "bob"),
        ("(|(uid=bob)(sshPublicKey=*))", "alice bob"),
        ("(&(uid=*)(!(uid=bob)))", "alice"),
        ("(cn=a*e*th)", "alice"),
        ("(cn=*ü*)", "bob"),
        ("(uid=bo*ob)", ""),
        ("(homeDirectory=/DATA/bob)", ""),
        ("(!(uidNumber=many))", ""),
        ("(|(uidNumber=many)(uid=bob))", "bob"),
    ] {
        let found = search(&head, &format!("-b dc=cluster,dc=test {filter} uid"));
        assert_eq!(
            (found.code, &*found.values("uid").join(" ")),
            (0, expected),
            "{filter}"
        );
    }
}

#[test]
fn scopes_limits_and_pages_are_honoured() {
    let head = Head::serving(&site());
    for (options, code, entries) in [
        ("-b dc=cluster,dc=test", 0, 7),
        ("-b dc=cluster,dc=test -E !pr=2/noprompt", 0, 7),
        ("-b dc=cluster,dc=test -z 7", 0, 7),
        ("-b dc=cluster,dc=test -z 3", 4, 3),
        ("-b dc=cluster,dc=test -s one", 0, 2),
        ("-b UID=bob,ou=People,dc=cluster,dc=test -s base", 0, 1),
        ("-b ou=sudoers,dc=cluster,dc=test", 32, 0),
    ] {
        let found = search(&head, options);
        assert_eq!(
            (found.code, found.values("dn").len()),
            (code, entries),
            "{options}"
        );
    }
    let found = search(&head, "-b dc=cluster,dc=test (memberUid=alice) GIDNUMBER");
    assert_eq!(
        found.text,
        "dn: cn=physics,ou=groups,dc=cluster,dc=test\ngidNumber: 3000\n\n"
    );
    let bind = format!("ldapwhoami {LDAPS} -D uid=bob,ou=people,dc=cluster,dc=test -w x");
    assert_eq!(ask(&head, &bind).code, 49);
}

#[test]
fn the_ports_are_open_only_while_there_are_users() {
    let mut head = Head::serving(SITE);
    let answers = |head: &Head, port| {
        ask(head, &format!("ldapwhoami {LDAP}:{port} -ZZ")).text == "anonymous\n"
    };
    assert!(!answers(&head, 389) && !head.run("render n01").contains("sssd.conf"));
    head.apply(&site());
    assert!(answers(&head, 389));
    let ca = std::fs::read(head.path("state/trust/ca.pem")).unwrap();
    head.apply(&site().replace("services: {", "services: {ldap: {port: 390}, "));
    head.restart();
    assert!(answers(&head, 390) && !answers(&head, 389));
    assert_eq!(std::fs::read(head.path("state/trust/ca.pem")).unwrap(), ca);
    assert!(head.run("render n01 sssd.conf").contains("192.0.2.1:390"));
    head.apply(SITE);
    assert!(!answers(&head, 390));
}

#[test]
fn templates_get_the_ca_once_there_is_one() {
    let mut head = Head::stopped(&(site() + "templates: own/\n"));
    head.write("own/report.tera", "{{ directory.uri }} {{ directory.ca }}");
    let before = head.run("render n01 report");
    assert_eq!(
        before,
        "ldap://head.cluster.test:389 CA-CERTIFICATE-NOT-YET-MADE\n"
    );
    head.start();
    assert!(head.run("render n01 report").contains("BEGIN CERTIFICATE"));
}

#[test]
fn a_filter_that_would_hold_up_the_head_is_refused() {
    let users = (0..600).map(|n| format!("  user{n}: {{uid: {}}}\n", 5000 + n));
    let head = Head::serving(&(site() + &String::from_iter(users)));
    let wide = |terms| format!("-b dc=cluster,dc=test (|{})", "(cn=x*)".repeat(terms));
    assert_eq!(search(&head, &wide(10)).code, 0);
    assert_eq!(search(&head, &wide(1000)).code, 11);
}
