//! Package repositories, resolved.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::words::word_enum;
use super::{Arch, Release, Secret};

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
    /// What `$basearch` in `url` stands for. Empty if it has none.
    pub processors: Vec<Arch>,
    /// Of several repos that have a package, the one with the lowest gives it.
    pub priority: Option<u32>,
    pub access: RepoAccess,
}

/// What an upstream asks of the head, and the head of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RepoAccess {
    /// A user's name and password.
    pub login: Option<(String, Secret)>,
    /// A client certificate and its private key.
    pub identity: Option<(PathBuf, Secret)>,
    pub ca: Option<PathBuf>,
}

/// Where in a served repo the packages for one processor and release are.
#[derive(Clone, Debug, PartialEq)]
pub struct RepoLayout {
    /// The processor's folder, or nothing if all share the top.
    pub root: String,
    /// The folders below `root` that have rpm metadata. An empty one is `root` itself.
    pub variants: Vec<String>,
    /// A deb repo's suites, each with its components.
    pub sources: Vec<(String, Vec<String>)>,
}

/// Layouts by the name of their repo.
pub type RepoLayouts = BTreeMap<String, RepoLayout>;

impl Repo {
    /// Where in the served repo its `key` is, armored.
    pub const KEY_FILE: &str = "provision-key.asc";
    pub const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
    /// The `priority` of a repo that declares none, as for dnf.
    pub const USUAL_PRIORITY: u32 = 99;
    pub const BASEARCH: &str = "$basearch";

    /// The layout as far as the inventory tells it. Only a repo that may be the distribution's
    /// `archive` is expected to have more than the release's plain suite.
    pub fn expected_layout(&self, arch: Arch, release: Option<&str>, archive: bool) -> RepoLayout {
        let own = release.map(suites_of).unwrap_or_default();
        let is_wanted = |suite: &&String| {
            let among_own = own.iter().position(|one| one == *suite);
            !self.any_suite
                || suite.ends_with('/')
                || among_own.is_some_and(|at| archive || at == 0)
        };
        let usual: &[&str] = match archive && release.is_some_and(is_ubuntu) {
            true => &["main", "universe"],
            false => &["main"],
        };
        let components = match self.components.is_empty() {
            true => usual.iter().map(|name| (*name).to_owned()).collect(),
            false => self.components.clone(),
        };
        let sources = self.suites.iter().filter(is_wanted);
        RepoLayout {
            root: match self.processors.is_empty() {
                true => String::new(),
                false => arch.rpm_name().to_owned(),
            },
            variants: Vec::from_iter((self.kind == RepoKind::Rpm).then(String::new)),
            sources: Vec::from_iter(sources.map(|suite| (suite.clone(), components.clone()))),
        }
    }

    /// Whether the suite is one of those that Ubuntu gets unasked, which upstream need not have.
    pub fn is_default_pocket(&self, suite: &str) -> bool {
        self.any_suite && suite.split_once('-').is_some_and(|it| is_ubuntu(it.0))
    }

    /// The host by which apt knows a repo that has a `priority`. apt pins by host, and all our repos
    /// are on one, so each gets a name of its own and the head as its proxy.
    pub fn apt_host(&self) -> Option<String> {
        let ranked = self.kind == RepoKind::Deb && self.priority.is_some();
        ranked.then(|| format!("{}.provision.invalid", self.name))
    }

    /// The `priority` as apt counts it: the higher wins, and the usual one is 500.
    pub fn apt_pin(&self) -> Option<u32> {
        self.priority
            .map(|priority| (500 + Self::USUAL_PRIORITY).saturating_sub(priority))
    }
}

impl RepoLayout {
    /// The address of `root`, given the repo's.
    pub fn url(&self, repo_url: &str) -> String {
        joined(repo_url, '/', &self.root)
    }

    /// Each variant's name for dnf and its address, given the repo's. No repo's name has a colon.
    pub fn sections(&self, repo: &str, repo_url: &str) -> Vec<(String, String)> {
        let section = |folder: &String| {
            let name = joined(repo, ':', &folder.replace('/', ":"));
            (name, joined(&self.url(repo_url), '/', folder))
        };
        self.variants.iter().map(section).collect()
    }
}

fn joined(start: &str, separator: char, end: &str) -> String {
    match end.is_empty() {
        true => start.to_owned(),
        false => format!("{start}{separator}{end}"),
    }
}

fn is_ubuntu(release: &str) -> bool {
    matches!(Release::parse(release), Some(Release::Ubuntu(_)))
}

/// The suites that a release takes from a repo that declares none, its plain one first.
pub fn suites_of(release: &str) -> Vec<String> {
    let pockets: &[&str] = match is_ubuntu(release) {
        true => &["", "-updates", "-security"],
        false => &[""],
    };
    Vec::from_iter(pockets.iter().map(|pocket| format!("{release}{pocket}")))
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
