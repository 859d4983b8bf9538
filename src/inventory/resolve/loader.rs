//! A system's `loader` and a node's `firmware`, which must suit the processor.

use crate::inventory::format::Value;
use crate::inventory::report::Report;
use crate::inventory::{Arch, FirmwareKind, Loader, Site};

pub fn loader(system: &Value, report: &mut Report) -> Loader {
    let arch = system.text("arch").unwrap_or_default();
    // The default comes first.
    let possible: &[&str] = match arch {
        "x86_64" => &["ipxe", "pxelinux", "grub"],
        "aarch64" => &["grub", "ipxe", "pxelinux"],
        "ppc64" => &["yaboot", "grub", "pxelinux"],
        _ => &["pxelinux", "grub"],
    };
    let name = system.text("loader").unwrap_or(possible[0]);
    if !possible.contains(&name) {
        report.clash(
            system.span_of("loader"),
            system.span_of("arch"),
            format!("there is no {name} for {arch}, so these nodes could not boot"),
            format!("use one of {}", possible.join(", ")),
        );
    }
    match name {
        "pxelinux" => Loader::Pxelinux,
        "grub" => Loader::Grub,
        "yaboot" => Loader::Yaboot,
        _ => Loader::Ipxe,
    }
}

pub fn firmware(settings: &Value, site: &Site, report: &mut Report) -> Option<FirmwareKind> {
    let name = settings.text("firmware")?;
    let kind = match name {
        "bios" => FirmwareKind::Bios,
        "uefi" => FirmwareKind::Uefi,
        _ => FirmwareKind::SecureBoot,
    };
    let Some(system) = settings
        .text("system")
        .and_then(|name| site.systems.get(name))
    else {
        return Some(kind);
    };
    let (what, fix) = match (kind, system.arch, system.loader) {
        (FirmwareKind::Bios, Arch::Aarch64, _) | (_, Arch::Ppc64 | Arch::Ppc64le, _) => {
            ("`arch`", "remove `firmware`")
        }
        (FirmwareKind::Uefi, _, Loader::Pxelinux) => ("`loader`", "use the loader ipxe or grub"),
        _ => return Some(kind),
    };
    report.clash(
        settings.span_of("firmware"),
        settings.span_of("system"),
        format!("`firmware: {name}` does not go with the {what} of this system"),
        fix,
    );
    Some(kind)
}
