//! Debian archives: from `InRelease` down to every package and installer file.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use deb822_fast::{Deb822, Paragraph};

use super::compression::{ENDINGS, unpack};
use super::digest::Digest;
use super::download::Mismatch;
use super::draft::SnapshotDraft;
use super::path::{below, split};
use super::snapshot::{Entry, Package};

/// The error for a suite that the archive does not have.
#[derive(Debug, thiserror::Error)]
#[error("it has no `InRelease` or `Release` for {0}; check its address and `suites`")]
pub struct NoSuite(pub String);

/// The suite whose top-level index this is.
pub fn suite_of(path: &str) -> Option<&str> {
    match split(path).0 {
        "" => Some("./"),
        folder => folder
            .strip_prefix("dists/")
            .filter(|suite| !suite.contains('/')),
    }
}

/// Adds a suite, or a flat repo's folder if `suite` ends in `/`. False if there is no such suite.
pub fn add_suite(draft: &mut SnapshotDraft, suite: &str) -> Result<bool> {
    let flat = suite.ends_with('/');
    let folder = below(if flat { "" } else { "dists" }, suite)?;
    let Some(text) = release_text(draft, &folder)? else {
        return Ok(false);
    };
    let release = Deb822::iter_paragraphs_from_reader(text.as_bytes()).next();
    let release = release
        .and_then(Result::ok)
        .with_context(|| format!("the `Release` of {suite} cannot be read"))?;
    let valid_until = release.get("Valid-Until").and_then(parse_date);
    draft.valid_until = draft.valid_until.into_iter().chain(valid_until).min();
    draft.suites.push(suite.to_owned());
    let date = release.get("Date").and_then(parse_date);
    draft
        .dates
        .extend(date.map(|date| (suite.to_owned(), date)));

    let indexes = list_indexes(draft, &folder, &release)?;
    let plain_names: BTreeSet<_> = indexes
        .keys()
        .map(|name| without_compression(name))
        .collect();
    let needed = plain_names
        .into_iter()
        .filter(|name| is_needed(draft, &release, name, flat));
    let needed: Vec<_> = needed.collect();
    if !flat && draft.upstream.is_some() {
        ensure_filters_match(draft, suite, &needed)?;
    }
    for name in needed {
        let plain = below(&folder, name)?;
        let mut forms = ENDINGS.iter().map(|ending| format!("{plain}{ending}"));
        let fetched =
            forms.find_map(|path| Some(draft.fetch(&path).transpose()?.map(|entry| (path, entry))));
        match (split(name).1, fetched.transpose()?) {
            ("Packages", Some((path, _))) => {
                add_packages(draft, &path).with_context(|| format!("cannot read {path}"))?
            }
            ("Packages", None) if draft.upstream.is_some() => bail!(Mismatch::Absent(plain)),
            ("SHA256SUMS", Some((path, entry))) => {
                let same = |(other, digest): &(&String, &Digest)| {
                    **digest == entry.digest && !other.contains("/current/")
                };
                let dated = indexes
                    .iter()
                    .find(same)
                    .map(|(other, _)| below(&folder, split(other).0));
                add_installer(draft, &path, &entry, dated.transpose()?)?;
            }
            ("SHA256SUMS", None) => draft.absent.push(plain),
            _ => {}
        }
    }
    add_hash_names(draft, &folder, &release)?;
    Ok(true)
}

