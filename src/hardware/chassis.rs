//! The settings of a chassis that its blades need in order to netboot.

use std::fmt;

use anyhow::Result;
use async_trait::async_trait;

/// What `chassis prepare` reads and changes. Each change is read back.
#[async_trait]
pub trait ChassisControl: Send + Sync {
    /// The switches that are fitted.
    async fn io_modules(&self) -> Result<Vec<IoModule>>;

    /// The switches through which blades boot.
    async fn boot_switches(&self) -> Result<Vec<IoModule>> {
        self.io_modules().await
    }

    async fn enable_external_ports(&self, bay: u32) -> Result<()>;

    async fn boot_order(&self, slot: u32) -> Result<BootOrder>;

    /// The name that the manager shows for a blade.
    async fn blade_name(&self, slot: u32) -> Result<Option<String>>;

    async fn set_blade_name(&self, slot: u32, name: &str) -> Result<()>;

    /// Whether the manager would store this name whole.
    fn can_store_name(&self, _name: &str) -> bool {
        true
    }
}

/// A switch in a chassis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoModule {
    pub bay: u32,
    /// Whether its ports to the outside are on.
    pub external_ports: bool,
}

/// A blade's boot devices, in words.
pub struct BootOrder {
    pub current: String,
    /// What a lasting netboot would change it to, if anything.
    pub for_netboot: Option<String>,
}

impl fmt::Display for BootOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.current)
    }
}
