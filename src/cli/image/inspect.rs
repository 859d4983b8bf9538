//! `provision image list` and `diff`

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::json;

use super::label::{label, named};
use crate::cli::table::aligned;
use crate::image::{Change, Image, Images};
use crate::inventory::{Arch, ImageRef};
use crate::text::printable;

pub fn list(store: &Images, json: bool) -> Result<()> {
    let (images, damaged) = store.scan()?;
    for why in damaged {
        eprintln!("warning: {why}");
    }
    let mut out = stdout().lock();
    if json {
        let mut all = Vec::new();
        for image in &images {
            let mut fields = json!(image);
            fields["snapshots"] = json!(image.snapshots);
            fields["base"] = json!(image.base);
            fields["reused"] = json!(image.reused);
            fields["packages"] = json!(store.contents(&image.hash)?.packages);
            all.push(fields);
        }
        writeln!(out, "{:#}", json!({ "images": all }))?;
    } else if images.is_empty() {
        eprintln!("there are no images; run `provision image build`");
    } else {
        let row = |image: &Image| {
            let parent = image.parent.iter().map(|hash| format!("a shell in {hash}"));
            let base = image.base.iter().map(|hash| format!("the build {hash}"));
            let snapshots = (image.snapshots.iter()).map(|(repo, id)| format!("{repo}@{id}"));
            vec![
                image.name.clone(),
                image.hash.clone(),
                format!("{:.0}", image.built),
                HumanBytes(image.root_size).to_string(),
                image.arch.to_string(),
                Vec::from_iter(parent.chain(base).chain(snapshots)).join(", "),
            ]
        };
        let rows = images.iter().map(row).collect();
        let headings = ["NAME", "HASH", "BUILT", "SIZE", "ARCH", "FROM"];
        write!(out, "{}", aligned(&headings, rows))?;
    }
    Ok(())
}

pub fn diff(
    store: &Images,
    first: &ImageRef,
    second: Option<&ImageRef>,
    arch: Option<Arch>,
    json: bool,
) -> Result<()> {
    let images = store.list()?;
    let first = named(&images, first, arch)?;
    let (from, to) = match second {
        Some(second) if second.pin.is_some() => (first, named(&images, second, None)?),
        Some(second) => (first, named(&images, second, Some(first.arch))?),
        None => {
            let older = images.iter().take_while(|image| image.hash != first.hash);
            let before = older
                .filter(|it| it.name == first.name && it.arch == first.arch)
                .last();
            let why = || format!("{} is the first build; name another", label(first));
            (before.with_context(why)?, first)
        }
    };
    let (old, new) = (store.contents(&from.hash)?, store.contents(&to.hash)?);
    let packages = Change::between(&old.packages, &new.packages);
    let files = Change::between(&old.files, &new.files);
    let mut out = stdout().lock();
    if json {
        let all =
            json!({"from": label(from), "to": label(to), "packages": packages, "files": files});
        return Ok(writeln!(out, "{all:#}")?);
    }
    let sign = |change: &Change| match (change.from, change.to) {
        (None, _) => '+',
        (_, None) => '-',
        _ => '~',
    };
    for change in &packages {
        let versions = Vec::from_iter(change.from.into_iter().chain(change.to).cloned());
        let line = format!("{} {}", change.name, versions.join(" -> "));
        writeln!(out, "{} {}", sign(change), printable(&line, 500))?;
    }
    for change in &files {
        writeln!(out, "{} {}", sign(change), printable(change.name, 4096))?;
    }
    Ok(())
}
