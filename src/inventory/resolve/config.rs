//! From merged keys to [`NodeConfig`].

use std::collections::BTreeMap;
use std::path::Path;

use super::values::{distinct, entries, secret, texts};
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{
    CopiedItem, DeclaredFile, FileSource, Mount, NodeConfig, Scratch, Settings, Site,
};

/// Folders that `files` may not write below. A node needs what is in these to stay in touch, or
/// they are not the disk's.
const OURS: &str = "/etc/provision /usr/lib/provision /var/lib/provision /dev /proc /sys";
/// The system's own folders. To hide or purge one of these would break the system.
const SYSTEM: &str =
    "/bin /boot /dev /etc /lib /lib64 /proc /root /run /sbin /sys /usr /var /var/lib";

pub fn resolve(merged: &Value, site: &Site, settings: &mut Settings, report: &mut Reporter) {
    let mut config = NodeConfig {
        directory: merged.parsed("directory"),
        login_groups: (merged.get("login_groups")).map(|_| distinct(merged.list("login_groups"))),
        timezone: merged.parsed("timezone"),
        module_path: distinct(merged.list("module_path")),
        kernel_modules: texts(merged, "kernel_modules"),
        sysctls: texts(merged, "sysctls"),
        ulimits: texts(merged, "ulimits"),
        services: (texts(merged, "services").into_iter())
            .map(|(name, runs)| (name, runs == "true"))
            .collect(),
        mounts: each(merged, "mounts", |entry| mount(entry, settings, report)),
        files: each(merged, "files", |entry| file(entry, report)),
        scratch: None,
    };
    let kept = settings.partitions.iter().filter(|part| part.keep);
    let kept = kept.chain(&settings.local_partitions);
    let lasting = Vec::from_iter(config.mounts.keys().chain(kept.map(|part| &part.mount)));
    for entry in merged.get("files").into_iter().flat_map(entries) {
        let path = Path::new(&*entry.key);
        let is_copied_to = |folder: &str| {
            let file = config.files.get(&*entry.key);
            let item = file.and_then(|file| copied_item((&entry.key, file), folder.as_ref(), site));
            item.is_some()
        };
        if let Some(folder) =
            (OURS.split(' ')).find(|ours| path.starts_with(ours) || is_copied_to(ours))
        {
            let message = format!("`files` cannot write below {folder}");
            report.error(entry.span, message, "choose another path");
        }
        if let Some(link) = link_above(path, &config, site) {
            report.error(
                entry.span,
                format!(
                    "`files` cannot write below {}, which it makes a link",
                    link.display()
                ),
                "name the place that the link leads to",
            );
        }
        let is_above = |point: &&&String| path.starts_with(point) || is_copied_to(point);
        if let Some(point) = lasting.iter().find(is_above) {
            report.error(
                entry.span,
                format!("`files` cannot write below {point}, whose contents are not the node's to replace"),
                "choose a path on the node's own system",
            );
        }
    }
    config.scratch = (merged.get("scratch")).and_then(|value| scratch(value, &config, report));
    for (point, mount) in &config.mounts {
        if !mount.has("nofail") && !mount.has("noauto") {
            // It is run until it passes, so a server that was away at boot is picked up later.
            let command = format!(
                "has_mount {point} >/dev/null || {{ mount {point} && has_mount {point}; }}"
            );
            (settings.checks.entry(Mount::check_name(point))).or_insert(command);
        }
    }
    settings.config = config;
}

fn each<T>(
    merged: &Value,
    key: &str,
    mut read: impl FnMut(&Entry) -> Option<T>,
) -> BTreeMap<String, T> {
    let entries = merged.get(key).into_iter().flat_map(entries);
    entries
        .filter_map(|entry| Some((entry.key.trim_end_matches('/').to_owned(), read(entry)?)))
        .collect()
}

fn mount(entry: &Entry, settings: &Settings, report: &mut Reporter) -> Option<Mount> {
    let (point, value) = (entry.key.trim_end_matches('/'), &entry.value);
    let mut refuse = |message: String, fix: &str| {
        report.error(entry.span, message, fix);
        None
    };
    if SYSTEM.split(' ').any(|folder| folder == point) {
        let message = format!("a mount on {point} would hide the node's own system");
        return refuse(message, "mount it on a folder of its own");
    }
    let mut partitions = settings.partitions.iter().chain(&settings.local_partitions);
    if partitions.any(|part| part.mount == point) {
        let message = format!("{point} is both a mount and one of the `partitions`");
        return refuse(message, "remove one of them");
    }
    if value.as_map().iter().any(|key| key.value.is_invalid()) {
        return None;
    }
    let Some(from) = value.as_text().or(value.text("from")) else {
        let message = format!("the mount {point} has no `from`");
        return refuse(message, "write one such as nfs1:/export/home");
    };
    let kind = match (value.text("type"), from.split_once(":/")) {
        (Some(kind), _) => kind,
        (None, Some((servers, _))) if servers.contains('@') => "lustre",
        (None, Some(_)) => "nfs",
        (None, None) => {
            let message = format!("the file system of `{from}` cannot be told from its name");
            return refuse(
                message,
                "write HOST:/PATH for NFS, or give `from` and `type`",
            );
        }
    };
    let options = value.list::<String>("options").join(",");
    let options = options.split(',').filter(|option| !option.is_empty());
    Some(Mount {
        from: from.into(),
        kind: kind.into(),
        options: options.map(String::from).collect(),
    })
}

