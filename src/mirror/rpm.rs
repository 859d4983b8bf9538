//! RPM repos: from `repomd.xml` down to every package.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use flate2::write::GzEncoder;

use super::compression::{Budget, unpack};
use super::digest::Digest;
use super::download::{Mismatch, is_fault_of_file};
use super::draft::SnapshotDraft;
use super::path::{below, resolve, split, to_url, within};
use super::rpm_xml::{self, Location, XmlEntry, records};
use super::snapshot::Entry;
use crate::text::printable;

/// dnf refuses a repo that lists one of these indexes, and has no good form of it.
const VITAL: [&str; 5] = ["primary", "filelists", "group", "modules", "updateinfo"];

/// An index that is here and checked.
struct Index {
    kind: String,
    path: String,
    entry: Entry,
}

/// The locations that would lead a client away from the head, each with its `href` in our copy.
type Moves = HashMap<Location, String>;

/// Adds the repo in `folder`. False if there is none.
pub fn add_repo(draft: &mut SnapshotDraft, folder: &str) -> Result<bool> {
    let top = below(folder, "repodata/repomd.xml")?;
    let Some(repomd) = draft.peek(&top)? else {
        return Ok(false);
    };
    let signature_path = format!("{top}.asc");
    let signature = match draft.peek(&signature_path) {
        Err(error) if is_fault_of_file(&error) && draft.keyring.is_none() => None,
        signature => signature?,
    };
    if let Some(keyring) = draft.keyring {
        let signature = signature.as_ref().with_context(|| {
            format!(
                "{top} is not signed; if only the packages are, as Fedora's, set `signed: packages`"
            )
        })?;
        keyring
            .verify_detached(&repomd, signature)
            .with_context(|| format!("{top} is refused"))?;
    }
    draft.keep(&top, &repomd)?;
    if let Some(signature) = signature {
        draft.keep(&signature_path, &signature)?;
    }

    let mut listed = Vec::new();
    let read = records(&repomd[..], "data", &Budget::default(), |record| {
        listed.push(record);
        Ok(())
    });
    read.with_context(|| format!("cannot read {top}"))?;
    let newest = listed.iter().filter_map(|record| record.timestamp).max();
    let date = newest.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    draft.dates.extend(date.map(|date| (top.clone(), date)));

    let (mut index_moves, mut moves) = (Moves::new(), Moves::new());
    let mut indexes = add_indexes(draft, folder, listed, &mut index_moves)?;
    let named = |kind| indexes.iter().position(|index| index.kind == kind);
    let primary = named("primary").or_else(|| named("primary_zck"));
    let primary =
        &mut indexes[primary.with_context(|| format!("{top} lists no `primary` index"))?];
    add_packages(draft, folder, primary, &mut moves)
        .with_context(|| format!("cannot read {}", primary.path))?;
    if !moves.is_empty() || !index_moves.is_empty() {
        *primary = relocated(draft, folder, primary, &moves)?;
        // Those forms have locations of their own, or need more than we write of them.
        indexes.retain(|index| !index.kind.ends_with("_db") && !index.kind.ends_with("_zck"));
        let data = indexes
            .iter()
            .filter_map(|index| Some((&*index.kind, within(folder, &index.path)?, &index.entry)));
        let ours = rpm_xml::repomd(&Vec::from_iter(data), newest.unwrap_or_default());
        draft.keep(&top, ours.as_bytes())?;
        draft.files.remove(&signature_path);
    }
    Ok(true)
}

/// Fetches every index whole, whether or not we know its kind.
fn add_indexes(
    draft: &mut SnapshotDraft,
    folder: &str,
    listed: Vec<XmlEntry>,
    moves: &mut Moves,
) -> Result<Vec<Index>> {
    let (mut indexes, mut failures) = (Vec::new(), BTreeMap::new());
    for record in listed {
        let (path, entry) = match place(draft, folder, &record, moves) {
            Ok(placed) => placed,
            Err(why) => {
                failures.insert(record.kind, why);
                continue;
            }
        };
        let same = draft.list(path.clone(), entry)?;
        let why = match draft.fetch(&path) {
            Ok(Some(entry)) => {
                indexes.push(Index {
                    kind: record.kind,
                    path,
                    entry,
                });
                continue;
            }
            Ok(None) if same => Mismatch::Absent(path.clone()).into(),
            Ok(None) => Mismatch::Differs(path.clone()).into(),
            Err(error) if is_fault_of_file(&error) => error,
            Err(error) => return Err(error),
        };
        draft.files.remove(&path);
        failures.insert(record.kind, why);
    }
    for (kind, why) in failures {
        let is_other_form = |index: &Index| plain_kind(&index.kind) == plain_kind(&kind);
        if VITAL.contains(&plain_kind(&kind)) && !indexes.iter().any(is_other_form) {
            return Err(why);
        }
        // A local file that differs has been noted.
        if draft.upstream.is_some() || !matches!(why.downcast_ref(), Some(Mismatch::Differs(_))) {
            draft.leave_out(why);
        }
    }
    Ok(indexes)
}

