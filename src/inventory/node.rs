//! One node, resolved: formulas evaluated, and profiles and overrides merged.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::words::word_enum;
use super::{BootMode, Disk, HardwareAddress, Interface, Manager, NodeConfig, Partition, Secret};
use super::{Layout, RaidLevel, SwitchPort, local_mark};

/// A machine that the inventory declares.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// A valid host name in lower case: one label, or several below the cluster's domain.
    pub name: String,
    /// The address that it boots with, inside one of the site's networks.
    pub address: Ipv4Addr,
    pub macs: Vec<HardwareAddress>,
    /// Further DNS names.
    pub aliases: Vec<String>,
    /// Its interfaces beside the port that it boots from.
    pub interfaces: Vec<Interface>,
    pub rack: Option<u32>,
    pub chassis: Option<String>,
    pub slot: Option<u32>,
    pub switch: Option<SwitchPort>,
    /// Its own manager; a blade's is its chassis's.
    pub manager: Option<Manager>,
    pub profile: Option<String>,
    /// Its settings, shared by the nodes that resolve to the same values.
    pub settings: Arc<Settings>,
}

impl Node {
    /// Whether we boot it. The others only get an address and a name.
    pub fn is_ours(&self) -> bool {
        let settings = &self.settings;
        settings.system.is_some()
            && settings.boot != Boot::External
            && !settings.role.is_left_alone()
    }

    /// Whether it is handed to the batch system, if there is one.
    pub fn runs_jobs(&self) -> bool {
        self.settings.role == Role::Compute && self.is_ours()
    }
}

/// What a profile can set, and a rack, chassis, node or override can refine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// A key of `Site::systems`. A node without one is not ours to boot.
    pub system: Option<String>,
    pub boot: Boot,
    /// How it boots, or `None` if it may be any but Secure Boot.
    pub firmware: Option<FirmwareKind>,
    /// BIOS settings by the manager's names, each as the text that was written.
    pub bios: BTreeMap<String, String>,
    pub role: Role,
    pub protected: bool,
    /// It has `tpm: false`, so no TPM is remembered or asked for.
    pub ignores_tpm: bool,
    /// Rollouts, and the start after an install, leave its firmware out where they can.
    pub kexec: bool,
    pub cpus: Option<u32>,
    pub sockets: Option<u32>,
    /// The threads of each core.
    pub threads: Option<u32>,
    pub gpus: Option<Gpus>,
    /// In bytes.
    pub memory: Option<u64>,
    pub disk: Option<Disk>,
    /// The disk's layout. Empty means one root partition over the whole disk.
    pub partitions: Vec<Partition>,
    /// What a diskless node has on its disk. Empty for any other node.
    pub local_partitions: Vec<Partition>,
    pub features: Vec<String>,
    /// Further attributes of the node in the batch system, by the scheduler's own names.
    pub batch_attributes: BTreeMap<String, String>,
    pub packages: Vec<String>,
    /// One argument each: no white space, quotes or control characters.
    pub kernel_args: Vec<String>,
    pub admin_keys: Vec<PathBuf>,
    pub root_password_hash: Option<Secret>,
    /// The site's own template for the answer file, in place of its system's.
    pub answers: Option<String>,
    /// Shell run in the installer before the disk is chosen.
    pub pre: Option<String>,
    /// Shell run inside the new system before it first starts.
    pub post: Option<String>,
    /// Name to shell command. Names are letters, digits, `_`, `-` and `.`.
    pub checks: BTreeMap<String, String>,
    /// Feature to shell command.
    pub probes: BTreeMap<String, String>,
    /// The site's own values, for its templates.
    pub vars: BTreeMap<String, String>,
    pub limits: Limits,
    pub config: NodeConfig,
}

impl Settings {
    /// The partitions that it has on its disks.
    pub fn own_partitions(&self) -> &[Partition] {
        match self.boot {
            Boot::Disk => &self.partitions,
            Boot::Memory | Boot::External => &self.local_partitions,
        }
    }

