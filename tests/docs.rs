//! The repository's Markdown: its links lead somewhere, and the source files that it names exist.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The Markdown files below `folder`, leaving out hidden folders and cargo's.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    for entry in entries.map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if entry.file_type().unwrap().is_dir() && !name.starts_with('.') && name != "target" {
            found.extend(pages(&path));
        } else if name.ends_with(".md") {
            found.push(path);
        }
    }
    found
}

/// A page's text without its fenced blocks.
fn prose(page: &Path) -> String {
    let (mut text, mut fenced) = (String::new(), false);
    for line in fs::read_to_string(page).unwrap().lines() {
        if line.trim_start().starts_with("```") {
            fenced = !fenced;
        } else if !fenced {
            text += line;
            text.push('\n');
        }
    }
    text
}

/// The targets of `[text](target)` and of `[label]: target`, outside code spans.
fn links(prose: &str) -> Vec<String> {
    let text = Vec::from_iter(prose.split('`').step_by(2)).join("code");
    let inline = text.split("](").skip(1);
    let inline = inline.filter_map(|rest| rest.split([')', ' ']).next());
    let defined = text.lines().filter_map(|line| {
        let (label, rest) = line.strip_prefix('[')?.split_once("]: ")?;
        rest.split(' ').next().filter(|_| !label.contains(']'))
    });
    inline.chain(defined).map(String::from).collect()
}

/// The anchors that GitHub and its like give to headings. A repeated one gets `-1`, `-2` and so on.
fn anchors(prose: &str) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in prose.lines().filter(|line| line.starts_with('#')) {
        let mut slug = heading.trim_start_matches('#').trim().to_lowercase();
        slug.retain(|c| c.is_alphanumeric() || "-_ ".contains(c));
        let slug = slug.replace(' ', "-");
        let (mut anchor, mut repeats) = (slug.clone(), 0);
        while !anchors.insert(anchor) {
            repeats += 1;
            anchor = format!("{slug}-{repeats}");
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    let has_anchor = || target.is_file() && anchors(&prose(&target)).contains(anchor);
    target.exists() && (anchor.is_empty() || has_anchor())
}

/// Fails with a line for each thing that `missing` finds in a page below `folder`.
#[track_caller]
fn assert_none_missing(folder: &str, missing: impl Fn(&Path, &str) -> Vec<String>) {
    let pages = pages(&Path::new(ROOT).join(folder));
    assert!(!pages.is_empty(), "there is no page in `{folder}`");
    let mut faults = String::new();
    for page in pages {
        for what in missing(&page, &prose(&page)) {
            faults += &format!("\n{}: {what}", page.strip_prefix(ROOT).unwrap().display());
        }
    }
    assert!(faults.is_empty(), "these do not exist:{faults}");
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    assert_none_missing("", |page, prose| {
        let mut links = links(prose);
        links.retain(|link| !link.contains(':') && !resolves(page, link));
        links
    });
}

#[test]
fn every_source_path_in_the_internals_exists() {
    assert_none_missing("docs/internals", |_, prose| {
        let spans = prose.split('`').skip(1).step_by(2);
        spans
            .filter(|span| span.starts_with("src/") && !Path::new(ROOT).join(span).exists())
            .map(String::from)
            .collect()
    });
}

#[test]
fn links_and_anchors_are_read_as_a_renderer_reads_them() {
    let text =
        "# `why` & co.\n[a `b`](x.md#y) `[c](code)` ![d](e.png \"f\")\n[g]: h.md\n## Why  co\n";
    assert_eq!(links(text), ["x.md#y", "e.png", "h.md"]);
    assert_eq!(
        anchors(text),
        ["why--co", "why--co-1"].map(String::from).into()
    );
}
