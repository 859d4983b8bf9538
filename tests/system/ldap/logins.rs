//! Who gets in through a real sshd, with a key that it accepts for every user.

use testkit::head::Head;
use testkit::slapd::ALICE_PASSWORD;
use testkit::{Machine, eventually};

use super::clients::{Client, boot};
use super::{KEY, listed, proxied, proxy_site, search};

const DISABLED: [(&str, &str); 6] = [
    ("nsAccountLock", "TRUE"),
    ("userAccountControl", "514"),
    ("accountExpires", "130000000000000000"),
    ("shadowExpire", "10000"),
    ("pwdAccountLockedTime", "000001010000Z"),
    ("krbPrincipalExpiration", "20010101000000Z"),
];

const ENABLED: [(&str, &str); 6] = [
    ("nsAccountLock", "FALSE"),
    ("userAccountControl", "512"),
    ("accountExpires", "9223372036854775807"),
    ("shadowExpire", "99999"),
    ("pwdAccountLockedTime", "20010101000000Z"),
    ("krbPrincipalExpiration", "29990101000000Z"),
];

/// `n01` with Debian's own PAM files, to which the client's package has added itself.
struct Node(Machine);

impl Node {
    fn start(head: &Head, client: Client) -> Self {
        let rules = match client {
            Client::Sssd => "[default=bad success=ok user_unknown=ignore] pam_sss.so",
            Client::Nslcd => "[default=bad success=ok user_unknown=ignore] pam_ldap.so",
        };
        let node = Self(boot(head, client));
        node.0.run(&format!(
            "printf 'account %s\\n' 'sufficient pam_localuser.so' '{rules}' >>/etc/pam.d/common-account
            mount -t tmpfs none /home
            cp /usr/share/openssh/sshd_config /etc/ssh/
            id sshd || echo sshd:x:498:65534::/run/sshd:/bin/false >>/etc/passwd
            mkdir /run/sshd
            ssh-keygen -q -t ed25519 -N '' -f /run/key
            /usr/sbin/sshd -E /var/log/sshd -h /run/key -o AuthorizedKeysFile=/run/key.pub \
                -o KexAlgorithms=curve25519-sha256"
        ));
        eventually("sshd listens", || {
            node.0.succeeds("ss -Hltn | grep :22").then_some(())
        });
        node
    }

    /// Puts the head's present rules into the distribution's files as a node does, where an older
    /// block of ours is at the end.
    fn follow(&self, head: &Head) {
        self.0.run(
            "for name in sshd login; do cp -n /etc/pam.d/$name /run/$name.pam
            cp /run/$name.pam /etc/pam.d/$name; done",
        );
        let (listed, script) = (head.run("render n01"), head.run("render n01 config"));
        let functions = include_str!("../../../templates/node/config/files.sh");
        for path in listed
            .lines()
            .filter(|name| name.starts_with("/etc/pam.d/"))
        {
            let manages = |line: &&str| line.contains("manage ") && line.contains(path);
            let call = script.lines().find(manages).unwrap();
            let kind = call.split_whitespace().nth(1).unwrap();
            let rules = head.run(&format!("render n01 {path}"));
            self.0.run(&format!(
                "{functions}
                path={path} kind={kind} text='{rules}' newline='\n'
                printf '%s\\n' \"$block_start\" \"$block_end\" >>{path}
                print_contents >/run/new && cp /run/new {path}"
            ));
        }
    }

    /// Which of `users` get in by SSH. The console's rules must agree.
    fn admitted(&self, users: &str) -> String {
        let admitted = users.split(' ').filter(|user| {
            let at_console = format!("pamtester login {user} acct_mgmt");
            let by_ssh = self.admits(user);
            assert_eq!(self.0.succeeds(&at_console), by_ssh, "{user}");
            by_ssh
        });
        Vec::from_iter(admitted).join(" ")
    }

    fn admits(&self, user: &str) -> bool {
        self.0.succeeds(&format!(
            "ssh -F none -i /run/key -o BatchMode=yes -o StrictHostKeyChecking=no \
             -o UserKnownHostsFile=/dev/null {user}@127.0.0.1 true 2>>/var/log/ssh"
        ))
    }
}

fn refuses_disabled_users(client: Client) {
    let (head, slapd) = proxied(&["cache: 1s"]);
    for (number, (disabled, enabled)) in DISABLED.into_iter().zip(ENABLED).enumerate() {
        slapd.set(&format!("user{number}"), disabled.0, Some(disabled.1));
        slapd.set("user9", enabled.0, Some(enabled.1));
    }
    let node = Node::start(&head, client);
    assert!(node.admits("user9") && node.admits("alice"));
    for (number, (mark, _)) in DISABLED.into_iter().enumerate() {
        let user = format!("user{number}");
        assert!(!node.admits(&user), "{mark}");
        let other_service = format!("pamtester login {user} acct_mgmt");
        assert!(!node.0.succeeds(&other_service), "{mark}");
        assert_eq!(node.0.run(&format!("id -un 1000{number}")), user);
    }

    // The node has her in its cache, and this directory goes on accepting her password.
    slapd.set("alice", "nsAccountLock", Some("true"));
    let password = format!("echo {ALICE_PASSWORD} | pamtester test alice authenticate acct_mgmt");
    eventually("her password is refused", || {
        (!node.0.succeeds(&password)).then_some(())
    });
    assert!(!node.admits("alice"));
    slapd.set("alice", "nsAccountLock", None);
    eventually("she is let in again", || {
        (node.0.succeeds(&password) && node.admits("alice")).then_some(())
    });

    slapd.stop();
    assert!(node.admits("user9") && !node.admits("user0"));
}