    pub fn layout(&self) -> Layout {
        match &*self.local_partitions {
            [] => Layout::bootable(self.disk.as_ref(), &self.partitions),
            local => Layout::new(self.disk.as_ref(), local),
        }
    }

    /// What marks a disk as having its local partitions, if it has any.
    pub fn local_mark(&self) -> Option<String> {
        local_mark(self.disk.as_ref(), &self.local_partitions)
    }

    /// The RAID set that it uses, as its level and its members.
    pub fn raid(&self) -> Option<(RaidLevel, &[Disk])> {
        let is_used = self.boot == Boot::Disk || !self.local_partitions.is_empty();
        let disk = self.disk.as_ref().filter(|_| is_used)?;
        Some((disk.raid()?, disk.members()))
    }

    /// The least `MemTotal`, in bytes, that a node with the declared memory may report. Firmware,
    /// page tables and a crash kernel take a share and a fixed amount; a lost DIMM of 16 is more.
    pub fn least_memory(&self) -> Option<u64> {
        let least = |size: u64| (size - size / 20).saturating_sub(192 << 20).max(size / 2);
        self.memory.map(least)
    }
}

/// A node's `gpus`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gpus {
    /// The name by which a job asks for this model.
    pub kind: Option<String>,
    pub count: u32,
}

impl Gpus {
    /// The name of the check that looks for their device files.
    pub const CHECK: &str = "gpu-devices";
}

word_enum! {
    /// Where a node runs from: its disk, an image in memory, or whatever something else boots.
    #[derive(Default)]
    pub enum Boot {
        #[default]
        Disk = "disk",
        Memory = "memory",
        External = "external",
    }
}

word_enum! {
    /// A node's `firmware`.
    pub enum FirmwareKind {
        Bios = "bios",
        Uefi = "uefi",
        /// UEFI that starts only signed loaders.
        SecureBoot = "secure-boot",
    }
}

impl FirmwareKind {
    pub fn boot_mode(self) -> BootMode {
        match self {
            Self::Bios => BootMode::Bios,
            Self::Uefi | Self::SecureBoot => BootMode::Uefi,
        }
    }
}

word_enum! {
    /// What a node is for. Only compute nodes go to the batch system, and the others are protected
    /// by default.
    #[derive(Default)]
    pub enum Role {
        #[default]
        Compute = "compute",
        Login = "login",
        Storage = "storage",
        Service = "service",
        /// In DNS and DHCP, and otherwise left alone.
        Unmanaged = "unmanaged",
        /// As `Unmanaged`, and out of service. Its name and address stay taken.
        Retired = "retired",
    }
}

impl Role {
    pub fn is_left_alone(self) -> bool {
        matches!(self, Self::Unmanaged | Self::Retired)
    }
}

/// How long each step may take before the node counts as stalled, and how often it is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// Installer starts for one `install`.
    pub attempts: u32,
    /// Until an unused arming expires.
    pub armed: Duration,
    /// From arming to the first boot request, and from one boot request to the next step.
    pub boot: Duration,
    /// Between two signs of life from the installer.
    pub install: Duration,
    /// From the end of the install to the first report.
    pub reboot: Duration,
    /// From a kexec to the first word of the new kernel, until its manager restarts it.
    pub kexec: Duration,
    /// From signing in to being in service.
    pub check: Duration,
    /// Without a report, until the node counts as offline.
    pub silence: Duration,
    /// Between two runs of a good node's checks and probes.
    pub recheck: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(count * 60);
        Self {
            attempts: 3,
            armed: minutes(24 * 60),
            boot: minutes(15),
            install: minutes(30),
            reboot: minutes(15),
            kexec: minutes(5),
            check: minutes(10),
            silence: minutes(5),
            recheck: minutes(5),
        }
    }
}
