//! One management module, and the requests that its driver and its chassis settings share.

use anyhow::{Result, bail};
use async_snmp::Value;

use super::snmp::{Column, Setting, Snmp};
use crate::hardware::logins::LastGood;
use crate::inventory::{Credentials, Manager};

pub const PRESENT: Column = Column(&[22, 1, 5, 1, 1, 3]);

/// An SNMP client of one management module.
pub struct BladeCenter {
    pub snmp: Snmp,
}

impl BladeCenter {
    pub fn new(manager: &Manager, logins: &[&Credentials], last_good: LastGood) -> Result<Self> {
        Snmp::new(manager, logins, last_good).map(|snmp| Self { snmp })
    }

    /// Fails for an empty bay, which otherwise answers like a blade that is off. Messages leave the
    /// number out, so they fold.
    pub async fn require_blade(&self, bay: u32) -> Result<()> {
        match self.snmp.number(PRESENT, bay).await? {
            Some(1) => Ok(()),
            Some(_) => bail!("its slot is empty"),
            None => bail!("its manager knows no such slot"),
        }
    }

    pub async fn set_number(&self, setting: Setting, row: u32, value: i32) -> Result<()> {
        self.snmp.set(setting, row, Value::Integer(value)).await
    }
}
