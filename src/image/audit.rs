//! Anyone on the boot network can fetch an image, and every node gets the same one. So a tree
//! that holds a secret or an identity is refused.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Must be absent or empty.
const IDENTITIES: [&str; 9] = [
    "etc/hostname",
    "etc/resolv.conf",
    "etc/machine-id",
    "var/lib/dbus/machine-id",
    "var/lib/systemd/random-seed",
    "etc/munge/munge.key",
    "etc/krb5.keytab",
    "etc/apt/auth.conf",
    "etc/apt/apt.conf.d/99mmdebstrap",
];

/// Where packages put what they generate when they are installed.
const GENERATED: [&str; 3] = ["etc", "root", "var/lib"];
const LARGEST_KEY_FILE: u64 = 1 << 20;

pub fn audit(tree: &Path) -> Result<()> {
    let mut files = Vec::new();
    for folder in GENERATED {
        list_files(&tree.join(folder), &mut files)?;
    }
    let mut findings = Vec::new();
    for file in files {
        let path = file.strip_prefix(tree)?;
        if fs::metadata(&file)?.len() <= LARGEST_KEY_FILE
            && let Some(what) = finding(path, &String::from_utf8_lossy(&fs::read(&file)?))
        {
            findings.push(format!("/{} holds {what}", path.display()));
        }
    }
    findings.sort();
    ensure!(
        findings.is_empty(),
        "{}. Every node would share that, and anyone on the boot network could read it; \
         install the package that made it in the profile's `post` instead",
        findings.join("; ")
    );
    Ok(())
}

fn finding(path: &Path, text: &str) -> Option<&'static str> {
    let any_line = |test: fn(&str) -> bool| text.lines().any(test);
    let personal = IDENTITIES
        .iter()
        .any(|identity| path == Path::new(identity))
        || path.starts_with("etc/apt/auth.conf.d")
        || path.starts_with("etc/provision");
    if personal && !text.is_empty() {
        Some("one machine's identity or credentials")
    } else if any_line(|line| line.starts_with("-----BEGIN") && line.contains("PRIVATE KEY")) {
        Some("a private key")
    } else if path == Path::new("etc/shadow") && any_line(|line| line.contains('$')) {
        Some("a password hash")
    } else if path.starts_with("etc/apt") && any_line(has_url_with_login) {
        Some("a login")
    } else {
        None
    }
}

fn has_url_with_login(line: &str) -> bool {
    let mut addresses = line.split("://").skip(1);
    addresses.any(|rest| rest.chars().take_while(|&c| c != '/').any(|c| c == '@'))
}

/// Links are not followed: an absolute one would lead into the head's own files.
fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()));
    for entry in entries? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if kind.is_dir() {
            list_files(&entry.path(), files)?;
        } else if kind.is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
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
        audit(tree.path())
    }

    #[test]
    fn a_secret_or_identity_is_refused_by_path() {
        for (path, text) in [
            ("etc/munge/munge.key", "x"),
            ("etc/machine-id", "0123\n"),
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
