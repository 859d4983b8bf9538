//! What a loader means by the names that it asks for.

use super::LoaderFile;
use crate::inventory::Arch;
use crate::lifecycle::Delivery;
use crate::render::Document;

pub const IPXE_SCRIPT: &str = "boot.ipxe";
pub const SLOF_SCRIPT: &str = "boot.fs";
pub const NO_SUCH_FILE: &str = "/boot-from-disk";

/// What a path that firmware or a loader asks for stands for.
#[derive(Debug, PartialEq, Eq)]
pub enum RequestedFile<'a> {
    Config(Config),
    /// The kernel or initrd of an image or installer, named as over HTTP.
    Part(&'a str, Delivery),
    Loader(&'static LoaderFile),
    Nothing,
    /// One of the site's files.
    File,
}

/// A loader's configuration. It is chosen by who asks, so no node can name another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Config {
    Ipxe,
    Pxelinux,
    Slof,
    Grub,
    Yaboot,
}

impl<'a> RequestedFile<'a> {
    /// Classifies `path`, which is clean and has no leading `/`.
    pub fn at(path: &'a str) -> Self {
        let parts: Vec<_> = path.split('/').collect();
        match parts[..] {
            ["images", id, "kernel"] => Self::Part(id, Delivery::Kernel),
            ["images", id, "initrd"] => Self::Part(id, Delivery::Initrd),
            [SLOF_SCRIPT] => Self::Config(Config::Slof),
            ["pxelinux.cfg", _] => Self::Config(Config::Pxelinux),
            [IPXE_SCRIPT] => Self::Config(Config::Ipxe),
            // Every build of GRUB has a folder of its own, and Red Hat's add a UUID, MAC or address.
            [.., name] if name == "grub.cfg" || name.starts_with("grub.cfg-") => {
                Self::Config(Config::Grub)
            }
            ["etc", name] | [name] if is_yaboot_config(name) => Self::Config(Config::Yaboot),
            _ if path == &NO_SUCH_FILE[1..] => Self::Nothing,
            _ => LoaderFile::named(path).map_or(Self::File, Self::Loader),
        }
    }
}

/// Whether yaboot looks for its config under this name: `01-MAC`, the address in hex or a start of
/// it, `yaboot.conf`, or SUSE's `yaboot.conf-MAC`.
fn is_yaboot_config(name: &str) -> bool {
    let is_hex = |text: &str| text.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_mac = |text: &str| text.len() == 17 && text.split('-').all(is_hex);
    let prefixed = ["01-", "yaboot.conf-"].map(|prefix| name.strip_prefix(prefix));
    name == "yaboot.conf"
        || prefixed.into_iter().flatten().any(is_mac)
        || name.len() <= 8 && is_hex(name)
}

impl Config {
    /// The document to render for it, or `None` where the way to the disk is to find no config.
    pub fn document(self, arch: Arch, window_is_open: bool) -> Option<Document> {
        Some(match (self, window_is_open) {
            (Self::Ipxe, true) => Document::Ipxe,
            (Self::Ipxe, false) => Document::IpxeLocal,
            (Self::Pxelinux, true) => Document::Pxelinux,
            (Self::Pxelinux, false) if arch == Arch::X86_64 => Document::PxelinuxLocal,
            (Self::Grub, true) => Document::Grub,
            (Self::Grub, false) => Document::GrubLocal,
            (Self::Slof, true) => Document::Slof,
            (Self::Yaboot, true) => Document::Yaboot,
            (Self::Pxelinux | Self::Slof | Self::Yaboot, false) => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_a_loader_searches_is_its_config_and_others_are_files() {
        let yaboot = "etc/01-00-0d-60-1e-81-1b etc/0a040115 etc/0a0 etc/0 etc/yaboot.conf \
            01-00-0d-60-1e-81-1b yaboot.conf yaboot.conf-00-0d-60-1e-81-1b";
        let grub = "grub.cfg grub/x86_64-efi/grub.cfg debian-installer/arm64/grub/grub.cfg \
            grub.cfg-01-02-00-00-0a-00-01 EFI/redhat/grub.cfg-C000020B";
        for (names, wanted) in [
            (yaboot, RequestedFile::Config(Config::Yaboot)),
            (grub, RequestedFile::Config(Config::Grub)),
            (
                "el9/yaboot etc/motd el9/0a grub.cfg.old images/a",
                RequestedFile::File,
            ),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(RequestedFile::at(name), wanted, "{name}");
            }
        }
    }
}
