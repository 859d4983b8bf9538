//! Where packages come from: the Debian archives among the head's own apt sources.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::inventory::Repo;
use crate::mirror::apt_targets;

const KEYRING: &str = Repo::DEBIAN_KEYRING;

/// The head's Debian archives, for one release.
#[derive(Debug)]
pub struct AptSources {
    /// The components of each address and suite.
    archives: BTreeMap<(String, String), Vec<String>>,
}

impl AptSources {
    pub fn of_head(release: &str) -> Result<Self> {
        Self::parse(apt_targets()?, release)
    }

    /// Reads apt's targets. A mirror carries every release, so a head that runs another will do.
    fn parse(targets: &str, release: &str) -> Result<Self> {
        let mut debian = Vec::new();
        for line in targets.lines() {
            if let ["Debian", codename, uri, component] = line.split(" | ").collect::<Vec<_>>()[..]
            {
                let (base, pocket) =
                    codename.split_at(codename.find('-').unwrap_or(codename.len()));
                if ["", "-updates", "-security"].contains(&pocket) && base != "experimental" {
                    debian.push((base, pocket, uri, component));
                }
            }
        }
        if debian
            .iter()
            .any(|&(base, pocket, ..)| base == release && pocket.is_empty())
        {
            debian.retain(|&(base, ..)| base == release);
        }
        ensure!(
            debian.iter().any(|(_, pocket, ..)| pocket.is_empty()),
            "apt on this machine knows no Debian archive; run `apt-get update`, on a head that runs Debian"
        );
        let mut archives = BTreeMap::<_, Vec<String>>::new();
        for (_, pocket, uri, component) in debian {
            let archive = (uri.to_owned(), format!("{release}{pocket}"));
            let components = archives.entry(archive).or_default();
            if !components.iter().any(|known| known == component) {
                components.push(component.to_owned());
            }
        }
        Ok(Self { archives })
    }

    pub fn for_build(&self) -> String {
        self.list(|uri| Some(uri.to_owned()))
    }

    /// The sources for nodes: without passwords, and without what exists only on the head.
    pub fn for_nodes(&self) -> String {
        self.list(|uri| {
            let (scheme, rest) = uri.split_once("://")?;
            let (authority, path) = rest.split_once('/')?;
            let host = authority.rsplit('@').next()?;
            matches!(scheme, "http" | "https").then(|| format!("{scheme}://{host}/{path}"))
        })
    }

    fn list(&self, address: impl Fn(&str) -> Option<String>) -> String {
        let lines = self
            .archives
            .iter()
            .filter_map(|((uri, suite), components)| {
                let (uri, components) = (address(uri)?, components.join(" "));
                Some(format!(
                    "deb [signed-by={KEYRING}] {uri} {suite} {components}\n"
                ))
            });
        lines.collect()
    }
}

/// How the head's apt reaches its archives: proxies, certificates and passwords. For the build only.
pub fn apt_settings() -> Result<String> {
    let mut arguments = vec!["dump", "--no-empty", "--format", "%f \"%v\";%n"];
    arguments.extend(["Acquire::http", "Acquire::https"]);
    arguments.extend(["Acquire::Check-Valid-Until", "Acquire::Check-Date"]);
    let mut settings = output_of("apt-config", &arguments)?;
    settings += "Dir::Etc::netrc \"/etc/apt/auth.conf\";\n";
    settings += "Dir::Etc::netrcparts \"/etc/apt/auth.conf.d\";\n";
    settings += "Acquire::Retries \"3\";\n";
    Ok(settings)
}

fn output_of(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.with_context(|| format!("cannot run {program}; give the image `repos`"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        errors.trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGETS: &str = "\
Debian | bookworm | http://me:pw@mirror.test/debian/ | main
Debian | bookworm | http://me:pw@mirror.test/debian/ | main
Debian | bookworm | http://me:pw@mirror.test/debian/ | non-free-firmware
Debian | bookworm-security | file:/srv/security/ | main
Debian | bookworm-proposed-updates | http://mirror.test/debian/ | main
Debian Backports | bookworm-backports | http://mirror.test/debian/ | main
Vendor | bookworm | http://vendor.test/ | main
";

    fn without_keyring(list: String) -> String {
        list.replace(&format!("[signed-by={KEYRING}] "), "")
    }

    #[test]
    fn only_debians_archives_for_the_release_are_used() {
        let targets = format!("{TARGETS}Debian | sid | http://other.test/debian/ | main\n");
        let sources = AptSources::parse(&targets, "bookworm").unwrap();
        assert_eq!(
            without_keyring(sources.for_build()),
            "deb file:/srv/security/ bookworm-security main\n\
             deb http://me:pw@mirror.test/debian/ bookworm main non-free-firmware\n"
        );
    }

    #[test]
    fn nodes_get_no_password_and_no_folder_of_the_heads() {
        assert_eq!(
            without_keyring(AptSources::parse(TARGETS, "trixie").unwrap().for_nodes()),
            "deb http://mirror.test/debian/ trixie main non-free-firmware\n"
        );
    }

    #[test]
    fn a_head_without_package_lists_is_told_to_fetch_them() {
        let error = AptSources::parse("", "bookworm").unwrap_err();
        assert!(error.to_string().contains("apt-get update"));
    }
}