/// Checks and keeps the top-level files. Where there are both forms and they disagree, upstream is
/// half-way through an update, and only `InRelease` is kept.
fn release_text(draft: &mut SnapshotDraft, folder: &str) -> Result<Option<String>> {
    let [inline_path, plain_path, signature_path] =
        ["InRelease", "Release", "Release.gpg"].map(|name| below(folder, name));
    let (inline_path, plain_path, signature_path) = (inline_path?, plain_path?, signature_path?);
    let (inline, plain) = (draft.peek(&inline_path)?, draft.peek(&plain_path)?);
    let signature = if plain.is_some() {
        draft.peek(&signature_path)?
    } else {
        None
    };
    let plain_text = plain.as_ref().map(|plain| {
        if let Some(keyring) = draft.keyring {
            let signature = signature
                .as_ref()
                .context("it is not signed; if that is meant, remove the repo's `key`")?;
            keyring.verify_detached(plain, signature)?;
        }
        anyhow::Ok(String::from_utf8_lossy(plain).into_owned())
    });
    let (text, keep_plain) = match (&inline, plain_text) {
        (None, None) => return Ok(None),
        (None, Some(text)) => (
            text.with_context(|| format!("{plain_path} is refused"))?,
            true,
        ),
        (Some(inline), plain_text) => {
            let text = match draft.keyring {
                Some(keyring) => keyring
                    .verify_inline(inline)
                    .with_context(|| format!("{inline_path} is refused"))?,
                None => unverified_text(&String::from_utf8_lossy(inline)),
            };
            let agrees = matches!(plain_text, Some(Ok(plain)) if plain.split_whitespace().eq(text.split_whitespace()));
            (text, agrees)
        }
    };
    for (path, bytes, wanted) in [
        (inline_path, inline, true),
        (plain_path, plain, keep_plain),
        (signature_path, signature, keep_plain),
    ] {
        match bytes.filter(|_| wanted) {
            Some(bytes) => draft.keep(&path, &bytes)?,
            None => drop(draft.files.remove(&path)),
        }
    }
    Ok(Some(text))
}

fn unverified_text(message: &str) -> String {
    let mut lines = message.lines();
    if message.starts_with("-----BEGIN PGP SIGNED MESSAGE") {
        lines.find(|line| line.trim().is_empty());
    }
    let lines = lines.take_while(|line| !line.starts_with("-----BEGIN PGP SIGNATURE"));
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn parse_date(text: &str) -> Option<jiff::Timestamp> {
    let zoned = jiff::fmt::rfc2822::parse(&text.replace("UTC", "+0000"));
    zoned.ok().map(|zoned| zoned.timestamp())
}

/// The checksum, size and name on each line of a field.
fn checksums<'a>(
    release: &'a Paragraph,
    field: &str,
) -> impl Iterator<Item = [&'a str; 3]> + use<'a> {
    let lines = release.get(field).unwrap_or_default().lines();
    lines.filter_map(|line| line.split_whitespace().collect::<Vec<_>>().try_into().ok())
}

fn hash_name(path: &str, field: &str, hex: &str) -> Result<String> {
    below(split(path).0, &format!("by-hash/{field}/{hex}"))
}

fn list_indexes(
    draft: &mut SnapshotDraft,
    folder: &str,
    release: &Paragraph,
) -> Result<BTreeMap<String, Digest>> {
    let mut fields = ["SHA256", "SHA512", "SHA1"].into_iter();
    let field = fields.find(|field| release.get(field).is_some());
    let field = field.context("its `Release` has no SHA-1 or SHA-2 checksums")?;
    let mut indexes = BTreeMap::new();
    // A flat repo's `Release` often lists an earlier state of itself.
    for [hex, size, name] in checksums(release, field).filter(|[.., name]| *name != "Release") {
        let path = below(folder, name)?;
        let mut entry = Entry::new(Digest::new(field, hex)?, size.parse().ok());
        entry.optional = true;
        if release.get("Acquire-By-Hash") == Some("yes") {
            entry.stable_path = Some(hash_name(&path, field, hex)?);
        }
        indexes.insert(name.to_owned(), entry.digest.clone());
        draft.list(path, entry)?;
    }
    Ok(indexes)
}

fn add_hash_names(draft: &mut SnapshotDraft, folder: &str, release: &Paragraph) -> Result<()> {
    for field in ["SHA256", "SHA512"] {
        for [hex, _, name] in checksums(release, field) {
            let path = below(folder, name)?;
            if let Some(entry) = draft.files.get(&path).cloned() {
                let stable_path = entry.stable_path.or(Some(path.clone()));
                let alias = Entry {
                    stable_path,
                    stamp: None,
                    ..entry
                };
                draft.files.insert(hash_name(&path, field, hex)?, alias);
            }
        }
    }
    Ok(())
}

fn without_compression(name: &str) -> &str {
    let mut endings = [".xz", ".gz", ".zst", ".bz2", ".lzma", ".lz4"].into_iter();
    endings
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name)
}

