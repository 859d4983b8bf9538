//! A system's `loader` and a node's `firmware`, which must suit the processor.

use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Arch, FirmwareKind, Loader, Site};

pub fn loader(system: &Value, arch: Arch, report: &mut Reporter) -> Loader {
    let possible = arch.loaders();
    let loader = system.parsed("loader").unwrap_or(possible[0]);
    if !possible.contains(&loader) {
        let names = Vec::from_iter(possible.iter().map(|loader| loader.name()));
        report.clash(
            system.span_of("loader"),
            system.span_of("arch"),
            format!("there is no {loader} for {arch}, so these nodes could not boot"),
            format!("use one of {}", names.join(", ")),
        );
    }
    loader
}

pub fn firmware(settings: &Value, site: &Site, report: &mut Reporter) -> Option<FirmwareKind> {
    let kind: FirmwareKind = settings.parsed("firmware")?;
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
        format!("`firmware: {kind}` does not go with the {what} of this system"),
        fix,
    );
    Some(kind)
}
