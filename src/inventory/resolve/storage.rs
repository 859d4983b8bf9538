//! `disk`, `partitions` and `local_partitions`.

use std::collections::HashMap;

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Boot, Disk, Filesystem, Partition, Settings, System};

/// The most partitions that can be declared. GPT has 128 entries, and two are ours.
const MAX_PARTITIONS: usize = 126;
/// With more, a description of the disks would not fit in a node's request.
const MAX_MEMBERS: usize = 24;
/// Folders that a diskless node has from its image, with all that is below them.
const FROM_IMAGE: &str = "/bin /boot /dev /etc /lib /lib64 /proc /root /run /sbin /sys /usr";

pub fn resolve(merged: &Value, settings: &mut Settings, report: &mut Reporter) {
    settings.disk = merged.get("disk").and_then(|value| disk(value, report));
    if let Some(list) = merged.get("partitions") {
        settings.partitions = partitions(list, report);
        check_system(list.as_list(), report);
    }
    if let Some(list) = merged.get("local_partitions") {
        let local = partitions(list, report);
        check_local(list.as_list(), report);
        if settings.boot == Boot::Memory {
            settings.local_partitions = local;
        }
    }
    if settings.disk.as_ref().is_some_and(|it| it.raid().is_some()) {
        check_raid(merged, settings.boot, report);
    }
    add_checks(settings);
}

/// A site's own check of the same name takes the place of ours.
fn add_checks(settings: &mut Settings) {
    if let Some((_, members)) = settings.raid() {
        let mut mounts = Vec::from_iter(settings.own_partitions().iter().map(|it| &*it.mount));
        if settings.boot == Boot::Disk {
            mounts.extend(["/", "/boot", "/boot/efi"]);
        }
        mounts.sort_unstable();
        mounts.dedup();
        let mut command = format!("has_whole_arrays '{}'", mounts.join(" "));
        for member in members {
            command += &format!(" '{}'", member.to_string().replace('\'', r"'\''"));
        }
        (settings.checks.entry(Disk::RAID_CHECK.into())).or_insert(command);
    }
    if !settings.local_partitions.is_empty() {
        let command = "has_local_partitions".into();
        (settings.checks.entry(Disk::LOCAL_CHECK.into())).or_insert(command);
    }
}

/// Refuses the layouts that a distribution's own installer is not told how to make.
pub fn check_installer(merged: &Value, system: &System, report: &mut Reporter) {
    let Some(release) = system.native() else {
        return;
    };
    let raid = merged.get("disk").and_then(|disk| disk.get("raid"));
    let lvm = (merged.items("partitions").iter()).find_map(|item| item.get("lvm"));
    let fix = "use an image or a kickstart for EL8 or later, or one disk with plain partitions";
    for (value, what) in [(raid, "RAID"), (lvm, "LVM")] {
        if let Some((value, installer)) = value.zip(release.facts().only_plain_partitions) {
            let message = format!("{installer} cannot be given a layout with {what}");
            report.clash(value.span, merged.span_of("system"), message, fix);
        }
    }
    if let Some(raid) = raid.filter(|_| system.arch.is_power())
        && release.facts().only_plain_partitions.is_none()
    {
        report.clash(
            raid.span,
            merged.span_of("system"),
            "on POWER, Anaconda makes only one disk of a RAID set able to boot",
            "name a single disk",
        );
    }
}

fn disk(value: &Value, report: &mut Reporter) -> Option<Disk> {
    let (level, list) = match (value.get("raid"), value.get("members")) {
        (None, None) => return Some(single_disk(value, report)),
        (Some(_), Some(list)) => (value.parsed("raid"), list),
        _ => {
            report.error(
                value.span,
                "a RAID set needs both `raid` and `members`",
                "write {raid: 1, members: [DISK, DISK]}, with a stable path or a match for each disk",
            );
            return None;
        }
    };
    for key in ["wwn", "serial", "size"] {
        if value.get(key).is_some() {
            report.clash(
                value.span_of(key),
                value.span_of("raid"),
                format!("`{key}` names one disk, and `raid` several"),
                "move it into one of the `members`; where one of them is inherited, set it to `null`",
            );
        }
    }
    let items = list.as_list();
    if !list.is_invalid() && !(2..=MAX_MEMBERS).contains(&items.len()) {
        report.error(
            list.span,
            format!("a RAID set has from 2 to {MAX_MEMBERS} `members`"),
            "list each of its disks, or name a single disk in `disk` itself",
        );
        return None;
    }
    let members = Vec::from_iter(items.iter().map(|item| single_disk(item, report)));
    for (at, (item, member)) in items.iter().zip(&members).enumerate() {
        if matches!(member, Disk::Path(path) if !is_stable(path)) {
            report.error(
                item.span,
                "this may be another disk at each boot, so it cannot be a member",
                "use a path below /dev/disk/by-path/ or /dev/disk/by-id/, or a `wwn` or `serial`",
            );
        } else if !item.is_invalid()
            && let Some(first) = members[..at].iter().position(|it| is_same(it, member))
        {
            report.clash(
                item.span,
                items[first].span,
                "these two members would be the same disk",
                "tell them apart by a path below /dev/disk/by-path/, a `wwn` or a `serial`",
            );
        }
    }
    Some(Disk::Raid {
        level: level?,
        members,
    })
}

