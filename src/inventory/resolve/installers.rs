//! What a distribution's own installer can and cannot be told.

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Filesystem, Installer, InstallerKind, Release, Settings, System};

/// A system's `release`, with Debian's and Ubuntu's spelt as their archives do.
pub fn release(system: &Value, installer: InstallerKind, report: &mut Reporter) -> Option<String> {
    let known = match installer {
        InstallerKind::Kickstart => {
            "write f12, f40 or later, or rhel8 to rhel10 (also as rocky9, alma9 and so on)"
        }
        InstallerKind::Preseed => "write bullseye, bookworm or trixie",
        InstallerKind::Autoinstall => "write focal, jammy, noble or resolute",
        InstallerKind::Image => return None,
    };
    let Some(value) = system.get("release") else {
        report.error(
            system.span,
            format!("a system with `installer: {installer}` needs `release`"),
            known,
        );
        return None;
    };
    let text = value.as_text()?;
    let Some(release) = Release::parse(text) else {
        report.error(
            value.span,
            format!("there is no answer file for the release `{text}`"),
            known,
        );
        return None;
    };
    let needed = release.installer().kind();
    if needed != installer {
        report.clash(
            system.span_of("installer"),
            value.span,
            format!("the installer of `{text}` reads {needed}, not {installer}, and would wait for someone to type"),
            format!("write `installer: {needed}`"),
        );
    }
    Some(release.codename().unwrap_or(text).to_owned())
}

pub fn check_settings(merged: &Value, settings: &Settings, system: &System, report: &mut Reporter) {
    let facts = system.native().map(Release::facts);
    let is_boot = |item: &&Value| item.text("mount") == Some("/boot");
    if let Some(boot) = merged.items("partitions").iter().find(is_boot)
        && boot.parsed("filesystem") == Some(Filesystem::Xfs)
        && let Some(message) = facts.and_then(|facts| facts.no_xfs_boot)
    {
        report.refusal(boot.span_of("filesystem"), message, "remove `filesystem`");
    }
    if matches!(system.installer, Installer::Image(_)) {
        if settings.answers.is_some() {
            report.clash(
                merged.span_of("answers"),
                merged.span_of("system"),
                "an image is installed without an answer file",
                "write `answers: null` for these nodes",
            );
        }
    } else if let Some(kept) = settings.partitions.iter().find(|partition| partition.keep) {
        let own_answers = settings.answers.is_some() || system.answers.is_some();
        let eraser = match facts.and_then(|facts| facts.cannot_keep) {
            _ if own_answers => "a site's own answer file may clear the whole disk",
            Some(eraser) => eraser,
            None => return,
        };
        report.clash(
            merged.span_of("partitions"),
            merged.span_of("system"),
            format!("{eraser}, so it cannot `keep` {}", kept.mount),
            "move that data to another disk, which is left alone, and name it in `mounts`; or use an image, or our kickstart for a newer release",
        );
    }
}
