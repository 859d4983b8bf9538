//! Anyone on the boot network can fetch an image, and every node gets the same one. So a tree
//! that holds a secret or an identity is refused, or scrubbed if the admin asks.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::tree::walk;
use crate::text::printable;

/// What to do with a tree that holds secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Refuse,
    Scrub,
}

/// The paths of one machine's identity. They must be absent or empty, as must all below them.
const IDENTITIES: [&str; 10] = [
    "etc/hostname",
    "etc/resolv.conf",
    "etc/machine-id",
    "var/lib/dbus/machine-id",
    "var/lib/systemd/random-seed",
    "etc/apt/auth.conf",
    "etc/apt/auth.conf.d",
    "etc/apt/apt.conf.d/99mmdebstrap",
    "etc/provision",
    "etc/security/opasswd",
];
/// The files in /etc, and their backups, whose second field is a password.
const ACCOUNTS: [&str; 4] = ["shadow", "gshadow", "passwd", "group"];
const HASH: &str = "a password hash";
/// The length of a traditional DES hash.
const SHORTEST_HASH: usize = 13;
/// What such a hash can end with, since its last character has only four bits.
const DES_ENDINGS: &str = ".26AEIMQUYcgkosw";

/// Where files are read. Elsewhere they are packages' own, with sample keys among them.
const GENERATED: [&str; 6] = ["etc", "root", "home", "srv", "usr/local/etc", "var/lib"];
/// Files that hold nothing but logins.
const LOGINS: [&str; 5] = [
    ".netrc",
    ".git-credentials",
    ".pgpass",
    "ldap.secret",
    "pam_ldap.secret",
];
/// Below each path, the settings that hold a password, in lower case.
const PASSWORD_SETTINGS: [(&str, &[&str]); 5] = [
    ("etc/yum", &["password", "proxy_password"]),
    ("etc/dnf", &["password", "proxy_password"]),
    ("etc/sssd", &["ldap_default_authtok"]),
    ("etc/slurm", &["storagepass"]),
    ("etc/", &["bindpw"]),
];
/// Values that are no password. Slurm's RPMs put a sample with `StoragePass=password` in /etc.
const NO_PASSWORD: [&str; 2] = ["", "password"];
const LARGEST_KEY_FILE: u64 = 1 << 20;

/// Refuses or scrubs the secrets in `tree`, and returns what was scrubbed. It follows links, so call
/// it inside a tree that is not ours.
pub fn audit(tree: &Path, secrets: Secrets) -> Result<Vec<String>> {
    let mut found = Vec::new();
    walk(tree, |file, _| {
        let path = file.strip_prefix(tree)?;
        if fs::metadata(file).is_ok_and(|target| target.is_file() && target.len() > 0) {
            found.extend(finding(path, file)?.map(|what| (path.to_owned(), what)));
        }
        Ok(())
    })?;
    found.sort();
    let findings = found.iter().map(|(path, what)| {
        let path = printable(&path.to_string_lossy(), 200);
        format!("/{path} holds {what}")
    });
    let findings: Vec<_> = findings.collect();
    ensure!(
        findings.is_empty() || secrets == Secrets::Scrub,
        "{}. Every node would share that, and anyone on the boot network could read it; \
         --scrub leaves it out, and a profile's `post` can make it on each node",
        findings.join("; ")
    );
    // Emptied before any is removed, so that no other link keeps the bytes.
    for (path, what) in &found {
        let file = tree.join(path);
        let rest = if *what == HASH {
            locked(&text(&file)?)
        } else {
            String::new()
        };
        fs::write(file, rest)?;
    }
    for (path, _) in found.iter().filter(|(_, what)| *what != HASH) {
        fs::remove_file(tree.join(path))?;
    }
    Ok(findings)
}

/// The secret or identity that the file at `path` is, if any. Call it inside the tree.
pub fn secret_in(path: &Path) -> Result<Option<&'static str>> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() && found.len() > 0 => finding(path.strip_prefix("/")?, path),
        _ => Ok(None),
    }
}

fn finding(path: &Path, file: &Path) -> Result<Option<&'static str>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split(['-', '.', '~']).next().unwrap_or_default();
    let below = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    Ok(
        if name == "munge.key" || name.starts_with("munge.key") && below(&GENERATED) {
            Some("a munge key")
        } else if name.starts_with("ssh_host_") && name.ends_with("_key")
            || name.ends_with("_host_key") && below(&GENERATED)
        {
            Some("an SSH host key")
        } else if ["slurm.key", "jwt_hs256.key"].contains(&&*name) {
            Some("a Slurm key")
        } else if name.ends_with(".keytab") || name.contains(".keytab") && below(&GENERATED) {
            Some("a keytab")
        } else if LOGINS.contains(&&*name) && below(&GENERATED) {
            Some("a login")
        } else if below(&IDENTITIES) {
            Some("one machine's identity or credentials")
        } else if path.parent() == Some(Path::new("etc")) && ACCOUNTS.contains(&stem)
            || path.starts_with("var/backups") && ACCOUNTS.contains(&stem)
        {
            let text = text(file)?;
            text.lines()
                .any(|line| hash_in(line).is_some())
                .then_some(HASH)
        } else if below(&GENERATED) && fs::metadata(file)?.len() <= LARGEST_KEY_FILE {
            let text = text(file)?;
            let is_key =
                |line: &str| line.starts_with("-----BEGIN") && line.contains("PRIVATE KEY");
            let login = path.starts_with("etc/apt") || path.starts_with("etc/yum.repos.d");
            let login = login && text.lines().any(has_url_with_login) || sets_password(path, &text);
            // Anaconda leaves its answer file, with root's hash, in /root.
            let hash = below(&["root", "home"]) && has_crypt_hash(&text);
            (text.lines().any(is_key).then_some("a private key"))
                .or(login.then_some("a login"))
                .or(hash.then_some("a copy of a password hash"))
        } else {
            None
        },
    )
}

