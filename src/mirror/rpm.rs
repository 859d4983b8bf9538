//! RPM repos: from `repomd.xml` down to every package.

use std::io::BufRead;

use anyhow::{Context, Result, bail};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::compression::{Budget, unpack};
use super::digest::Digest;
use super::draft::SnapshotDraft;
use super::path::below;
use super::snapshot::{Entry, Package};

/// A `<data>` of `repomd.xml` or a `<package>` of `primary.xml`, which share their elements.
#[derive(Default)]
struct XmlEntry {
    kind: String,
    location: String,
    elsewhere: bool,
    algorithm: String,
    checksum: String,
    size: String,
    /// When an index was made, in seconds.
    timestamp: Option<i64>,
    package: Package,
}

impl XmlEntry {
    fn listed(&self, folder: &str) -> Result<(String, Entry)> {
        let path = below(folder, &self.location)?;
        if self.elsewhere {
            bail!(
                "its metadata sends clients to another server for {path} (`xml:base`); mirror that server"
            );
        }
        let digest = Digest::new(&self.algorithm, self.checksum.trim());
        let digest = digest.with_context(|| format!("cannot check {path}"))?;
        Ok((path, Entry::new(digest, self.size.trim().parse().ok())))
    }
}

/// Adds the repo in `folder`. False if there is none.
pub fn add_repo(draft: &mut SnapshotDraft, folder: &str) -> Result<bool> {
    let top = below(folder, "repodata/repomd.xml")?;
    let Some(repomd) = draft.peek(&top)? else {
        return Ok(false);
    };
    let signature_path = format!("{top}.asc");
    let signature = draft.peek(&signature_path)?;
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

    let (mut indexes, mut newest) = (Vec::new(), None);
    let listed = records(&repomd[..], "data", &Budget::default(), |record| {
        newest = newest.max(record.timestamp);
        indexes.push((record.listed(folder)?, record.kind));
        Ok(())
    });
    listed.with_context(|| format!("cannot read {top}"))?;
    let date = newest.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok());
    draft.dates.extend(date.map(|date| (top.clone(), date)));
    let mut primary = None;
    for ((path, entry), kind) in indexes {
        draft.list(path.clone(), entry)?;
        let file = draft.require(&path)?;
        if kind == "primary" {
            primary = Some((path, file));
        }
    }
    let (path, file) = primary.with_context(|| format!("{top} lists no `primary` index"))?;
    let context = || format!("cannot read {path}");
    let (xml, budget) = unpack(&path, file).with_context(context)?;
    let architectures = &draft.repo.architectures;
    records(xml, "package", &budget, |record| {
        let (path, mut entry) = record.listed(folder)?;
        let arch = &record.package.arch;
        entry.optional =
            !(architectures.is_empty() || architectures.contains(arch) || arch == "noarch");
        entry.package = Some(record.package);
        draft.list(path, entry)
    })
    .with_context(context)?;
    Ok(true)
}

fn records(
    xml: impl BufRead,
    element: &str,
    budget: &Budget,
    mut each: impl FnMut(XmlEntry) -> Result<()>,
) -> Result<()> {
    let mut reader = Reader::from_reader(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut text, mut record, mut depth) =
        (Vec::new(), String::new(), XmlEntry::default(), 0_usize);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(start) => {
                depth += 1;
                text.clear();
                match (depth, start.local_name().as_ref()) {
                    (2, _) => {
                        record = XmlEntry {
                            kind: attribute(&start, "type")?,
                            ..XmlEntry::default()
                        }
                    }
                    (3, name) => read_attributes(&mut record, name, &start)?,
                    _ => {}
                }
            }
            Event::Text(part) if depth == 3 => text.push_str(&part),
            Event::End(end) => {
                match (depth, end.local_name().as_ref()) {
                    (2, name) if name == element => {
                        budget.next_record();
                        each(std::mem::take(&mut record))?;
                    }
                    (3, "name") => record.package.name.clone_from(&text),
                    (3, "arch") => record.package.arch.clone_from(&text),
                    (3, "checksum") => record.checksum.clone_from(&text),
                    (3, "size") => record.size.push_str(&text),
                    (3, "timestamp") => record.timestamp = text.trim().parse().ok(),
                    _ => {}
                }
                depth = depth.saturating_sub(1);
            }
            Event::Eof if depth == 0 => return Ok(()),
            Event::Eof => bail!("it ends too soon"),
            _ => {}
        }
    }
}

fn read_attributes(record: &mut XmlEntry, name: &str, start: &BytesStart) -> Result<()> {
    match name {
        "location" => {
            record.location = attribute(start, "href")?;
            // Discs name themselves as `media://`.
            let base = attribute(start, "xml:base")?;
            record.elsewhere = !base.is_empty() && !base.starts_with("media:");
        }
        "checksum" => record.algorithm = attribute(start, "type")?,
        "size" => record.size = attribute(start, "package")?,
        "version" => {
            let version = format!("{}-{}", attribute(start, "ver")?, attribute(start, "rel")?);
            record.package.version = match &*attribute(start, "epoch")? {
                "" | "0" => version,
                epoch => format!("{epoch}:{version}"),
            };
        }
        _ => {}
    }
    Ok(())
}

/// The value of an XML attribute, which is empty if it is absent.
fn attribute(start: &BytesStart, name: &str) -> Result<String> {
    match start.try_get_attribute(name)? {
        Some(attribute) => Ok(attribute
            .normalized_value(XmlVersion::Implicit1_0)?
            .into_owned()),
        None => Ok(String::new()),
    }
}
