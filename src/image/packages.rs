//! Which packages an image must have, and which it must not.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::inventory::{Arch, ImageFacts, ImageRecipe, PackageFormat};

/// An image's packages, apart from those for its nodes. Each is spelt for its package manager.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Packages {
    /// What makes an empty tree a system.
    pub base: BTreeSet<String>,
    /// The distribution's current kernel, unless one is held.
    pub kernel: BTreeSet<String>,
    /// The version that is held, as the names of its packages have it.
    pub held: Option<String>,
    /// The recipe's own.
    pub listed: BTreeSet<String>,
    /// Installed if the repos have them.
    pub firmware: BTreeSet<String>,
    /// Names and globs.
    pub removals: BTreeSet<String>,
    /// The stream of each of dnf's modules.
    pub streams: BTreeMap<String, String>,
}

impl Packages {
    pub fn new(image: &ImageRecipe, facts: &ImageFacts, arch: Arch) -> Result<Self> {
        let format = facts.family.format;
        let kernels = ImageFacts::for_arch(facts.arch_packages, arch);
        let Some(kernel) = kernels else {
            bail!("there are no images for {arch}");
        };
        // An import is whole without our lists.
        let ours = |list: &str| {
            let names = list.split_whitespace();
            let names = names.filter(|name| image.import.is_none() && !image.removes(name));
            names.map(String::from).collect()
        };
        let held = (image.kernel.as_deref()).map(|version| match format {
            PackageFormat::Deb => with_flavour(version, kernel),
            PackageFormat::Rpm => version.trim_end_matches(&format!(".{arch}")).to_owned(),
        });
        let mut packages = Self {
            base: ours(facts.packages),
            kernel: ours(if held.is_some() { "" } else { kernel }),
            held,
            listed: BTreeSet::new(),
            firmware: ours(facts.firmware),
            removals: image.removals.iter().cloned().collect(),
            streams: image.streams.clone(),
        };
        for word in &image.removals {
            ensure!(is_name_or_glob(word), "`-{word}` does not name a package");
        }
        for word in &image.packages {
            ensure!(
                word.starts_with('@') || !image.removes(word),
                "its `packages` have {word}, and a glob that removes it"
            );
            packages.listed.insert(packages.spelt(word, format)?);
            if let Some((module, stream)) = stream_of(word) {
                let other = packages.streams.insert(module.into(), stream.into());
                ensure!(
                    other.is_none_or(|other| other == stream),
                    "it asks for two streams of the module {module}"
                );
            }
        }
        ensure!(
            format == PackageFormat::Rpm || packages.streams.is_empty(),
            "apt has no module streams"
        );
        Ok(packages)
    }

    /// What the package manager is given for a word of `packages`.
    pub fn spelt(&self, word: &str, format: PackageFormat) -> Result<String> {
        let is_deb = format == PackageFormat::Deb;
        if let Some(group) = word.strip_prefix('@') {
            let allowed = |c: char| c.is_ascii_alphanumeric() || " +-._:/^&(),".contains(c);
            ensure!(
                group.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '^')
                    && group.chars().all(allowed),
                "{word:?} is not the name of a group"
            );
            ensure!(
                !is_deb || is_name(group) && !group.contains(':'),
                "{word:?} is not the name of one of apt's tasks, which are its only groups"
            );
            return Ok(if is_deb {
                format!("{group}^")
            } else {
                word.into()
            });
        }
        ensure!(
            is_name_or_glob(word),
            "{word:?} is not the name of a package"
        );
        // Such a package stands for the headers of the newest kernel.
        let flavour = word.strip_prefix("linux-headers-");
        let follows = flavour.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_alphabetic()));
        Ok(match &self.held {
            Some(held) if is_deb && follows => format!("linux-headers-{held}"),
            _ => word.into(),
        })
    }
}

/// Debian's name for a kernel. A version without a flavour gets that of the `usual` package.
fn with_flavour(version: &str, usual: &str) -> String {
    let mut parts = version.split('-').skip(1);
    match parts.any(|part| part.starts_with(|c: char| c.is_ascii_alphabetic())) {
        true => version.to_owned(),
        false => format!("{version}{}", usual.trim_start_matches("linux-image")),
    }
}

/// The module and stream of `@MODULE:STREAM` or `@MODULE:STREAM/PROFILE`.
fn stream_of(word: &str) -> Option<(&str, &str)> {
    let (module, rest) = word.strip_prefix('@')?.split_once(':')?;
    let stream = rest.split('/').next()?;
    (is_name(module) && is_name(stream)).then_some((module, stream))
}

/// Whether `word` is a name, perhaps with `=VERSION`. Anything else could be an option, a file of
/// the head's, or one of apt's patterns or orders to remove.
fn is_name(word: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "+-._:=~".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(allowed)
        && !["-", ".rpm", ".deb"].iter().any(|end| word.ends_with(end))
}

fn is_name_or_glob(word: &str) -> bool {
    is_name(&word.replace('*', "x")) && word.contains(|c| c != '*')
}

#[cfg(test)]
mod tests {
    use super::PackageFormat::{Deb, Rpm};
    use super::*;

    #[test]
    fn nothing_becomes_an_option_or_a_path() {
        let spelt = |word, format| Packages::default().spelt(word, format).ok();
        for word in [
            "g++",
            "libc6:amd64",
            "less=590-2~deb12",
            "iwl*-firmware",
            "*-ohpc",
        ] {
            assert_eq!(spelt(word, Deb).as_deref(), Some(word));
        }
        for word in [
            "@InfiniBand Support",
            "@^minimal-environment",
            "@nodejs:20/common",
        ] {
            assert_eq!(spelt(word, Rpm).as_deref(), Some(word));
            assert_eq!(spelt(word, Deb), None);
        }
        assert_eq!(spelt("@ssh-server", Deb).unwrap(), "ssh-server^");
        let refused = "|-y|./x.deb|x.rpm|a/b|a,b|a b|?essential|less-|*|@|@-y|@/etc/x|@../x";
        for word in refused.split('|') {
            assert_eq!([spelt(word, Deb), spelt(word, Rpm)], [None, None], "{word}");
        }
    }

    #[test]
    fn a_held_debian_kernel_has_the_usual_flavour_unless_it_names_one() {
        for (version, name) in [
            ("6.1.0-18", "6.1.0-18-arm64"),
            ("6.12.38+deb13", "6.12.38+deb13-arm64"),
            ("6.1.0-18-cloud-arm64", "6.1.0-18-cloud-arm64"),
        ] {
            assert_eq!(with_flavour(version, "linux-image-arm64"), name);
        }
    }
}
