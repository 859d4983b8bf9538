//! The boot file that DHCP names to a node's firmware.

use super::BootPlatform;
use super::loader::{
    GRUB_POWER, IPXE_ARM64, IPXE_BIOS, IPXE_X64, PXELINUX, SHIM_ARM64, SHIM_X64, YABOOT,
};
use super::requested::{IPXE_SCRIPT, NO_SUCH_FILE, SLOF_SCRIPT};
use crate::inventory::{Cluster, Loader, Node};
use crate::lifecycle::Firmware;

// Values of DHCP option 93.
const SLOF: u16 = 12;
const PETITBOOT_ARM64: u16 = 13;
const PETITBOOT_POWER: u16 = 14;
const HTTP_X64: u16 = 16;
const HTTP_ARM64: u16 = 19;

impl<'a> BootPlatform<'a> {
    /// The platform of `node`, or `None` if it is not ours to boot.
    pub fn of(cluster: &'a Cluster, node: &Node) -> Option<Self> {
        Some(Self {
            site: &cluster.site,
            system: cluster.system_of(node).filter(|_| node.is_ours())?,
            firmware: node.settings.firmware,
        })
    }
}

/// The file that this node's firmware should load, or why there is none. `Ok(None)` is a node
/// that is not ours to boot.
pub fn boot_file(
    cluster: &Cluster,
    node: &Node,
    firmware: Firmware,
    window_is_open: bool,
) -> Result<Option<String>, String> {
    use Firmware::{Bios, Bootp, Other, UefiArm64, UefiHttp, UefiX64};
    use Loader::{Grub, Pxelinux, Yaboot};
    let Some(platform) = BootPlatform::of(cluster, node) else {
        return Ok(None);
    };
    let by_http = |name| {
        Ok(cluster
            .head_url(node)
            .map(|url| format!("{url}/boot/{name}")))
    };
    let has_tftp = cluster.site.services.tftp_port == Some(69);
    let is_power = platform.system.arch.is_power();
    let name = match (platform.loader(), firmware) {
        // There is no GRUB for a BIOS here, so that one system serves old and new machines alike.
        (Loader::Ipxe | Grub, Bios) => IPXE_BIOS.name,
        (Loader::Ipxe | Grub, Firmware::Ipxe) if has_tftp => IPXE_SCRIPT,
        (Loader::Ipxe | Grub, Firmware::Ipxe) => return by_http("ipxe"),
        (Loader::Ipxe, UefiX64) => IPXE_X64.name,
        (Loader::Ipxe, UefiArm64) => IPXE_ARM64.name,
        (Loader::Ipxe, UefiHttp(HTTP_X64)) => return by_http(IPXE_X64.name),
        (Loader::Ipxe, UefiHttp(HTTP_ARM64)) => return by_http(IPXE_ARM64.name),
        (Grub, UefiX64) => SHIM_X64.name,
        (Grub, UefiArm64) => SHIM_ARM64.name,
        (Grub, UefiHttp(HTTP_X64)) => return by_http(SHIM_X64.name),
        (Grub, UefiHttp(HTTP_ARM64)) => return by_http(SHIM_ARM64.name),
        // Many network cards have iPXE as their BIOS ROM.
        (Pxelinux, Bios | Firmware::Ipxe) => PXELINUX.name,
        // Petitboot runs no loader. It looks for `pxelinux.cfg` beside the boot file.
        (_, Other(PETITBOOT_POWER | PETITBOOT_ARM64)) => "",
        // yaboot cannot hand over to the disk, but firmware goes on when its file is not found.
        (_, Bootp | Other(SLOF)) if is_power && !window_is_open => NO_SUCH_FILE,
        // Some JS21 firmware cannot load a relative name.
        (Yaboot, Bootp | Other(SLOF)) => return Ok(Some(format!("/{}", YABOOT.name))),
        (Grub, Bootp | Other(SLOF)) if is_power => {
            return Ok(Some(format!("/{}", GRUB_POWER.name)));
        }
        (Pxelinux, Other(SLOF)) => SLOF_SCRIPT,
        _ => {
            let system = &platform.system.name;
            return Err(format!(
                "the system `{system}` has no loader for its {firmware}"
            ));
        }
    };
    Ok(Some(name.to_owned()))
}
