//! The `images`.

use std::collections::BTreeMap;
use std::path::Path;

use super::merge::merge;
use super::profiles::Profiles;
use super::repos;
use super::values::{distinct, entries, texts};
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{ImageFile, ImageFileSource, ImageRecipe, fits_glob};

/// Folders that are ours, or that a node mounts something on.
const NOT_THE_IMAGES: &str =
    "/etc/provision /usr/lib/provision /var/lib/provision /dev /proc /run /sys /tmp";

pub fn image(
    entry: &Entry,
    root: &Value,
    images: &Profiles,
    report: &mut Reporter,
) -> Option<ImageRecipe> {
    let layers = Vec::from_iter(images.layers(&entry.key));
    let is_inherited = |key: &str| !["extends", "imported"].contains(&key);
    let merged = merge(&layers, is_inherited, entry.span);
    let (repos, pins) = repos::references(&merged, root, report);
    let mut ancestors = Vec::from_iter(images.ancestry(&entry.key));
    let is_imported = |image: &Entry| image.value.parsed("imported") == Some(true);
    let mut imports = ancestors.iter().copied().filter(|image| is_imported(image));
    let (import, other) = (imports.next(), imports.next());
    let extends = entry.value.get("extends");
    if let Some(extends) = extends.filter(|_| is_imported(entry)) {
        let message = "an imported image is whole as it comes, so it can extend nothing";
        report.error(extends.span, message, "remove `imported` or `extends`");
    } else if let Some((one, other)) = import.zip(other) {
        let message = format!(
            "`{}` and `{}` are both imported, and a build starts from one tree",
            one.key, other.key
        );
        report.error(
            entry.value.span_of("extends"),
            message,
            "extend only one of them",
        );
    } else if let Some(import) = import
        && let Some(release) = import.value.text("release")
        && merged.text("release").is_some_and(|own| own != release)
    {
        report.clash(
            merged.span_of("release"),
            import.value.span_of("release"),
            format!(
                "`{}` starts from an imported tree of another release",
                entry.key
            ),
            "remove its `release`",
        );
    }
    // Without its ancestry, which has been reported, nothing more can be said.
    ancestors.pop()?;
    if merged.get("release").is_none() && (extends.is_none() || !report.has_errors()) {
        report.error(
            entry.span,
            "an image needs `release`",
            "add `release`: the distribution's release, such as bookworm or 9",
        );
    }
    let (packages, removals) = packages(merged.list("packages"));
    let files = merged.get("files").into_iter().flat_map(entries);
    let files = files.filter_map(|entry| Some((entry.key.to_string(), file(entry, report)?)));
    let files = BTreeMap::from_iter(files);
    for entry in merged.entries("files") {
        let is_link = |path: &&str| {
            (files.get(*path)).is_some_and(|it| matches!(it.source, ImageFileSource::Link(_)))
        };
        let mut folders = Path::new(&*entry.key)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str);
        if let Some(link) = folders.find(is_link).filter(|_| !entry.value.is_null()) {
            let message = format!("this is below {link}, which is a link");
            report.error(entry.span, message, "write the path that the link leads to");
        }
    }
    Some(ImageRecipe {
        name: entry.key.to_string(),
        ancestors: Vec::from_iter(ancestors.iter().rev().map(|image| image.key.to_string())),
        imported: is_imported(entry),
        import: import.map(|image| image.key.to_string()),
        packages,
        removals,
        streams: texts(&merged, "streams"),
        repos,
        pins,
        kernel: merged.parsed("kernel"),
        files,
        run: merged.list("run"),
        needs_modules: distinct(merged.list("needs_modules")),
        release: merged.parsed("release")?,
    })
}

/// What to install and what to remove. Of two words about one package, the later wins.
fn packages(words: Vec<String>) -> (Vec<String>, Vec<String>) {
    let (mut packages, mut removals) = (Vec::<String>::new(), Vec::new());
    for word in words {
        if let Some(glob) = word.strip_prefix('-') {
            packages.retain(|name| !fits_glob(glob, name.split('=').next().unwrap_or(name)));
            removals.push(glob.to_owned());
        } else {
            removals.retain(|glob| Some(&**glob) != word.split('=').next());
            packages.push(word);
        }
    }
    (distinct(packages), distinct(removals))
}

fn file(entry: &Entry, report: &mut Reporter) -> Option<ImageFile> {
    let (path, value) = (&*entry.key, &entry.value);
    let mut folders = NOT_THE_IMAGES.split(' ');
    if let Some(folder) = folders.find(|folder| Path::new(path).starts_with(folder)) {
        let message = format!("an image's `files` cannot write below {folder}");
        report.error(entry.span, message, "choose another path");
    }
    if value.as_map().iter().any(|key| key.value.is_invalid()) {
        return None;
    }
    let text = value.parse().or(value.parsed("text"));
    let source = match (text, value.parsed("copy"), value.parsed("link")) {
        (Some(text), None, None) => ImageFileSource::Text(text),
        (None, Some(source), None) => ImageFileSource::Copy(source),
        (None, None, Some(target)) => ImageFileSource::Link(target),
        _ => {
            report.error(
                entry.span,
                format!("the file {path} needs exactly one of `text`, `copy` and `link`"),
                "give one, and set an inherited one to `null`",
            );
            return None;
        }
    };
    if let (ImageFileSource::Link(_), Some(mode)) = (&source, value.get("mode")) {
        report.error(
            mode.span,
            "a link has no `mode`",
            "remove it, or set it to `null`",
        );
    }
    Some(ImageFile {
        source,
        owner: value.text("owner").unwrap_or("root").into(),
        group: value.text("group").unwrap_or("root").into(),
        mode: (value.text("mode")).and_then(|mode| u32::from_str_radix(mode, 8).ok()),
    })
}
