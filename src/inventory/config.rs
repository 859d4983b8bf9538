//! How a node's system is set up, apart from what only an install decides.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use serde::Serialize;

use super::words::word_enum;
use super::{HardwareAddress, Secret};

/// The settings that a running node follows. It serializes with the inventory's own keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct NodeConfig {
    /// `Some(false)` keeps the site's users off it.
    pub directory: Option<bool>,
    /// Of the site's users, only members of these may log in. `None` leaves that to its role.
    pub login_groups: Option<Vec<String>>,
    /// The mounts, by mount point, so parents come first.
    pub mounts: BTreeMap<String, Mount>,
    pub scratch: Option<Scratch>,
    pub timezone: Option<String>,
    pub module_path: Vec<String>,
    /// Name to `true` (loaded), `false` (never loaded) or options (loaded with them).
    pub kernel_modules: BTreeMap<String, String>,
    pub sysctls: BTreeMap<String, String>,
    /// An item of limits.conf, to a number or `unlimited`.
    pub ulimits: BTreeMap<String, String>,
    /// Name to whether it runs.
    pub services: BTreeMap<String, bool>,
    /// The files, by absolute path.
    pub files: BTreeMap<String, DeclaredFile>,
}

/// One of a node's `mounts`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Mount {
    pub from: String,
    #[serde(rename = "type")]
    pub kind: String,
    /// One option each.
    pub options: Vec<String>,
}

impl Mount {
    pub fn is_remote(&self) -> bool {
        let kinds = [
            "nfs",
            "nfs4",
            "lustre",
            "cifs",
            "ceph",
            "beegfs",
            "glusterfs",
        ];
        kinds.contains(&&*self.kind) || self.has("_netdev")
    }

    /// Whether its type is known to be local. Any other might be shared, as GPFS, a FUSE client or
    /// a bind mount can be.
    pub fn is_surely_local(&self) -> bool {
        let kinds = [
            "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs",
        ];
        kinds.contains(&&*self.kind) && !self.is_remote()
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|own| own == option)
    }

    /// The name of the check that holds a node while `point` is not mounted.
    pub fn check_name(point: &str) -> String {
        format!("mount{}", point.replace('/', "."))
    }
}

/// A local folder that all users can write.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Scratch {
    pub path: String,
    /// The seconds after which an unused file goes.
    pub purge: Option<u64>,
}

/// One of the `files` that are kept on a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct DeclaredFile {
    #[serde(flatten)]
    pub source: FileSource,
    pub owner: String,
    pub group: String,
    /// In octal, with no leading zero. A link has none, and a copy may keep its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    pub restart: Vec<String>,
    pub reboot: bool,
}

/// Where a declared file's contents come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FileSource {
    Text(String),
    Template(String),
    Secret(Secret),
    /// A key of [`Site::copies`](super::Site::copies).
    Copy(PathBuf),
    Link(String),
}

/// What `interfaces` calls the port that a node boots from.
pub const BOOT_PORT: &str = "boot";
pub const ETHERNET_MTU: u16 = 1500;

/// A network interface beside the boot port, with its formulas evaluated.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Interface {
    pub name: String,
    #[serde(flatten)]
    pub kind: InterfaceKind,
    /// Its address, inside one of the site's networks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Ipv4Addr>,
    /// The DNS name of that address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mac: Option<HardwareAddress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u16>,
}

/// What an interface is, with the keys of that kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum InterfaceKind {
    Ethernet,
    Infiniband,
    Bond { ports: Vec<String>, mode: String },
    Vlan { parent: String, vlan: u16 },
}

word_enum! {
    /// The `type` of an interface that is neither a bond nor a VLAN.
    pub enum PortType {
        Ethernet = "ethernet",
        Infiniband = "infiniband",
    }
}
