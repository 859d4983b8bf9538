//! Redfish: the few resources that power and boot order need.

mod admin;
mod driver;
mod events;
mod http;
mod system;
mod tls;

use std::sync::Arc;

use anyhow::Result;

use crate::hardware::admin::SetupMethod;
use crate::hardware::console::ConsoleLink;
use crate::hardware::driver::Driver;
use crate::hardware::logins::{LastGood, Logins};
use crate::hardware::manager_type::ManagerType;
use crate::inventory::{Credentials, Manager, ManagerKind};

/// `type: redfish`
pub struct RedfishType;

impl ManagerType for RedfishType {
    fn driver(
        &self,
        manager: &Manager,
        credentials: &[&Credentials],
        last_good: LastGood,
    ) -> Result<Arc<dyn Driver>> {
        let accounts = Logins::read(credentials, last_good)?;
        Ok(Arc::new(system::Redfish::new(manager, accounts)?))
    }

    fn console(&self, manager: &Manager) -> Option<ConsoleLink> {
        // Redfish carries no console, so this is the same BMC's Serial over LAN.
        Some(ConsoleLink::sol(manager, ManagerKind::Ipmi.facts().port))
    }

    fn setup(&self) -> Option<&dyn SetupMethod> {
        Some(&admin::RedfishSetup)
    }
}
