//! Who gets in through a real sshd, with a key that it accepts for every user.

use super::clients::{Client, boot};
use super::machine::Machine;
use super::slapd::ALICE_PASSWORD;
use super::{KEY, proxied, search};
use crate::support::eventually;
use crate::support::head::Head;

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
