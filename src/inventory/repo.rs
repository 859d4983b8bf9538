//! Package repositories, resolved.

use std::path::PathBuf;

use super::words::word_enum;

/// One of the `repos`.
#[derive(Clone, Debug, PartialEq)]
pub struct Repo {
    pub name: String,
    pub kind: RepoKind,
    pub source: RepoSource,
    /// A file of OpenPGP public keys.
    pub key: Option<PathBuf>,
    pub signed: Signed,
    /// A deb repo's suites. One that ends in `/` is the folder of a flat repo.
    pub suites: Vec<String>,
    /// `suites` was not declared, so it is a guess, and upstream's other suites may be asked for.
    pub any_suite: bool,
    /// A deb repo's components, or none for all.
    pub components: Vec<String>,
    /// The processors, as the repo's own format names them. Empty, for rpm only, is all.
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

/// Where a repo's files come from.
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

/// Whether it has the form `YYYYMMDD-HHMMSS`.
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
