//! `from: host`: the Debian archive that this machine's apt uses.

use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use crate::inventory::Repo;

/// A line for each of apt's package lists: `ORIGIN | CODENAME | ADDRESS | COMPONENT`.
pub fn apt_targets() -> Result<&'static str> {
    static TARGETS: OnceLock<String> = OnceLock::new();
    if let Some(targets) = TARGETS.get() {
        return Ok(targets);
    }
    let format = "$(ORIGIN) | $(CODENAME) | $(REPO_URI) | $(COMPONENT)";
    let mut apt = Command::new("apt-get");
    apt.args(["indextargets", "--format", format, "Created-By: Packages"]);
    let output = apt
        .output()
        .context("cannot run apt-get; is this Debian?")?;
    let (targets, errors) = (String::from_utf8(output.stdout)?, output.stderr);
    ensure!(
        output.status.success(),
        "apt-get failed: {}",
        String::from_utf8_lossy(&errors).trim()
    );
    ensure!(
        targets.lines().any(|line| line.starts_with("Debian |")),
        "apt on this machine knows no Debian archive; run `apt-get update`, on a head that runs Debian"
    );
    Ok(TARGETS.get_or_init(|| targets))
}

pub(super) fn archive(repo: &Repo) -> Result<String> {
    let security = repo.suites.iter().any(|suite| suite.ends_with("-security"));
    find(apt_targets()?, security).context(
        "apt on this machine has no HTTP address for that Debian archive; give the repo a `url`",
    )
}

fn find(targets: &str, security: bool) -> Option<String> {
    targets.lines().find_map(|line| {
        let ["Debian", codename, address, _] = line.split(" | ").collect::<Vec<_>>()[..] else {
            return None;
        };
        // Debian's cloud images keep the address in a list of mirrors.
        let addresses = match address.strip_prefix("mirror+file:") {
            Some(list) => std::fs::read_to_string(list.trim_end_matches('/')).ok()?,
            None => address.to_owned(),
        };
        let mut addresses = addresses
            .lines()
            .filter_map(|line| line.split_whitespace().next());
        let address = addresses.find(|address| address.starts_with("http"))?;
        (codename.ends_with("-security") == security).then(|| address.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_archive_is_debians_own_and_security_has_another() {
        let list = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &list,
            "# http://old.test/\nhttps://a.test/debian\tpriority:1\n",
        )
        .unwrap();
        let targets = format!(
            "Vendor | bookworm | http://vendor.test/ | main\n\
             Debian | bookworm | cdrom://disc/ | main\n\
             Debian | bookworm-security | http://b.test/security/ | main\n\
             Debian | bookworm | mirror+file:{}/ | main\n",
            list.path().display()
        );
        assert_eq!(find(&targets, false).unwrap(), "https://a.test/debian");
        assert_eq!(find(&targets, true).unwrap(), "http://b.test/security/");
    }
}
