//! Loaders, and the names under which they ask for their configuration.

use std::path::{Path, PathBuf};

use super::site_file;
use crate::inventory::{Arch, Cluster, Loader, Node, Site, System};
use crate::lifecycle::Firmware;
use crate::render::Document;

const IPXE_SCRIPT: &str = "boot.ipxe";

pub struct LoaderFile {
    /// Its name over TFTP, and in `files` for a site that brings its own.
    pub name: &'static str,
    /// The Debian package that has it.
    pub package: &'static str,
    /// Where Debian and Fedora put it.
    places: &'static [&'static str],
}

const IPXE_BIOS: LoaderFile = LoaderFile {
    name: "undionly.kpxe",
    package: "ipxe",
    places: &[
        "/usr/lib/ipxe/undionly.kpxe",
        "/usr/share/ipxe/undionly.kpxe",
    ],
};
const IPXE_X64: LoaderFile = LoaderFile {
    name: "ipxe-x86_64.efi",
    package: "ipxe",
    places: &[
        "/usr/lib/ipxe/snponly.efi",
        "/usr/share/ipxe/ipxe-snponly-x86_64.efi",
    ],
};
const IPXE_ARM64: LoaderFile = LoaderFile {
    name: "ipxe-arm64.efi",
    package: "ipxe (Debian 13 and later)",
    places: &[
        "/usr/lib/ipxe/ipxe-arm64.efi",
        "/usr/share/ipxe/arm64-efi/snponly.efi",
    ],
};
const PXELINUX: LoaderFile = LoaderFile {
    name: "lpxelinux.0",
    package: "pxelinux",
    places: &[
        "/usr/lib/PXELINUX/lpxelinux.0",
        "/usr/share/syslinux/lpxelinux.0",
    ],
};
const PXELINUX_CORE: LoaderFile = LoaderFile {
    name: "ldlinux.c32",
    package: "syslinux-common",
    places: &[
        "/usr/lib/syslinux/modules/bios/ldlinux.c32",
        "/usr/share/syslinux/ldlinux.c32",
    ],
};

/// The file that this node's firmware should load, or why there is none. `Ok(None)` is a node
/// that is not ours to boot.
pub fn boot_file(
    cluster: &Cluster,
    node: &Node,
    firmware: Firmware,
) -> Result<Option<String>, String> {
    let Some(system) = cluster.system_of(node).filter(|_| node.is_ours()) else {
        return Ok(None);
    };
    let has_tftp = cluster.site.services.tftp_port == Some(69);
    let name = match (system.loader, firmware) {
        (Loader::Ipxe, Firmware::Ipxe) if !has_tftp => {
            return Ok(cluster.head_url(node).map(|url| url + "/boot/ipxe"));
        }
        (Loader::Ipxe, Firmware::Ipxe) => IPXE_SCRIPT,
        (Loader::Ipxe, Firmware::Bios) => IPXE_BIOS.name,
        (Loader::Ipxe, Firmware::UefiX64) => IPXE_X64.name,
        (Loader::Ipxe, Firmware::UefiArm64) => IPXE_ARM64.name,
        // Many network cards have iPXE as their BIOS ROM.
        (Loader::Pxelinux, Firmware::Bios | Firmware::Ipxe) => PXELINUX.name,
        _ => {
            let system = &system.name;
            return Err(format!(
                "the system `{system}` has no loader for its {firmware}"
            ));
        }
    };
    Ok(Some(name.to_owned()))
}

/// A loader from the head's own packages.
pub fn find_loader(name: &str) -> Option<PathBuf> {
    let known = [IPXE_BIOS, IPXE_X64, IPXE_ARM64, PXELINUX, PXELINUX_CORE];
    let loader = known.into_iter().find(|loader| loader.name == name)?;
    let mut places = loader.places.iter().map(Path::new);
    places.find(|place| place.is_file()).map(Path::to_owned)
}

pub fn missing_loaders(site: &Site, system: &System) -> Vec<LoaderFile> {
    let mut needed = match (system.loader, system.arch) {
        (Loader::Ipxe, Arch::X86_64) => vec![IPXE_BIOS, IPXE_X64],
        (Loader::Ipxe, Arch::Aarch64) => vec![IPXE_ARM64],
        (Loader::Pxelinux, _) => vec![PXELINUX, PXELINUX_CORE],
        _ => Vec::new(),
    };
    needed.retain(|file| site_file(site, file.name).is_none() && find_loader(file.name).is_none());
    needed
}

/// A loader's configuration. It is chosen by who asks, so no node can name another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Config {
    Ipxe,
    Pxelinux,
}

impl Config {
    pub fn at(tftp_path: &str) -> Option<Self> {
        match tftp_path {
            IPXE_SCRIPT => Some(Self::Ipxe),
            _ if tftp_path.starts_with("pxelinux.cfg/") => Some(Self::Pxelinux),
            _ => None,
        }
    }

    pub fn document(self, window_is_open: bool) -> Document {
        match (self, window_is_open) {
            (Self::Ipxe, true) => Document::Ipxe,
            (Self::Ipxe, false) => Document::IpxeLocal,
            (Self::Pxelinux, true) => Document::Pxelinux,
            (Self::Pxelinux, false) => Document::PxelinuxLocal,
        }
    }
}
