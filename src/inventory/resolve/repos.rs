//! `repos`, and the references to them.

use std::collections::{BTreeMap, BTreeSet};

use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{Arch, Repo, RepoKind, RepoSource, Site};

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
    if matches!(&source, RepoSource::Url(url) if url.contains(['?', '$'])) {
        report.error(
            value.span_of("url"),
            "a repo's `url` is one folder, with no query and no variables",
            "write out `$releasever` and `$basearch`, and name a mirror in place of a mirror list",
        );
    }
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
    })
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

/// Gives each deb repo that declares none the suites and architectures of what uses it.
pub fn apply_defaults(site: &mut Site) {
    let (mut releases, mut arches) = (BTreeSet::new(), BTreeSet::new());
    for system in site.systems.values() {
        for repo in site.repos_of(system) {
            arches.insert((repo.name.clone(), system.arch.debian_name()));
            releases.extend(
                site.release_of(system)
                    .map(|release| (repo.name.clone(), release.to_owned())),
            );
        }
    }
    for image in site.images.values() {
        releases.extend(
            image
                .repos
                .iter()
                .map(|repo| (repo.clone(), image.release.clone())),
        );
    }
    for repo in site
        .repos
        .values_mut()
        .filter(|repo| repo.kind == RepoKind::Deb)
    {
        if repo.architectures.is_empty() {
            let used = arches.iter().filter(|(name, _)| *name == repo.name);
            repo.architectures = used.map(|(_, arch)| (*arch).to_owned()).collect();
        }
        if repo.architectures.is_empty() {
            let head = Arch::ALL
                .into_iter()
                .find(|arch| arch.rpm_name() == std::env::consts::ARCH);
            repo.architectures
                .push(head.unwrap_or(Arch::X86_64).debian_name().to_owned());
        }
        if repo.any_suite {
            let used = releases.iter().filter(|(name, _)| *name == repo.name);
            repo.suites = match &repo.source {
                RepoSource::Dir(folder) if !folder.join("dists").is_dir() => vec!["./".to_owned()],
                _ => used.map(|(_, release)| release.clone()).collect(),
            };
        }
    }
}
