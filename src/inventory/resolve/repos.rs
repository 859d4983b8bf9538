//! `repos`, and the references to them.

use std::collections::{BTreeMap, BTreeSet};

use super::values::secret;
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{Arch, Installer, Repo, RepoAccess, RepoKind, RepoSource, Site, suites_of};

pub fn repo(entry: &Entry, report: &mut Reporter) -> Option<Repo> {
    let value = &entry.value;
    let source = match ["url", "dir", "iso", "from"].map(|key| value.get(key)) {
        [Some(url), None, None, None] => RepoSource::Url(url.parse()?),
        [None, Some(dir), None, None] => RepoSource::Dir(dir.parse()?),
        [None, None, Some(iso), None] => RepoSource::Iso(iso.parse()?),
        [None, None, None, Some(_)] => RepoSource::Host,
        _ => {
            report.error(
                entry.span,
                format!("the repo `{}` needs exactly one source", entry.key),
                "give it one of `url`, `dir`, `iso` and `from`",
            );
            return None;
        }
    };
    let kind: RepoKind = value.parsed("type")?;
    if value.get("key").is_none()
        && kind != RepoKind::Files
        && !matches!(source, RepoSource::Dir(_) | RepoSource::Host)
    {
        report.warning(
            entry.span,
            format!(
                "the repo `{}` has no `key`, so nothing shows that its packages are its maker's",
                entry.key
            ),
            "add `key: FILE`, with the maker's OpenPGP public key",
        );
    }
    if let RepoSource::Url(url) = &source
        && let Some((problem, fix)) = url_fault(url, kind)
    {
        report.error(value.span_of("url"), problem, fix);
    }
    let access = access(value, &source, report);
    // Either format's name for a processor is taken.
    let architecture = |name: String| {
        let known = Arch::ALL
            .into_iter()
            .find(|arch| [arch.rpm_name(), arch.debian_name()].contains(&&*name));
        known.map_or(name, |arch| {
            if kind == RepoKind::Deb {
                arch.debian_name()
            } else {
                arch.rpm_name()
            }
            .to_owned()
        })
    };
    let suites: Vec<String> = value.list("suites");
    let debians = (source == RepoSource::Host).then(|| Repo::DEBIAN_KEYRING.into());
    Some(Repo {
        name: entry.key.to_string(),
        kind,
        source,
        key: value.parsed("key").or(debians),
        signed: value.parsed("signed").unwrap_or_default(),
        any_suite: kind == RepoKind::Deb && suites.is_empty(),
        suites,
        components: value.list("components"),
        architectures: value
            .list("architectures")
            .into_iter()
            .map(architecture)
            .collect(),
        redirects: value.list("redirects"),
        processors: Vec::new(),
        priority: value.parsed("priority"),
        access,
    })
}

/// What is wrong with a `url`, and the fix.
fn url_fault(url: &str, kind: RepoKind) -> Option<(String, &'static str)> {
    if url.contains('?') {
        let problem = "a repo's `url` is one folder, with no query";
        return Some((problem.into(), "name a mirror in place of a mirror list"));
    }
    url.split('$').skip(1).find_map(|rest| {
        let mut words = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let name = words.next().unwrap_or_default();
        let fix = match name {
            "basearch" if kind == RepoKind::Rpm => return None,
            "basearch" => "only an rpm repo takes it; write out the processor, in a repo for each",
            "arch" => "write `$basearch`",
            _ if name.starts_with("releasever") => {
                "write out the release, such as 9 or 9.6, in a repo for each; a snapshot is of one release"
            }
            _ => "write out its value, which a node of the distribution has in /etc/dnf/vars",
        };
        Some((format!("the head has no value for `${name}` in this `url`"), fix))
    })
}

