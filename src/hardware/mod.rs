//! The managers of chassis and servers: one small interface, and a driver for each kind.

mod bladecenter;
pub mod child;
mod console;
mod gate;
mod ipmi;
mod keyring;
mod machine;
mod queue;
mod redfish;
mod setup;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
pub use bladecenter::{BladeCenter, BootDevice, BootOrder, IoModule};
pub use console::{Console, Viewer, attach_shared};
use keyring::{Account, Keyring, LastGood};
pub use machine::{Hardware, Machine};
pub use queue::Asker;
pub use setup::{Progress, Setup};

use crate::inventory::{Credentials, HardwareAddress, Manager, ManagerKind};
use crate::text::printable;

/// One manager. Slots count from 1, and a server's own manager has only that one. Each request has
/// a deadline, and only a few are in flight, so callers may ask for everything at once.
#[async_trait]
pub trait Driver: Send + Sync {
    async fn power(&self, slot: u32) -> Result<Power>;
    /// Only asks. [`Machine`] staggers this and reads it back.
    async fn request_power(&self, slot: u32, on: bool) -> Result<()>;
    async fn identify(&self, slot: u32, lit: bool) -> Result<()>;
    async fn set_netboot(&self, slot: u32, netboot: Netboot) -> Result<()>;
    async fn health(&self, slot: u32) -> Result<Health>;
    /// Every slot in order, the empty ones too.
    async fn survey(&self) -> Result<Vec<Slot>>;

    /// The ports of what is in the slot now, as far as the manager can tell.
    async fn macs(&self, _slot: u32) -> Result<Vec<HardwareAddress>> {
        Ok(Vec::new())
    }

    /// Those of what is in the slot now, as far as the manager can tell.
    async fn serials(&self, slot: u32) -> Result<Vec<String>> {
        let mut slots = self.survey().await?.into_iter();
        let slot = slots.find(|one| one.number == slot);
        Ok(Vec::from_iter(slot.and_then(|slot| slot.serial)))
    }

    /// The newest lines of the manager's log about this slot, oldest first and safe to print.
    async fn events(&self, slot: u32, count: usize) -> Result<Vec<String>>;
    async fn versions(&self, slot: u32) -> Result<Versions>;

    fn as_bladecenter(&self) -> Option<&BladeCenter> {
        None
    }
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Netboot {
    /// At least at the next boot. A BladeCenter knows only lasting changes.
    Once,
    Always,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub level: HealthLevel,
    pub detail: Option<String>,
}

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
    /// On-board ports first. IPMI has no standard way to tell them.
    pub macs: Vec<HardwareAddress>,
    /// In slots; 0 if it is empty.
    pub width: u32,
}

/// What a machine is, as far as its manager tells. The texts are safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    pub model: Option<String>,
    /// Its BIOS, UEFI or Open Firmware.
    pub firmware: Option<String>,
    /// That of its BMC, or a blade's service processor.
    pub manager_firmware: Option<String>,
}

/// Reads the manager's secrets, and sends nothing yet.
fn open(
    manager: &Manager,
    credentials: &[&Credentials],
    last_good: LastGood,
) -> Result<Arc<dyn Driver>> {
    let accounts = |last_good| {
        let accounts = credentials.iter().map(|one| Account::read(one));
        Keyring::of(accounts, last_good)
    };
    Ok(match manager.kind {
        ManagerKind::Bladecenter => Arc::new(BladeCenter::new(manager, credentials, last_good)?),
        ManagerKind::Ipmi => Arc::new(ipmi::Ipmi::new(manager, accounts(last_good)?)),
        ManagerKind::Redfish => Arc::new(redfish::Redfish::new(manager, accounts(last_good)?)?),
    })
}

/// A manager's text, unless it only says that there is none.
fn meaningful(text: &str) -> Option<String> {
    const PLACEHOLDERS: [&str; 8] = [
        "",
        "not available",
        "not installed",
        "(no name)",
        "(no description)",
        "(no revision)",
        "(no build id)",
        "to be filled by o.e.m.",
    ];
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!PLACEHOLDERS.contains(&text.to_lowercase().as_str())).then(|| printable(text, 200))
}

/// Managers show an unused port as all zeros or all ones.
fn port_address(text: &str) -> Option<HardwareAddress> {
    let address: HardwareAddress = text.trim().parse().ok()?;
    let all = |value| address.bytes().iter().all(|&byte| byte == value);
    (!all(0) && !all(0xff)).then_some(address)
}
