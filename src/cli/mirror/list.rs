//! `provision mirror list`

use std::collections::BTreeSet;
use std::io::{Write, stdout};

use anyhow::Result;
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde_json::json;

use super::repo::declared;
use crate::cli::{Paths, table};
use crate::mirror::{Mirror, Missing, Summary};
use crate::nodeset::fold;
use crate::retention::{Roots, SnapshotUse};
use crate::text::counted;

pub fn run(mirror: &Mirror, paths: &Paths, wanted: &[String], json: bool) -> Result<()> {
    let roots = Roots::read(&paths.inventory, &paths.state)?;
    let in_use = roots.snapshots(mirror)?;
    let site = &roots.written.site;
    let mut names: BTreeSet<_> = site
        .repos
        .keys()
        .cloned()
        .chain(mirror.stored_repos()?)
        .collect();
    for name in wanted.iter().filter(|name| !names.contains(*name)) {
        declared(site, name)?;
    }
    names.retain(|name| wanted.is_empty() || wanted.contains(name));
    let (mut repos, mut rows, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    for name in &names {
        let (declared, mut snapshots) = (site.repos.get(name), Vec::new());
        for summary in mirror.summaries(name)? {
            let snapshot = mirror.load(name, &summary.id)?;
            let (packages, missing) = (snapshot.package_count(), mirror.missing(&snapshot));
            let uses = in_use.get(&(name.clone(), summary.id.clone()));
            let uses = uses.cloned().unwrap_or_default();
            let label = format!("{name}@{}", summary.id);
            remarks.extend(
                notes(&summary, missing)
                    .iter()
                    .map(|note| format!("note: {label} {note}")),
            );
            rows.push(vec![
                label,
                packages.to_string(),
                if summary.verified { "verified" } else { "-" }.to_owned(),
                if missing.files == 0 {
                    "-".to_owned()
                } else {
                    counted(missing.files, "file")
                },
                described(&uses),
            ]);
            snapshots.push(json!({
                "id": summary.id, "created": summary.created, "verified": summary.verified,
                "valid_until": summary.valid_until, "suites": summary.suites, "packages": packages,
                "missing": missing, "open": summary.open, "used_by": uses, "processors": summary.processors,
                "left_out": {"count": summary.left_out.count, "reasons": summary.left_out.reasons},
            }));
        }
        match (declared, snapshots.is_empty()) {
            (None, true) => continue,
            (Some(_), true) => remarks.push(format!("note: {name} has no snapshot yet; its first use or `provision mirror sync` takes one")),
            _ => {}
        }
        let kind = declared.map(|repo| repo.kind.name());
        repos.push(json!({"name": name, "type": kind, "current": mirror.current_id(name)?, "snapshots": snapshots}));
    }
    if json {
        return Ok(writeln!(stdout(), "{:#}", json!({"repos": repos}))?);
    }
    write!(
        stdout(),
        "{}",
        table::aligned(
            &["SNAPSHOT", "PACKAGES", "SIGNATURE", "LACKS", "USED BY"],
            rows
        )
    )?;
    remarks.iter().for_each(|remark| eprintln!("{remark}"));
    Ok(())
}

/// What an admin should know of a snapshot. Each note completes a sentence about it.
pub fn notes(summary: &Summary, missing: Missing) -> Vec<String> {
    let mut notes = summary.left_out.notes();
    if missing.files > 0 {
        notes.push(format!(
            "depends on {} ({}) that upstream may drop; `provision mirror sync` with this name fetches them",
            counted(missing.files, "file"),
            HumanBytes(missing.bytes)
        ));
    }
    if summary.open {
        notes.push("has no index of all its files; of those unlisted, it holds only what has been asked for".to_owned());
    }
    if let Some(until) = summary
        .valid_until
        .filter(|until| *until < Timestamp::now())
    {
        notes.push(format!(
            "is past its Valid-Until of {}; nodes that we set up accept that, and others need `check-valid-until=no`",
            until.strftime("%F")
        ));
    }
    notes
}

fn described(uses: &SnapshotUse) -> String {
    let mut parts = Vec::from_iter(uses.current.then(|| "current".to_owned()));
    parts.extend(uses.systems.iter().map(|name| format!("system {name}")));
    parts.extend(uses.images.iter().map(|name| format!("image {name}")));
    parts.extend((!uses.nodes.is_empty()).then(|| fold(uses.nodes.iter().map(String::as_str))));
    if parts.is_empty() {
        "-".to_owned()
    } else {
        parts.join(", ")
    }
}