fn access(value: &Value, source: &RepoSource, report: &mut Reporter) -> RepoAccess {
    for pair in [["user", "password"], ["client_certificate", "client_key"]] {
        for [given, other] in [pair, [pair[1], pair[0]]] {
            if value.get(given).is_some() && value.get(other).is_none() {
                let problem = format!("`{given}` is of no use without `{other}`");
                report.error(value.span_of(given), problem, format!("add `{other}`"));
            }
        }
    }
    if value.text("user").is_some_and(|user| user.contains(':')) {
        let fix = "write only the name, and put the password in `password`";
        report.error(value.span_of("user"), "a user's name has no `:`", fix);
    }
    if matches!(source, RepoSource::Url(url) if url.starts_with("http:")) {
        let fix = "start `url` with https://";
        if value.get("password").is_some() {
            let problem = "over HTTP, anyone on the way to upstream can read this password";
            report.warning(value.span_of("password"), problem, fix);
        }
        if value.get("client_certificate").is_some() {
            let problem = "a client certificate needs HTTPS";
            report.error(value.span_of("client_certificate"), problem, fix);
        }
    }
    RepoAccess {
        login: value.parsed("user").zip(secret(value, "password")),
        identity: (value.parsed("client_certificate")).zip(secret(value, "client_key")),
        ca: value.parsed("ca"),
    }
}

/// The names in a system's or an image's `repos`, and the snapshots that they pin.
pub fn references(
    owner: &Value,
    root: &Value,
    report: &mut Reporter,
) -> (Vec<String>, BTreeMap<String, String>) {
    let (mut names, mut pins) = (Vec::new(), BTreeMap::new());
    let declared = root.get("repos");
    for item in owner.items("repos") {
        let Some(text) = item.as_text() else { continue };
        let (name, pin) = text
            .split_once('@')
            .map_or((text, None), |(name, pin)| (name, Some(pin)));
        if declared.is_none_or(|repos| !repos.is_invalid() && repos.get(name).is_none()) {
            let known = root.entries("repos").iter().map(|entry| &*entry.key);
            let fix = report.suggest(name, known, "declare it under `repos`");
            report.error(item.span, format!("there is no `{name}` in `repos`"), fix);
        } else if names.iter().any(|earlier| earlier == name) {
            report.error(item.span, format!("`{name}` is listed twice"), "keep one");
        }
        names.push(name.to_owned());
        pins.extend(pin.map(|pin| (name.to_owned(), pin.to_owned())));
    }
    (names, pins)
}

/// Gives each repo the processors of what uses it, and each deb repo that declares none its suites.
pub fn apply_defaults(site: &mut Site) {
    let head = Arch::of_head().unwrap_or(Arch::X86_64);
    let mut uses = BTreeMap::<String, Vec<(Option<Arch>, Option<String>)>>::new();
    for system in site.systems.values() {
        let release = site.release_of(system).map(String::from);
        for repo in site.repos_of(system) {
            let uses = uses.entry(repo.name.clone()).or_default();
            uses.push((Some(system.arch), release.clone()));
        }
    }
    for (name, image) in &site.images {
        let is_this =
            |installer: &Installer| matches!(installer, Installer::Image(it) if it.name == *name);
        let is_used = site.systems.values().any(|it| is_this(&it.installer));
        for repo in &image.repos {
            let uses = uses.entry(repo.clone()).or_default();
            uses.push(((!is_used).then_some(head), Some(image.release.clone())));
        }
    }
    for repo in site.repos.values_mut() {
        let uses = uses.remove(&repo.name).unwrap_or_default();
        let is_wanted = |arch: &Arch| {
            uses.iter().any(|(used, _)| *used == Some(*arch))
                || repo.architectures.iter().any(|it| it == arch.rpm_name())
        };
        let mut arches = Vec::from_iter(Arch::ALL.into_iter().filter(is_wanted));
        arches.extend(arches.is_empty().then_some(head));
        if repo.kind == RepoKind::Deb && repo.architectures.is_empty() {
            let names = BTreeSet::from_iter(arches.iter().map(|arch| arch.debian_name()));
            repo.architectures = names.into_iter().map(String::from).collect();
        }
        if matches!(&repo.source, RepoSource::Url(url) if url.contains(Repo::BASEARCH)) {
            repo.processors = arches;
        }
        if repo.any_suite {
            let releases = BTreeSet::from_iter(uses.iter().filter_map(|it| it.1.as_deref()));
            repo.suites = match &repo.source {
                RepoSource::Dir(folder) if !folder.join("dists").is_dir() => vec!["./".to_owned()],
                _ => releases.into_iter().flat_map(suites_of).collect(),
            };
        }
    }
}