fn scratch(value: &Value, config: &NodeConfig, report: &mut Reporter) -> Option<Scratch> {
    if value.as_text() == Some("false") {
        return None;
    }
    let text = value.text("path").unwrap_or("/scratch");
    let path = Path::new(text);
    let is_system = |folder| match folder {
        "/var" => path == Path::new(folder),
        _ => path.starts_with(folder),
    };
    let mut shared = config
        .mounts
        .iter()
        .filter(|(_, mount)| !mount.is_surely_local());
    let shared =
        shared.find(|(point, _)| path.starts_with(point) || Path::new(point).starts_with(path));
    if SYSTEM.split(' ').chain(["/home"]).any(is_system) {
        report.error(
            value.span_of("path"),
            format!("{text} cannot be opened to all users and purged"),
            "choose a folder of its own, such as /scratch",
        );
    } else if let Some((point, _)) = shared {
        report.error(
            value.span_of("path"),
            format!("`scratch` is each node's own, and {text} overlaps the shared mount {point}"),
            "choose another `path`, such as /local",
        );
    }
    Some(Scratch {
        path: text.into(),
        purge: value.parsed("purge"),
    })
}

fn file(entry: &Entry, report: &mut Reporter) -> Option<DeclaredFile> {
    let (path, value) = (&*entry.key, &entry.value);
    if value.as_map().iter().any(|key| key.value.is_invalid()) {
        return None;
    }
    let sources = [
        (value.parse().or(value.parsed("text"))).map(FileSource::Text),
        value.parsed("template").map(FileSource::Template),
        secret(value, "secret").map(FileSource::Secret),
        value.parsed("copy").map(FileSource::Copy),
        value.parsed("link").map(FileSource::Link),
    ];
    let mut sources = sources.into_iter().flatten();
    let (Some(source), None) = (sources.next(), sources.next()) else {
        report.error(
            entry.span,
            format!("the file {path} needs exactly one of `text`, `template`, `secret`, `copy` and `link`"),
            "give one, and set an inherited one to `null`",
        );
        return None;
    };
    let usual_mode = match source {
        FileSource::Text(_) | FileSource::Template(_) => Some("644"),
        FileSource::Secret(_) => Some("600"),
        FileSource::Copy(_) | FileSource::Link(_) => None,
    };
    if matches!(source, FileSource::Link(_)) && value.text("mode").is_some() {
        report.error(
            value.span_of("mode"),
            format!("the link {path} cannot have a `mode`"),
            "remove it or, where it is inherited, set it to `null`",
        );
    }
    Some(DeclaredFile {
        source,
        owner: value.text("owner").unwrap_or("root").into(),
        group: value.text("group").unwrap_or("root").into(),
        mode: value.text("mode").or(usual_mode).map(String::from),
        restart: value.list("restart"),
        reboot: value.parsed("reboot").unwrap_or(false),
    })
}

/// What the entry at `top` puts at `path`, which is `top` itself or below it.
fn copied_item<'a>(
    (top, file): (&str, &DeclaredFile),
    path: &Path,
    site: &'a Site,
) -> Option<&'a CopiedItem> {
    let FileSource::Copy(from) = &file.source else {
        return None;
    };
    site.copies.get(from)?.item(path.strip_prefix(top).ok()?)
}

/// The link among `files` through which `path` would lead somewhere else.
fn link_above<'a>(path: &'a Path, config: &NodeConfig, site: &Site) -> Option<&'a Path> {
    let declared = |path: &Path| config.files.get_key_value(path.to_str()?);
    let is_link = |above: &&Path| {
        (above.ancestors().filter_map(declared)).any(|(top, file)| {
            matches!(file.source, FileSource::Link(_)) && Path::new(top) == *above
                || matches!(
                    copied_item((top, file), above, site),
                    Some(CopiedItem::Link(_))
                )
        })
    };
    path.ancestors().skip(1).find(is_link)
}