/// Whether `apt update` or an installer asks for this index.
fn is_needed(draft: &SnapshotDraft, release: &Paragraph, name: &str, flat: bool) -> bool {
    if flat {
        return name == "Packages";
    }
    let (repo, local) = (draft.repo, draft.upstream.is_none());
    let separate_all = release.get("No-Support-for-Architecture-all").is_none();
    let wanted = |prefix: &str, part: &str| {
        part.strip_prefix(prefix).is_some_and(|arch| {
            local
                || repo.architectures.iter().any(|one| one == arch)
                || (arch == "all" && separate_all)
        })
    };
    let parts: Vec<_> = name.split('/').collect();
    let kind = match parts[..] {
        [.., binary, "Packages"] => wanted("binary-", binary),
        [.., "i18n", "Translation-en"] => true,
        [.., "cnf", commands] => wanted("Commands-", commands),
        [
            ..,
            installer,
            "current",
            "images" | "legacy-images",
            "SHA256SUMS",
        ] => wanted("installer-", installer),
        _ => false,
    };
    kind && (local
        || repo.components.is_empty()
        || repo.components.iter().any(|one| is_in(name, one)))
}

fn is_in(name: &str, component: &str) -> bool {
    name.strip_prefix(component)
        .is_some_and(|rest| rest.starts_with('/'))
}

fn ensure_filters_match(draft: &SnapshotDraft, suite: &str, needed: &[&str]) -> Result<()> {
    let packages = || needed.iter().filter(|name| name.ends_with("/Packages"));
    let architectures = draft.repo.architectures.join(" or ");
    for component in &draft.repo.components {
        let there = packages().any(|name| is_in(name, component));
        ensure!(
            there,
            "{suite} has no component `{component}` for {architectures}; check `components` and `architectures`"
        );
    }
    ensure!(
        packages().next().is_some(),
        "{suite} has no packages for {architectures}; check `architectures`"
    );
    Ok(())
}

fn add_packages(draft: &mut SnapshotDraft, path: &str) -> Result<()> {
    let (text, budget) = unpack(path, draft.require(path)?)?;
    for paragraph in Deb822::iter_paragraphs_from_reader(text) {
        budget.next_record();
        let paragraph = paragraph.map_err(|error| anyhow!("{error}"))?;
        let Some(file) = paragraph.get("Filename") else {
            continue;
        };
        let mut fields = ["SHA256", "SHA512", "SHA1"].into_iter();
        let digest =
            fields.find_map(|field| Some(Digest::new(field, paragraph.get(field)?.trim())));
        let file = below("", file.trim())?;
        let digest = digest.with_context(|| format!("{file} has no SHA-1 or SHA-2 checksum"))??;
        let mut entry = Entry::new(
            digest,
            paragraph
                .get("Size")
                .and_then(|size| size.trim().parse().ok()),
        );
        let package = package(&paragraph);
        let filtered = !draft.repo.architectures.contains(&package.arch) && package.arch != "all";
        entry.optional = filtered && !package.arch.is_empty();
        entry.package = Some(package);
        draft.list(file, entry)?;
    }
    Ok(())
}

pub fn package(control: &Paragraph) -> Package {
    let field = |name| control.get(name).unwrap_or_default().trim().to_owned();
    Package {
        name: field("Package"),
        version: field("Version"),
        arch: field("Architecture"),
    }
}

/// Adds the installer's files that a `SHA256SUMS` lists. `current/` moves at each point release,
/// while the `dated` folder with the same files stays.
fn add_installer(
    draft: &mut SnapshotDraft,
    path: &str,
    sums: &Entry,
    dated: Option<String>,
) -> Result<()> {
    let text = draft.read_small(path, sums)?;
    for line in String::from_utf8_lossy(&text).lines() {
        let Some((hex, name)) = line.split_once(' ') else {
            continue;
        };
        let name = name.trim_start_matches([' ', '*']);
        let file = below(split(path).0, name)?;
        let mut entry = Entry::new(Digest::new("sha256", hex)?, None);
        entry.optional = !file.contains("/netboot/debian-installer/")
            && !file.contains("/netboot/ubuntu-installer/");
        entry.stable_path = dated.as_ref().map(|dated| below(dated, name)).transpose()?;
        draft.list(file, entry)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_archives_write_them() {
        for text in [
            "Sat, 02 Jan 2021 03:04:05 UTC",
            "Sat, 2 Jan 2021 03:04:05 +0000",
        ] {
            assert_eq!(
                parse_date(text).unwrap().to_string(),
                "2021-01-02T03:04:05Z"
            );
        }
    }
}
