//! What is set once on a chassis: external ports, boot order and blade names. Each write is read
//! back.

use std::fmt;

use anyhow::{Context, Result, ensure};
use async_snmp::Value;
use async_trait::async_trait;

use super::module::BladeCenter;
use super::snmp::{BootPosition, Column, Setting};
use crate::hardware::chassis::{BootOrder, ChassisControl, IoModule};

/// Which I/O modules are fitted, as a digit for each bay.
const IO_MODULES_PRESENT: Column = Column(&[22, 4, 29]);
const MOST_IO_BAYS: u32 = 10;
/// The I/O bays that a blade's first and second on-board ports lead to.
const ETHERNET_BAYS: [u32; 2] = [1, 2];
/// How much of a blade's name a module keeps.
const LONGEST_NAME: usize = 15;
const POSITIONS: [BootPosition; 4] = [
    BootPosition::First,
    BootPosition::Second,
    BootPosition::Third,
    BootPosition::Fourth,
];
const NO_DEVICE: i32 = 0;
const NOT_AVAILABLE: i32 = 255;

/// A boot device, by its code in BLADE-MIB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BootDevice(i32);

impl BootDevice {
    pub const DISK: Self = Self(3);
    pub const NETWORK: Self = Self(7);

    fn is_disk(&self) -> bool {
        (3..=6).contains(&self.0)
    }
}

impl fmt::Display for BootDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            1 => f.write_str("floppy"),
            2 => f.write_str("CD"),
            code @ 3..=6 => write!(f, "disk {}", code - 3),
            7 => f.write_str("network"),
            code => write!(f, "device {code}"),
        }
    }
}

/// A blade's boot order: up to four devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BootSequence(pub Vec<BootDevice>);

impl BootSequence {
    fn has_disk(&self) -> bool {
        self.0.iter().any(BootDevice::is_disk)
    }

    /// The network, then the others as they were. A disk is always among them, since firmware
    /// that we send away tries the next device.
    pub fn network_first(&self) -> Self {
        let others = self
            .0
            .iter()
            .filter(|device| **device != BootDevice::NETWORK);
        let mut order = Self(vec![BootDevice::NETWORK]);
        order.0.extend(others.take(POSITIONS.len() - 1));
        if !order.has_disk() {
            let disk = self.0.iter().copied().find(BootDevice::is_disk);
            order.0.truncate(POSITIONS.len() - 1);
            order.0.push(disk.unwrap_or(BootDevice::DISK));
        }
        order
    }
}

impl fmt::Display for BootSequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        match names.is_empty() {
            true => f.write_str("nothing"),
            false => f.write_str(&names.join(", ")),
        }
    }
}

impl BladeCenter {
    async fn external_ports(&self, bay: u32) -> Result<Option<bool>> {
        let state = self
            .snmp
            .number(Setting::ExternalPorts.column(), bay)
            .await?;
        Ok(state.map(|state| state != 0))
    }

    async fn boot_code(&self, position: BootPosition, bay: u32) -> Result<i32> {
        let code = self
            .snmp
            .number(Setting::BootDevice(position).column(), bay)
            .await?;
        code.context("its manager does not tell the boot order")
    }

    pub async fn boot_sequence(&self, bay: u32) -> Result<BootSequence> {
        self.require_blade(bay).await?;
        let mut devices = Vec::new();
        for position in POSITIONS {
            match self.boot_code(position, bay).await? {
                NO_DEVICE | NOT_AVAILABLE => {}
                code => devices.push(BootDevice(code)),
            }
        }
        Ok(BootSequence(devices))
    }

    /// Writes a boot order. A module swaps two places when it is given a device that is listed, and
    /// allows no gap. So the unused places are cleared from the back, and the others written from
    /// the front.
    pub async fn set_boot_sequence(&self, bay: u32, order: &BootSequence) -> Result<()> {
        self.require_blade(bay).await?;
        let unused = POSITIONS.into_iter().skip(order.0.len()).rev();
        let used = POSITIONS
            .into_iter()
            .zip(order.0.iter().map(|device| device.0));
        let writes: Vec<_> = unused
            .map(|position| (position, NO_DEVICE))
            .chain(used)
            .collect();
        for (position, code) in writes {
            let held = self.boot_code(position, bay).await?;
            if held != code && (held, code) != (NOT_AVAILABLE, NO_DEVICE) {
                self.set_number(Setting::BootDevice(position), bay, code)
                    .await?;
            }
        }
        let kept = self.boot_sequence(bay).await?;
        ensure!(
            kept == *order,
            "its manager was given the boot order {order}, but has {kept}"
        );
        Ok(())
    }
}

#[async_trait]
impl ChassisControl for BladeCenter {
    async fn io_modules(&self) -> Result<Vec<IoModule>> {
        let map = self.snmp.text(IO_MODULES_PRESENT, 0).await?;
        let map = map.context("its manager does not list its I/O modules")?;
        let mut modules = Vec::new();
        for (bay, _) in (1..=MOST_IO_BAYS)
            .zip(map.chars())
            .filter(|(_, digit)| *digit == '1')
        {
            if let Some(external_ports) = self.external_ports(bay).await? {
                modules.push(IoModule {
                    bay,
                    external_ports,
                });
            }
        }
        Ok(modules)
    }

    async fn boot_switches(&self) -> Result<Vec<IoModule>> {
        let mut modules = self.io_modules().await?;
        modules.retain(|module| ETHERNET_BAYS.contains(&module.bay));
        Ok(modules)
    }

    async fn enable_external_ports(&self, bay: u32) -> Result<()> {
        let set = self.set_number(Setting::ExternalPorts, bay, 1).await;
        set.context("the ports stay off, as they do on a switch in protected or stacking mode")?;
        let enabled = self.external_ports(bay).await? == Some(true);
        ensure!(
            enabled,
            "its manager took the request, but the ports are still off"
        );
        Ok(())
    }

    async fn boot_order(&self, bay: u32) -> Result<BootOrder> {
        let current = self.boot_sequence(bay).await?;
        let wanted = current.network_first();
        Ok(BootOrder {
            current: current.to_string(),
            for_netboot: (wanted != current).then(|| wanted.to_string()),
        })
    }

    async fn blade_name(&self, bay: u32) -> Result<Option<String>> {
        self.snmp.text(Setting::Name.column(), bay).await
    }

    async fn set_blade_name(&self, bay: u32, name: &str) -> Result<()> {
        self.require_blade(bay).await?;
        let value = Value::OctetString(name.to_owned().into());
        self.snmp.set(Setting::Name, bay, value).await?;
        let kept = self.blade_name(bay).await?.unwrap_or_default();
        ensure!(
            kept == name,
            "its manager was given the name {name}, but has `{kept}`"
        );
        Ok(())
    }

    fn can_store_name(&self, name: &str) -> bool {
        name.len() <= LONGEST_NAME
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_network_goes_first_and_a_disk_stays() {
        let changed = |codes: &[i32]| {
            let order = BootSequence(codes.iter().copied().map(BootDevice).collect());
            order.network_first().to_string()
        };
        assert_eq!(changed(&[2, 1, 3, 7]), "network, CD, floppy, disk 0");
        assert_eq!(changed(&[1, 2, 8, 4]), "network, floppy, CD, disk 1");
        assert_eq!(changed(&[3, 4, 5, 6]), "network, disk 0, disk 1, disk 2");
        assert_eq!(changed(&[]), "network, disk 0");
    }
}
