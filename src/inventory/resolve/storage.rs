//! `disk` and `partitions`.

use std::collections::HashMap;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Disk, Filesystem, Partition, Settings};

/// The most partitions that can be declared. GPT has 128 entries, and two are ours.
const MAX_PARTITIONS: usize = 126;

pub fn resolve(merged: &Value, settings: &mut Settings, report: &mut Reporter) {
    settings.disk = merged.get("disk").and_then(|value| disk(value, report));
    let list = merged.get("partitions");
    settings.partitions = list.map(|it| partitions(it, report)).unwrap_or_default();
}

fn disk(value: &Value, report: &mut Reporter) -> Option<Disk> {
    if let Some(path) = value.as_text() {
        if path.starts_with("/dev/sd") {
            report.warning(value.span, format!("{path} may be another disk at each boot, so a node with several disks will refuse it"), "use a path below /dev/disk/by-path/, or a match such as {size: 480GB}");
        }
        return Some(Disk::Path(path.to_owned()));
    }
    if !value.is_invalid() && value.as_map().iter().all(|entry| entry.value.is_null()) {
        report.error(
            value.span,
            "this `disk` would match any disk",
            "give `wwn`, `serial` or `size`, or write `disk: null`",
        );
    }
    Some(Disk::Match {
        wwn: value.parsed("wwn"),
        serial: value.parsed("serial"),
        size: value.parsed("size"),
    })
}

fn partitions(list: &Value, report: &mut Reporter) -> Vec<Partition> {
    let items = list.as_list();
    if let Some(excess) = items.get(MAX_PARTITIONS) {
        report.error(
            excess.span,
            format!("a disk has room for {MAX_PARTITIONS} partitions"),
            "remove some",
        );
    }
    for pair in items
        .windows(2)
        .filter(|pair| pair[0].text("size") == Some("rest"))
    {
        report.clash(
            pair[0].span_of("size"),
            pair[1].span_of("mount"),
            "only the last partition can take the `rest`",
            "give this one a size, or move it to the end",
        );
    }
    let mut mounts = HashMap::new();
    for item in items {
        let span = item.span_of("mount");
        if let Some(mount) = item.text("mount").filter(|&mount| mount != "swap")
            && let Some(first) = mounts.insert(mount, span)
        {
            report.clash(span, first, format!("two partitions are mounted at {mount}"), "remove one; `partitions` replaces an inherited layout, and `partitions+` adds to it");
        }
    }
    if !items.is_empty()
        && !mounts.contains_key("/")
        && items.iter().all(|item| item.text("mount").is_some())
    {
        report.error(
            items[0].span_of("mount"),
            "these partitions have no root",
            "add one with `mount: /`",
        );
    }
    items
        .iter()
        .filter_map(|item| partition(item, report))
        .collect()
}

fn partition(item: &Value, report: &mut Reporter) -> Option<Partition> {
    let mount = item.text("mount")?;
    let keep = item.parsed("keep").unwrap_or(false);
    if keep && ["/", "/boot", "/etc", "/usr", "/var", "swap"].contains(&mount) {
        report.error(
            item.span_of("keep"),
            format!("an install replaces {mount}, so it cannot be kept"),
            "keep data on a partition of its own, such as /scratch",
        );
    }
    let erase_foreign = item.parsed("erase_foreign").unwrap_or(false);
    if erase_foreign && item.get("keep").is_none() {
        report.error(
            item.span_of("erase_foreign"),
            "`erase_foreign` has no effect without `keep`",
            "add `keep: true`, or remove it",
        );
    }
    if mount == "/boot/efi" {
        report.error(
            item.span_of("mount"),
            "the EFI system partition is added for you",
            "remove this one",
        );
    }
    if let ("swap", Some(filesystem)) = (mount, item.get("filesystem")) {
        report.error(
            filesystem.span,
            "swap has no file system",
            "remove `filesystem`",
        );
    }
    let filesystem = if mount == "swap" {
        Filesystem::Swap
    } else {
        item.parsed("filesystem").unwrap_or_default()
    };
    Some(Partition {
        mount: mount.to_owned(),
        size: item.parsed("size"),
        filesystem,
        keep,
        discard: item.parsed("keep") == Some(false),
        erase_foreign,
    })
}