#[test]
fn a_disabled_user_resolves_but_cannot_log_in_with_sssd() {
    refuses_disabled_users(Client::Sssd);
}

#[test]
fn a_disabled_user_resolves_but_cannot_log_in_with_nslcd() {
    refuses_disabled_users(Client::Nslcd);
}

fn with_n01(site: &str, settings: &str) -> String {
    site.replace(
        "overrides:\n",
        &format!("overrides:\n  n01: {{{settings}}}\n"),
    )
}

#[test]
fn a_server_knows_the_directorys_users_but_admits_only_its_login_groups() {
    let (head, slapd) = proxied(&[]);
    slapd.change("dn: cn=Disk Admins,dc=example,dc=org\nobjectClass: posixGroup\ngidNumber: 3001\nmemberUid: user1");
    let node = Node::start(&head, Client::Sssd);
    let site = proxy_site("ldaps://127.0.0.1:6361", &[]);
    for (settings, admitted) in [
        ("role: storage", "root"),
        ("role: service", "root"),
        ("role: storage, login_groups: [physics]", "root alice"),
        ("role: login", "root alice user1"),
        ("login_groups: [nowhere, Disk Admins]", "root user1"),
    ] {
        head.write("site.yaml", with_n01(&site, settings));
        node.follow(&head);
        assert_eq!(node.admitted("root alice user1"), admitted, "{settings}");
        assert_eq!(node.0.run("id -Gn alice"), "alice physics");
    }
}

#[test]
fn login_groups_hold_for_listed_users_whatever_else_pam_is_told() {
    let site = listed::site().replace("/data/bob", "/home/bob") + "  carol: {uid: 901}\n";
    let head = Head::serving(&with_n01(&site, "login_groups: [physics]"));
    let node = Node::start(&head, Client::Nslcd);
    node.follow(&head);
    // It is bob's primary group.
    assert_eq!(node.admitted("alice bob carol"), "alice bob");

    // As on Red Hat.
    let early = "account sufficient pam_succeed_if.so uid < 1000";
    (node.0).run(&format!("echo '{early}' >>/etc/pam.d/common-account"));
    assert!(node.admits("bob") && !node.admits("carol"));

    let own = "login_groups: [], files: {/etc/pam.d/sshd: account sufficient pam_permit.so, \
        /etc/ssh/sshd_config: PasswordAuthentication no}";
    head.write("site.yaml", with_n01(&site, own));
    for path in ["/etc/pam.d/sshd", "/etc/ssh/sshd_config"] {
        let text = head.run(&format!("render n01 {path}"));
        node.0.run(&format!("printf %s '{text}' >{path}"));
    }
    assert!(node.admits("root") && !node.admits("alice"));
    let asked = "sshd -T -h /run/key | grep -E '^(usepam|kbdinteractive)'";
    assert_eq!(
        node.0.run(asked),
        "usepam yes\nkbdinteractiveauthentication no"
    );

    // PAM takes the account rules of `other` for a file that has none.
    let own = "login_groups: [], files: {/etc/pam.d/login: auth required pam_deny.so}";
    head.write("site.yaml", with_n01(&site, own));
    let text = head.run("render n01 /etc/pam.d/login");
    node.0.run(&format!("printf %s '{text}' >/etc/pam.d/login"));
    node.0
        .run("pamtester login root acct_mgmt && ! pamtester login alice acct_mgmt");

    let warned = head.apply(&with_n01(&site, "login_groups: [physcis]"));
    assert!(warned.contains("no group is called `physcis`"), "{warned}");
}

#[test]
fn a_user_with_a_low_uid_needs_a_job_too() {
    let site = listed::site() + "  carol: {uid: 901}\n";
    let head = Head::serving(&site);
    let node = Node::start(&head, Client::Nslcd);
    let batch = "batch: {type: slurm, manage: all, login: own-job}\n";
    head.write("site.yaml", site + batch);
    // As on Red Hat.
    let early = "account sufficient pam_succeed_if.so uid < 1000";
    (node.0).run(&format!("echo '{early}' >>/etc/pam.d/common-account"));
    for (module, admitted) in [("permit", true), ("deny", false), ("not_installed", false)] {
        node.follow(&head);
        (node.0).run(&format!(
            "sed -i s/pam_slurm_adopt/pam_{module}/ /etc/pam.d/sshd"
        ));
        assert_eq!(node.admits("carol"), admitted, "{module}");
        assert!(node.admits("root"), "{module}");
        node.0.run("pamtester sshd nobody acct_mgmt");
    }
}

#[test]
fn a_client_that_checks_no_expiry_gets_neither_key_nor_shell_for_a_disabled_user() {
    let (head, slapd) = proxied(&[]);
    slapd.set("user1", "sshPublicKey", Some(KEY));
    slapd.set("user1", "pwdAccountLockedTime", Some("000001010000Z"));
    let asked = |user| search(&head, &format!("(uid={user}) sshPublicKey loginShell"));
    assert_eq!(asked("alice").values("sshPublicKey"), [KEY]);
    assert_eq!(
        asked("user1").text,
        "dn: uid=user1,ou=people,dc=example,dc=org\nloginShell: /account-is-disabled\n\n"
    );
}
