//! Reading and writing `repomd.xml` and `primary.xml`.

use std::collections::HashMap;
use std::io::{BufRead, Write};

use anyhow::{Result, bail};
use quick_xml::escape::escape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer, XmlVersion};

use super::compression::Budget;
use super::snapshot::{Entry, Package};

/// A `<data>` of `repomd.xml` or a `<package>` of `primary.xml`, which share their elements.
#[derive(Default)]
pub struct XmlEntry {
    pub kind: String,
    pub location: Location,
    pub algorithm: String,
    pub checksum: String,
    pub size: String,
    /// When an index was made, in seconds.
    pub timestamp: Option<i64>,
    pub package: Package,
}

/// Where a client is to ask for a file.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The URL that `href` starts at, or nothing for the repo's own.
    pub base: String,
    pub href: String,
}

fn location(start: &BytesStart) -> Result<Location> {
    // Discs name themselves as `media://`.
    let base = Some(attribute(start, "xml:base")?).filter(|base| !base.starts_with("media:"));
    Ok(Location {
        base: base.unwrap_or_default(),
        href: attribute(start, "href")?,
    })
}

/// Copies an index, with each location among `moves` replaced by its new `href`.
pub fn relocate(
    xml: impl BufRead,
    budget: &Budget,
    moves: &HashMap<Location, String>,
    out: impl Write,
) -> Result<()> {
    let (mut reader, mut writer, mut buffer) =
        (Reader::from_reader(xml), Writer::new(out), Vec::new());
    loop {
        buffer.clear();
        budget.next_record();
        let mut event = reader.read_event_into(&mut buffer)?;
        match &mut event {
            Event::Eof => return Ok(()),
            Event::Start(start) | Event::Empty(start)
                if start.local_name().as_ref() == "location" =>
            {
                if let Some(href) = moves.get(&location(start)?) {
                    start.clear_attributes();
                    start.push_attribute(("href", href.as_str()));
                }
            }
            _ => {}
        }
        writer.write_event(event)?;
    }
}

/// A `repomd.xml` for these indexes, each with its kind and its `href`.
pub fn repomd(indexes: &[(&str, &str, &Entry)], timestamp: i64) -> String {
    let data = indexes.iter().map(|(kind, href, entry)| {
        format!(
            "<data type=\"{}\"><checksum type=\"{}\">{}</checksum><location href=\"{}\"/>\
             <timestamp>{timestamp}</timestamp><size>{}</size></data>\n",
            escape(*kind),
            entry.digest.algorithm(),
            entry.digest.hex(),
            escape(*href),
            entry.size.unwrap_or_default()
        )
    });
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<repomd xmlns=\"http://linux.duke.edu/metadata/repo\">\n\
         <revision>{timestamp}</revision>\n{}</repomd>\n",
        data.collect::<String>()
    )
}

/// Gives `each` every `element` just below the top.
pub fn records(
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
            Event::CData(part) if depth == 3 => text.push_str(&part),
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
                    (3, "timestamp") => {
                        let whole = text.trim().split('.').next();
                        record.timestamp = whole.and_then(|whole| whole.parse().ok());
                    }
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
        "location" => record.location = location(start)?,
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
