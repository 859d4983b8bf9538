//! What can be asked of a manager in service, and its answers.

use anyhow::{Result, bail};
use async_trait::async_trait;

use super::chassis::ChassisControl;
use crate::inventory::HardwareAddress;

/// A client of one manager. Only power is required; by default the rest is refused or unknown.
///
/// Slots count from 1, and a server's own manager has only that one. Each request has a deadline,
/// and only a few are in flight, so callers may ask for everything at once.
#[async_trait]
pub trait Driver: Send + Sync {
    async fn power(&self, slot: u32) -> Result<Power>;

    /// Asks for the power to be switched, and does not wait. `Machine` reads it back.
    async fn request_power(&self, slot: u32, on: bool) -> Result<()>;

    /// Switches the light that shows where the machine is.
    async fn identify(&self, _slot: u32, _lit: bool) -> Result<()> {
        bail!("its manager has no light to switch")
    }

    /// Makes the machine boot from the network.
    async fn set_netboot(&self, _slot: u32, _netboot: Netboot) -> Result<()> {
        bail!("its manager cannot choose what it boots from")
    }

    async fn health(&self, _slot: u32) -> Result<Health> {
        let (level, detail) = (HealthLevel::Unknown, None);
        Ok(Health { level, detail })
    }

    /// Every slot in order, the empty ones too.
    async fn survey(&self) -> Result<Vec<Slot>> {
        bail!("its manager does not tell what it controls")
    }

    /// The MACs of what is in the slot now, as far as the manager can tell.
    async fn macs(&self, _slot: u32) -> Result<Vec<HardwareAddress>> {
        Ok(Vec::new())
    }

    /// The serial numbers of what is in the slot now, as far as the manager can tell.
    async fn serials(&self, slot: u32) -> Result<Vec<String>> {
        let mut slots = self.survey().await?.into_iter();
        let slot = slots.find(|one| one.number == slot);
        Ok(Vec::from_iter(slot.and_then(|slot| slot.serial)))
    }

    /// The newest lines of the manager's log about this slot, oldest first and safe to print.
    async fn events(&self, _slot: u32, _count: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn versions(&self, _slot: u32) -> Result<Versions> {
        Ok(Versions::default())
    }

    /// The settings of its chassis, if it can change those.
    fn chassis(&self) -> Option<&dyn ChassisControl> {
        None
    }
}

/// A machine's power state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Power {
    On,
    Off,
    /// Asleep, or on its way from one to the other.
    Between,
}

impl Power {
    pub fn name(self) -> &'static str {
        match self {
            Self::On => "on",
            Self::Off => "off",
            Self::Between => "between",
        }
    }
}

/// For how long a machine is to boot from the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Netboot {
    /// At least at the next boot. Some managers know only lasting changes.
    Once,
    Always,
}

/// A manager's verdict on a machine, with what is wrong if it says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub level: HealthLevel,
    pub detail: Option<String>,
}

/// How bad the worst fault is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthLevel {
    Ok,
    Warning,
    Critical,
    Unknown,
}

impl HealthLevel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Critical => "critical",
            Self::Unknown => "unknown",
        }
    }
}

/// What a manager says of one slot. Its texts are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slot {
    pub number: u32,
    pub present: bool,
    pub serial: Option<String>,
    pub model: Option<String>,
    /// Its MACs, on-board ports first. IPMI has no standard way to tell them.
    pub macs: Vec<HardwareAddress>,
    /// How many slots it takes; 0 if it is empty.
    pub width: u32,
}

/// What a machine is, as far as its manager tells. The texts are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    pub model: Option<String>,
    /// The version of its BIOS, UEFI or Open Firmware.
    pub firmware: Option<String>,
    /// The version of its BMC, or of a blade's service processor.
    pub manager_firmware: Option<String>,
}