fn is_stable(path: &str) -> bool {
    path.starts_with("/dev/disk/by-") && !path.starts_with("/dev/disk/by-diskseq/")
}

/// Whether two members can only be one disk. The node finds those that have two names.
fn is_same(one: &Disk, other: &Disk) -> bool {
    let marks = |disk: &Disk| match disk {
        Disk::Match { wwn, serial, .. } => [wwn.clone(), serial.as_deref().map(str::to_lowercase)],
        _ => [None, None],
    };
    let mut pairs = marks(one).into_iter().zip(marks(other));
    one == other || pairs.any(|(ours, theirs)| ours.is_some() && ours == theirs)
}

fn single_disk(value: &Value, report: &mut Reporter) -> Disk {
    if let Some(path) = value.as_text() {
        if path.starts_with("/dev/sd") {
            report.warning(value.span, format!("{path} may be another disk at each boot, so a node with several disks will refuse it"), "use a path below /dev/disk/by-path/, or a match such as {size: 480GB}");
        }
        return Disk::Path(path.to_owned());
    }
    if !value.is_invalid() && value.as_map().iter().all(|entry| entry.value.is_null()) {
        report.error(
            value.span,
            "this `disk` would match any disk",
            "give `wwn`, `serial` or `size`, or write `disk: null`",
        );
    }
    Disk::Match {
        wwn: value.parsed("wwn"),
        serial: value.parsed("serial"),
        size: value.parsed("size"),
    }
}

/// What holds for a layout that a node boots from.
fn check_system(items: &[Value], report: &mut Reporter) {
    let at = |mount| items.iter().find(|item| item.text("mount") == Some(mount));
    if !items.is_empty()
        && at("/").is_none()
        && items.iter().all(|item| item.text("mount").is_some())
    {
        report.error(
            items[0].span_of("mount"),
            "these partitions have no root",
            "add one with `mount: /`",
        );
    }
    if let Some(group) = at("/boot").and_then(|boot| boot.get("lvm")) {
        report.error(
            group.span,
            "not every boot loader can read /boot from a logical volume",
            "remove `lvm` from this one",
        );
    }
}

fn check_local(items: &[Value], report: &mut Reporter) {
    for item in items {
        let Some(mount) = item.text("mount") else {
            continue;
        };
        let is_below = |folder| std::path::Path::new(mount).starts_with(folder);
        if ["/", "/var", "/var/lib"].contains(&mount) || FROM_IMAGE.split(' ').any(is_below) {
            report.error(
                item.span_of("mount"),
                format!("a diskless node has {mount} from its image, and a local partition would hide that"),
                "use a folder for data, such as /tmp, /var/tmp or /scratch; or `boot: disk` and `partitions`",
            );
        }
    }
}

fn check_raid(merged: &Value, boot: Boot, report: &mut Reporter) {
    let key = match boot {
        Boot::Memory => "local_partitions",
        _ => "partitions",
    };
    let is_kept = |item: &&Value| item.parsed("keep") == Some(true);
    for item in merged.items(key).iter().filter(is_kept) {
        report.clash(
            item.span_of("keep"),
            merged.span_of("disk"),
            "an install makes its RAID arrays anew, so it cannot `keep` one",
            "move that data to a disk that is no member, which is left alone, and name it in `mounts`",
        );
    }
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
    if keep && item.get("lvm").is_some() {
        report.clash(
            item.span_of("keep"),
            item.span_of("lvm"),
            "an install makes its volume groups anew, so it cannot `keep` a logical volume",
            "remove `lvm` from this one; a plain partition beside the group can be kept",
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
        lvm: item.parsed("lvm"),
    })
}
