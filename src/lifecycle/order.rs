//! What an install is to do to a node.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::inventory::{
    Boot, Cluster, Disk, HardwareAddress, Installer, Node, Partition, local_mark,
};

/// Why nothing may erase or stop a protected node.
pub const PROTECTED: &str =
    "it is protected; set `protected: false` on it and run `provision apply`";

/// The install that an admin consents to. If the inventory comes to say otherwise, the consent is
/// void.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub system: String,
    /// The image as the inventory names it, so that a newer build changes nothing. For a
    /// distribution's own installer, the release and the answer file.
    pub image: String,
    pub boot: Boot,
    pub disk: Option<Disk>,
    pub partitions: Vec<Partition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub local_partitions: Vec<Partition>,
    pub macs: Vec<HardwareAddress>,
    pub address: Ipv4Addr,
}

/// Which local partitions a diskless node has, and on which disk. A stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LocalDisk {
    disk: Option<Disk>,
    mark: String,
}

impl Order {
    /// What an install of `node` would do, or why there may be none.
    pub fn new(cluster: &Cluster, node: &Node) -> Result<Self, &'static str> {
        let settings = &node.settings;
        if settings.role.is_left_alone() {
            return Err("it is unmanaged or retired; change its `role` and run `provision apply`");
        }
        if settings.protected {
            return Err(PROTECTED);
        }
        let system = cluster.system_of(node).filter(|_| node.is_ours());
        let system = system.ok_or("it has no `system`, or has `boot: external`")?;
        if node.macs.is_empty() {
            return Err("it has no `mac`; run `provision discover`, or add one");
        }
        let image = match &system.installer {
            Installer::Image(image) => {
                let pin = image.pin.as_ref().map(|pin| format!("@{pin}"));
                format!("{}{}", image.name, pin.unwrap_or_default())
            }
            installer => {
                let release = system.release.as_deref().unwrap_or_default();
                match settings.answers.as_ref().or(system.answers.as_ref()) {
                    Some(own) => format!("{release} as the site's template `{own}` says"),
                    None => format!("{release} by {}", installer.name()),
                }
            }
        };
        let mut macs = node.macs.clone();
        macs.sort();
        Ok(Self {
            system: system.name.clone(),
            image,
            boot: settings.boot,
            disk: settings.disk.clone(),
            partitions: settings.partitions.clone(),
            local_partitions: settings.local_partitions.clone(),
            macs,
            address: node.address,
        })
    }

    /// The local partitions that it asks for, if it does.
    pub(super) fn local_disk(&self) -> Option<LocalDisk> {
        let mark = local_mark(self.disk.as_ref(), &self.local_partitions)?;
        let disk = self.disk.clone();
        Some(LocalDisk { disk, mark })
    }

    /// Names the first part in which two orders differ.
    pub(super) fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.system != other.system, "system"),
            (self.image != other.image, "image or installer"),
            (self.boot != other.boot, "`boot`"),
            (self.disk != other.disk, "disk"),
            (self.partitions != other.partitions, "partitions"),
            (
                self.local_partitions != other.local_partitions,
                "local partitions",
            ),
            (self.macs != other.macs, "MACs"),
            (self.address != other.address, "address"),
        ];
        let mut differences = differences.into_iter();
        differences.find_map(|(differs, what)| differs.then_some(what))
    }
}
