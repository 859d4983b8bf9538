//! Package repositories, resolved.

use std::path::PathBuf;

use super::words::word_enum;
use super::{Installer, Site, System};

#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    pub name: String,
    pub kind: RepoKind,
    pub source: RepoSource,
    /// A file of OpenPGP public keys.
    pub key: Option<PathBuf>,
    pub signed: Signed,
    /// For deb. One that ends in `/` is the folder of a flat repo.
    pub suites: Vec<String>,
    /// `suites` was not declared, so it is a guess, and upstream's other suites may be asked for.
    pub any_suite: bool,
    /// Empty for all.
    pub components: Vec<String>,
    /// As the repo's own format names them. Empty, for rpm only, is all.
    pub architectures: Vec<String>,
    /// URLs outside `url` below which upstream may redirect us.
    pub redirects: Vec<String>,
}

impl Repo {
    /// Where in the served repo its `key` is, armored.
    pub const KEY_FILE: &str = "provision-key.asc";
    pub const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
}

word_enum! {
    /// A repo's `type`.
    pub enum RepoKind {
        Rpm = "rpm",
        Deb = "deb",
        Files = "files",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum RepoSource {
    Url(String),
    /// The Debian archive that the head's apt uses.
    Host,
    Dir(PathBuf),
    Iso(PathBuf),
}

word_enum! {
    /// What a repo's `key` signs.
    #[derive(Default)]
    pub enum Signed {
        #[default]
        Metadata = "metadata",
        /// Each RPM, which nodes check for themselves.
        Packages = "packages",
    }
}

/// `YYYYMMDD-HHMMSS`
pub fn is_snapshot_id(text: &str) -> bool {
    let fits = |(at, byte): (usize, u8)| {
        if at == 8 {
            byte == b'-'
        } else {
            byte.is_ascii_digit()
        }
    };
    text.len() == 15 && text.bytes().enumerate().all(fits)
}

impl Site {
    /// The repos that a system's nodes use: its own, then those of its image.
    pub fn repos_of<'a>(&'a self, system: &'a System) -> impl Iterator<Item = &'a Repo> {
        let image = match &system.installer {
            Installer::Image(image) => self.images.get(&image.name),
            _ => None,
        };
        let inherited = image.into_iter().flat_map(|image| &image.repos);
        let inherited = inherited.filter(|name| !system.repos.contains(name));
        system
            .repos
            .iter()
            .chain(inherited)
            .filter_map(|name| self.repos.get(name))
    }

    /// The system's `release`, or its image's.
    pub fn release_of<'a>(&'a self, system: &'a System) -> Option<&'a str> {
        match &system.installer {
            Installer::Image(image) => Some(&self.images.get(&image.name)?.release),
            _ => system.release.as_deref(),
        }
    }
}