/// The kind of an index, without its compression.
fn plain_kind(kind: &str) -> &str {
    let kind = kind.trim_end_matches("_zck");
    kind.trim_end_matches("_gz").trim_end_matches("_xz")
}

fn add_packages(
    draft: &mut SnapshotDraft,
    folder: &str,
    primary: &Index,
    moves: &mut Moves,
) -> Result<()> {
    let (xml, budget) = unpack(&primary.path, draft.open(&primary.entry)?)?;
    let architectures = &draft.repo.architectures;
    let (mut any_good, mut first_bad) = (false, None);
    records(xml, "package", &budget, |record| {
        match place(draft, folder, &record, moves) {
            Ok((path, mut entry)) => {
                let arch = &record.package.arch;
                let is_own = arch == "noarch" || *arch == draft.root;
                entry.optional =
                    !(architectures.is_empty() || architectures.contains(arch) || is_own);
                entry.package = Some(record.package);
                draft.list(path, entry)?;
                any_good = true;
            }
            Err(why) => {
                // Nodes are to find it absent, and not to ask another host for it.
                let Location { base, href } = &record.location;
                if draft.keyring.is_none() && (!base.is_empty() || href.contains("://")) {
                    let href = format!("absent/{}", split(href).1);
                    moves.insert(record.location, href);
                }
                draft.leave_out(&why);
                first_bad.get_or_insert(why);
            }
        }
        Ok(())
    })?;
    first_bad.filter(|_| !any_good).map_or(Ok(()), Err)
}

/// The path and the entry of a listed file. One that clients would seek elsewhere joins `moves`.
fn place(
    draft: &SnapshotDraft,
    folder: &str,
    record: &XmlEntry,
    moves: &mut Moves,
) -> Result<(String, Entry)> {
    let Location { base, href } = &record.location;
    let shown = || printable(href, 200);
    let digest = Digest::new(&record.algorithm, record.checksum.trim());
    let digest = digest.with_context(|| format!("cannot check {}", shown()))?;
    ensure!(
        draft.keyring.is_none() || digest.algorithm() != "md5",
        "{} has only an MD5 checksum, which is too weak to pass a signature on; if the RPMs are signed, set `signed: packages`",
        shown()
    );
    let mut entry = Entry::new(digest, record.size.trim().parse().ok());
    let folder_origin = draft.origin_of(folder);
    let bounds = if folder_origin.is_some() {
        folder
    } else {
        &draft.root
    };
    let here = resolve(folder, href).filter(|path| within(bounds, path).is_some());
    if base.is_empty()
        && let Some(path) = here
    {
        return Ok((path, entry));
    }
    ensure!(
        draft.keyring.is_none(),
        "its metadata sends clients elsewhere for {}, and cannot be corrected while its signature is to hold; set `signed: packages`",
        shown()
    );
    let (path, new_href) = match &draft.upstream {
        Some(upstream) => {
            let origin = match (base.is_empty(), folder_origin) {
                _ if href.contains("://") => href.clone(),
                (false, _) => format!("{}/{}", base.trim_end_matches('/'), to_url(href)),
                (true, Some(origin)) => format!("{origin}{}", to_url(href)),
                (true, None) => {
                    let folder = within(&draft.root, folder).unwrap_or_default();
                    format!(
                        "./{}",
                        to_url(format!("{folder}/{href}").trim_start_matches('/'))
                    )
                }
            };
            let new_href = format!("elsewhere/{}/{}", &entry.digest.hex()[..16], split(href).1);
            let path = below(folder, &new_href)?;
            upstream.check_origin(&path, &origin)?;
            entry.origin = Some(origin);
            (path, new_href)
        }
        None => match here.filter(|path| draft.files.contains_key(path)) {
            Some(path) => (path, href.clone()),
            None => bail!("its metadata names `{}`, which is outside it", shown()),
        },
    };
    moves.insert(record.location.clone(), new_href);
    Ok((path, entry))
}

/// Keeps a copy of `primary` whose locations all lead to the head.
fn relocated(
    draft: &mut SnapshotDraft,
    folder: &str,
    primary: &Index,
    moves: &Moves,
) -> Result<Index> {
    let (xml, budget) = unpack(&primary.path, draft.open(&primary.entry)?)?;
    let mut packed = GzEncoder::new(Vec::new(), Default::default());
    rpm_xml::relocate(xml, &budget, moves, &mut packed)?;
    let packed = packed.finish()?;
    let name = format!("repodata/{}-primary.xml.gz", Digest::of(&packed).hex());
    let path = below(folder, &name)?;
    draft.keep(&path, &packed)?;
    Ok(Index {
        kind: "primary".into(),
        entry: draft.files[&path].clone(),
        path,
    })
}