fn text(file: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}

fn hash_in(account: &str) -> Option<&str> {
    let password = account.split(':').nth(1)?;
    // After a lock's mark there may be a hash, or a remark such as systemd's `unprovisioned`.
    let is_hash = match password.trim_start_matches(['!', '*']) {
        rest if rest.contains('$') => true,
        rest if rest == password => rest.len() >= SHORTEST_HASH,
        rest if rest.len() == SHORTEST_HASH => rest.ends_with(|c| DES_ENDINGS.contains(c)),
        rest => rest.len() > SHORTEST_HASH,
    };
    is_hash.then_some(password)
}

fn locked(accounts: &str) -> String {
    let lock = |line: &str| match hash_in(line) {
        Some(hash) => line.replacen(&format!(":{hash}"), ":*", 1) + "\n",
        None => format!("{line}\n"),
    };
    accounts.lines().map(lock).collect()
}

fn has_crypt_hash(text: &str) -> bool {
    let in_hash = |c: char| c.is_ascii_alphanumeric() || "./$=".contains(c);
    let methods = ["$1$", "$5$", "$6$", "$y$", "$2a$", "$2b$", "$2y$"];
    let mut starts = methods.iter().flat_map(|method| text.match_indices(method));
    starts.any(|(at, _)| text[at..].chars().take(26).filter(|&c| in_hash(c)).count() == 26)
}

fn sets_password(path: &Path, text: &str) -> bool {
    let path = path.to_string_lossy();
    let mut settings = text
        .lines()
        .filter_map(|line| line.trim().split_once([' ', '\t', '=']));
    settings.any(|(key, value)| {
        let is_it = |(start, keys): &(&str, &[&str])| {
            path.starts_with(start) && keys.contains(&&*key.to_ascii_lowercase())
        };
        let value = value.trim_matches([' ', '\t', '=']);
        !NO_PASSWORD.contains(&value) && PASSWORD_SETTINGS.iter().any(is_it)
    })
}

fn has_url_with_login(line: &str) -> bool {
    let mut addresses = line.split("://").skip(1);
    addresses.any(|rest| rest.chars().take_while(|&c| c != '/').any(|c| c == '@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn audit_with(path: &str, text: &str) -> Result<()> {
        let tree = tempfile::tempdir().unwrap();
        for folder in GENERATED {
            fs::create_dir_all(tree.path().join(folder)).unwrap();
        }
        let file = tree.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
        audit(tree.path(), Secrets::Refuse).map(drop)
    }

    #[test]
    fn a_secret_or_identity_is_refused_by_path() {
        for (path, text) in [
            ("etc/munge/munge.key", "x"),
            ("etc/machine-id", "0123\n"),
            ("etc/krb5.keytab.old", "x"),
            ("etc/dropbear/dropbear_rsa_host_key", "x"),
            ("etc/slurm/jwt_hs256.key", "x"),
            (
                "root/anaconda-ks.cfg",
                "rootpw --iscrypted $6$salt$0123456789abcdefghij\n",
            ),
            ("opt/site/http.keytab", "x"),
            ("etc/shadow-", "old:abJnggxhB/yWI:1::::::\n"),
            ("etc/shadow", "old:!abJnggxhB/yWI:1::::::\n"),
            ("etc/gshadow", "staff:!$1$salt$hash::\n"),
            ("etc/yum.repos.d/site.repo", "[site]\npassword = x\n"),
            ("etc/sssd/sssd.conf", "ldap_default_authtok=x\n"),
            ("etc/nslcd.conf", "bindpw x\n"),
            ("etc/slurm/slurmdbd.conf", "StoragePass=x\n"),
            ("root/.netrc", "machine mirror.test password x\n"),
            ("srv/www/key.pem", "-----BEGIN PRIVATE KEY-----\n"),
            ("etc/hostname", "head\n"),
            ("etc/resolv.conf", "nameserver 192.0.2.1\n"),
            (
                "etc/ssh/ssh_host_rsa_key",
                "-----BEGIN OPENSSH PRIVATE KEY-----\n",
            ),
            (
                "var/lib/db/server.pem",
                "# note\n-----BEGIN PRIVATE KEY-----\n",
            ),
            ("etc/shadow", "root:$6$salt$hash:1::::::\n"),
            ("etc/apt/auth.conf.d/site.conf", "machine mirror.test\n"),
            (
                "etc/apt/sources.list",
                "deb http://me:pw@mirror.test/ a main\n",
            ),
        ] {
            let error = audit_with(path, text).unwrap_err().to_string();
            assert!(error.starts_with(&format!("/{path} holds")), "{error}");
        }
    }

    #[test]
    fn blanks_and_locked_accounts_pass() {
        for (path, text) in [
            ("etc/machine-id", ""),
            ("etc/nslcd.conf", "#bindpw secret\n"),
            ("etc/slurm/slurmdbd.conf", "StoragePass=\n"),
            ("etc/slurm/slurmdbd.conf.example", "StoragePass=password\n"),
            (
                "etc/pam.d/common-password",
                "password required pam_unix.so\n",
            ),
            (
                "etc/shadow",
                "root:!unprovisioned:1::::::\na:!locked:::\nb:!*:::\n",
            ),
            ("etc/shadow", "root:*:1::::::\nsshd:!:1::::::\n"),
            (
                "etc/apt/sources.list",
                "deb http://mirror.test/a@b a main\n",
            ),
        ] {
            audit_with(path, text).unwrap();
        }
    }
}
